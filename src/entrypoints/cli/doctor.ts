import * as Effect from "effect/Effect";
import { AgentRuntime } from "../../ports/AgentRuntime.ts";
import { Sandbox } from "../../ports/Sandbox.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { NodeHost } from "../../wiring/host.ts";
import { presets, resolveAgent } from "../../adapters/acp/agents/catalog.ts";
import { findCandidate } from "../../adapters/acp/launch/launcher.ts";
import { findSignIn } from "../../adapters/acp/launch/signIn.ts";
import { PresetName } from "../../adapters/acp/options.ts";
import { variablesOf } from "../../adapters/credentials/sources.ts";
import { PROVIDERS } from "../../adapters/models/catalog.ts";
import { withFlags } from "./exit.ts";
import { table } from "./lines.ts";
import { screen } from "./screen.ts";
import { defaultStore } from "./store.ts";
import { version } from "./version.ts";

interface Finding {
  readonly name: string;
  readonly works: boolean;
  readonly detail: string;
}

const agentFinding = (name: PresetName): Finding => {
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
const signInFinding = Effect.fnUntraced(function* (name: PresetName) {
  const setup = { agent: resolveAgent(name), options: { agent: name }, preset: presets[name] };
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

/** `turnwise doctor`. It starts no agent and calls no provider. */
export const doctor = Effect.gen(function* () {
  screen.print(
    [`turnwise ${version} on Node ${process.version}, ${process.platform}`],
    [`Transcripts: ${defaultStore()}`],
  );
  section("Agents (--agent)", PresetName.literals.map(agentFinding));
  section("How each agent signs in", yield* Effect.forEach(PresetName.literals, signInFinding));
  section("Providers (--model)", Array.from(PROVIDERS.keys(), providerFinding));
  section("This machine", [yield* sandboxFinding]);
}).pipe(Effect.provide(NodeHost.layer));
