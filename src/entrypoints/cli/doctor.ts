import { existsSync } from "node:fs";
import * as Effect from "effect/Effect";
import { AgentRuntime } from "../../ports/AgentRuntime.ts";
import { Sandbox } from "../../ports/Sandbox.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { presets, resolveAgent } from "../../adapters/acp/agents/catalog.ts";
import { findCandidate } from "../../adapters/acp/launch/launcher.ts";
import { findSignIn } from "../../adapters/acp/launch/signIn.ts";
import { type AcpAgent, PresetName } from "../../adapters/acp/options.ts";
import { variablesOf } from "../../adapters/credentials/sources.ts";
import { PROVIDERS } from "../../adapters/models/catalog.ts";
import { agentOf, configured, defaultChoice, labelOf } from "./choice.ts";
import type { FlagsOf } from "./commands.ts";
import { type Config, readConfig } from "./config.ts";
import { hostLayer } from "./host.ts";
import { table } from "./lines.ts";
import { configFile, defaultStore } from "./places.ts";
import { screen } from "./screen.ts";
import { isUrl } from "./store.ts";
import { version } from "./version.ts";
import { withFlags } from "./wording.ts";

interface Finding {
  readonly name: string;
  readonly works: boolean;
  readonly detail: string;
}

const launchFinding = (name: PresetName): Finding => {
  const candidate = findCandidate(resolveAgent(name), process.env);
  const { args = [], packages = [] } = presets[name].launcher ?? {};
  if (candidate === undefined) {
    return { name, works: false, detail: `not found; install it with npm install -g ${packages.join(" ")}` };
  }
  const local = `local: ${[candidate.path, ...args].join(" ")}`;
  const fetched = `npx: ${packages.join(" and ")}, downloaded on first use`;
  return { name, works: true, detail: candidate.kind === "local" ? local : fetched };
};

/** What a sandboxed session would find, by the very rules that it follows. */
const signInFinding = Effect.fnUntraced(function* (name: PresetName, agent: AcpAgent) {
  const setup = { agent, options: { agent: name }, preset: presets[name] };
  const found = findSignIn(setup, yield* (yield* AgentRuntime).env, {
    model: undefined,
    readOnly: true,
    sandboxed: true,
  });
  return yield* Effect.match(found, {
    onSuccess: ({ way }): Finding => ({
      name,
      works: way !== undefined,
      detail: way ?? `none found; ${setup.preset.signIn?.advice}`,
    }),
    onFailure: ({ message }) => ({ name, works: false, detail: message }),
  });
});

const providerFinding = (name: string): Finding => {
  const variables = variablesOf(name);
  const set = variables.find((variable) => process.env[variable]?.trim());
  return { name, works: set !== undefined, detail: set ? `key in ${set}` : `no key; set ${variables[0]}` };
};

const sandboxFinding = Effect.gen(function* () {
  const workspace = yield* Workspace;
  const workdir = yield* workspace.open(undefined);
  const policy = yield* workspace.policy({ profile: "ask", workdir, sandbox: undefined, network: false, hidden: [] });
  return yield* Effect.match((yield* Sandbox).check(policy), {
    onSuccess: (): Finding => ({ name: "sandbox", works: true, detail: "works" }),
    onFailure: ({ message }) => ({ name: "sandbox", works: false, detail: withFlags(message).replace(/\s+/g, " ") }),
  });
}).pipe(Effect.scoped);

const section = (title: string, findings: ReadonlyArray<Finding>): void => {
  screen.print([], [["bold", title]]);
  table(findings.map(({ name, detail }) => [name, detail])).forEach((row, index) =>
    screen.print([findings[index]?.works ? ["green", "  ✓ "] : ["red", "  ✗ "], row]),
  );
};

/** The store, without the password that a URL may hold. */
const storeIn = ({ store = defaultStore() }: Config): string => (isUrl(store) ? "the URL in the configuration" : store);

/** The user's file, and what runs when no flag says. */
const defaults = Effect.gen(function* () {
  const config = yield* readConfig;
  const choice = yield* Effect.tap(defaultChoice(config), agentOf);
  const file = existsSync(configFile()) ? configFile() : `no file at ${configFile()}`;
  const backend = labelOf(choice) && `; ${labelOf(choice)} by default`;
  return { config, works: true, detail: file + backend };
}).pipe(Effect.catch(({ message }) => Effect.succeed({ config: {}, works: false, detail: message })));

/** An agent works only if it launches and signs in. */
const agentFinding = Effect.fnUntraced(function* (name: PresetName, config: Config) {
  const agent = (yield* agentOf(configured(name, config))) ?? resolveAgent(name);
  const [launch, signIn] = [launchFinding(name), yield* signInFinding(name, agent)];
  const detail = launch.works && !signIn.works ? `cannot sign in; ${launch.detail}` : launch.detail;
  return { name, works: launch.works && signIn.works, detail, launch, signIn };
});

/** `turnwise doctor`. It starts no agent and calls no provider. */
export const doctor = Effect.fnUntraced(function* ({ json }: FlagsOf<"doctor">) {
  const { config, ...found } = yield* defaults;
  const configuration: Finding = { name: "configuration", ...found };
  const agents = yield* Effect.forEach(PresetName.literals, (name) => agentFinding(name, config));
  const providers = Array.from(PROVIDERS.keys(), providerFinding);
  const [sandbox, store] = [yield* sandboxFinding, storeIn(config)];
  const { version: node, platform } = process;
  if (json) return screen.json({ version, node, platform, store, agents, providers, sandbox, configuration });

  screen.print([`turnwise ${version} on Node ${node}, ${platform}`], [`Transcripts: ${store}`]);
  section("Agents (--agent)", agents);
  section(
    "How each agent signs in",
    agents.map(({ signIn }) => signIn),
  );
  section("Providers (--model)", providers);
  section("This machine", [sandbox, configuration]);
}, Effect.provide(hostLayer));
