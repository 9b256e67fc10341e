import { basename, resolve } from "node:path";
import * as Effect from "effect/Effect";
import type * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import type { InvalidOptionsError } from "../../domain/errors.ts";
import type { McpServer } from "../../domain/mcp.ts";
import { splitModel } from "../../domain/model/model.ts";
import type { AgentBackend } from "../../ports/AgentBackend.ts";
import { acpBackend } from "../../wiring/acp.ts";
import type { HostServices } from "../../wiring/host.ts";
import { nativeBackend, type NativeBackendOptions } from "../../wiring/native.ts";
import { resolveAgent } from "../../adapters/acp/agents/catalog.ts";
import { type AcpAgent, AcpAgentName, PresetName } from "../../adapters/acp/options.ts";
import { UsageError } from "./exit.ts";
import type { CommonFlags } from "./flags.ts";

/** Makes the backend of one session. */
export type BackendFactory = (session?: {
  readonly mcpServers?: ReadonlyArray<McpServer> | undefined;
}) => Layer.Layer<AgentBackend, InvalidOptionsError, HostServices>;

const variable = (given: string): readonly [string, string | undefined] => {
  const at = given.indexOf("=");
  return at === -1 ? [given, process.env[given]] : [given.slice(0, at), given.slice(at + 1)];
};

/** The agent that `--agent` names. A program needs a path, so that a mistyped preset never starts something else. */
export const agentOf = (name: string, { agentArgs, agentEnv }: CommonFlags): Effect.Effect<AcpAgent, UsageError> => {
  const overrides = {
    args: agentArgs.length > 0 ? agentArgs : undefined,
    env: Object.fromEntries(agentEnv.map(variable)),
  };
  if (Schema.is(AcpAgentName)(name)) return Effect.succeed({ ...resolveAgent(name), ...overrides });
  if (/[\\/]/.test(name)) return Effect.succeed({ agentId: basename(name), command: resolve(name), ...overrides });
  return new UsageError({
    message: `Unknown agent "${name}". Use one of ${PresetName.literals.join(", ")}, or the path of a program that speaks ACP, such as ./my-agent.`,
  });
};

/** What the flags say about the native loop. `--base-url` is the address of `provider`. */
export const nativeDefaults = (
  provider: string,
  { baseUrl, allowUnsandboxed }: CommonFlags,
): Omit<NativeBackendOptions, "model"> => ({
  credentials: { kind: "env" },
  catalogOverrides: baseUrl === undefined ? [] : [{ provider, baseUrl }],
  allowUnsandboxed,
});

/** The backend that the flags describe. */
export const backendOf = Effect.fnUntraced(function* (
  flags: CommonFlags,
): Effect.fn.Return<BackendFactory, UsageError> {
  const { model, baseUrl, allowUnsandboxed } = flags;
  if (flags.agent !== undefined) {
    if (baseUrl !== undefined) {
      return yield* new UsageError({ message: "--base-url is for the native loop. An agent has its own setting." });
    }
    const agent = yield* agentOf(flags.agent, flags);
    return (session) => acpBackend({ agent, model, allowUnsandboxed, mcpServers: session?.mcpServers });
  }
  if (model === undefined) {
    return yield* new UsageError({
      message: "Say what to run, with --agent NAME or --model PROVIDER/MODEL. turnwise doctor lists what works here.",
    });
  }
  if (flags.agentArgs.length + flags.agentEnv.length > 0) {
    return yield* new UsageError({ message: "--agent-arg and --agent-env need --agent." });
  }
  const defaults = nativeDefaults(splitModel(model).provider, flags);
  return (session) => nativeBackend({ ...defaults, model, mcpServers: session?.mcpServers });
});
