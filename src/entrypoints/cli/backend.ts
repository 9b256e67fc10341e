import * as Effect from "effect/Effect";
import type * as Layer from "effect/Layer";
import type { AcpBackendOptions } from "../../adapters/acp/options.ts";
import { models } from "../../adapters/models/prices.gen.ts";
import type { InvalidOptionsError } from "../../domain/errors.ts";
import { parseModel, splitModel } from "../../domain/model/model.ts";
import type { AgentBackend } from "../../ports/AgentBackend.ts";
import { acpBackend } from "../../wiring/acp.ts";
import type { HostServices } from "../../wiring/host.ts";
import { nativeBackend, type NativeBackendOptions } from "../../wiring/native.ts";
import { agentOf, type Choice } from "./choice.ts";
import type { Options } from "./options.ts";

/** What a command adds to the native loop. An agent takes only the servers. */
export type Extras = Pick<NativeBackendOptions, "mcpServers" | "askUser" | "loopHandlers">;

/** Makes the backend of one session. */
export type BackendFactory = (extras?: Extras) => Layer.Layer<AgentBackend, InvalidOptionsError, HostServices>;

/** What the options say about the native loop. */
export const nativeDefaults = (
  { flags, config, env }: Options,
  baseUrls: Choice["baseUrls"],
): Omit<NativeBackendOptions, "model"> => ({
  credentials: { kind: "env" },
  catalogOverrides: Object.entries({ ...config.baseUrls, ...baseUrls }).map(([provider, baseUrl]) => ({
    provider,
    baseUrl,
  })),
  allowUnsandboxed: flags.allowUnsandboxed,
  env,
});

/** What they say about any agent. Its commands inherit its environment, so `--env` goes there. */
export const agentDefaults = ({ flags, env }: Options): Omit<AcpBackendOptions, "agent"> => ({
  allowUnsandboxed: flags.allowUnsandboxed,
  env,
});

/** The backend that was chosen. */
export const backendOf = (options: Options, choice: Choice) =>
  Effect.map(
    agentOf(choice),
    (agent): BackendFactory =>
      (extras) =>
        agent === undefined
          ? nativeBackend({ ...nativeDefaults(options, choice.baseUrls), ...extras, model: choice.model ?? "" })
          : acpBackend({ ...agentDefaults(options), agent, model: choice.model, mcpServers: extras?.mcpServers }),
  );

/** A native model and the catalog's others of its provider, which the same key reaches. An agent lists its own. */
export const modelsOf = ({ agent, model }: Choice): ReadonlyArray<string> | undefined => {
  if (agent !== undefined || model === undefined) return undefined;
  const prefix = `${splitModel(model).provider}/`;
  return [...new Set([parseModel(model).name, ...Object.keys(models).filter((name) => name.startsWith(prefix))])];
};
