import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import { configDirOf, type CredentialsConfig, layerConfigured } from "../../wiring/native.ts";
import { type HostRuntime, type HostServices, nodeRuntime } from "../../wiring/host.ts";
import { logging } from "./logger.ts";
import { sharedHost } from "./sharedHost.ts";

let runtime: HostRuntime | null = null;
let credentials: CredentialsConfig | undefined;

/** Sets how facade sessions opened from now on start processes and expand globs. `null` restores `nodeRuntime`. */
export const setAgentRuntime = (next: HostRuntime | null): void => void (runtime = next);

/** The installed runtime, or `nodeRuntime`. */
export const getAgentRuntime = (): HostRuntime => runtime ?? nodeRuntime;

/** Says where native sessions without `credentials` of their own find keys. `null` clears it. */
export const configureCredentials = (config: CredentialsConfig | null): void =>
  void (credentials = config ?? undefined);

/** A layer that needs nothing and cannot fail. */
export type ExtraServices = Layer.Layer<never>;

export const ExtraServices = Schema.declare((value): value is ExtraServices => Layer.isLayer(value), {
  expected: "a Layer",
});

/** The host services, with the process-wide slots as they are now, and `extra` over them. */
export const slotsLayer = (extra: ExtraServices = Layer.empty): Layer.Layer<HostServices> =>
  Layer.mergeAll(
    Layer.provideMerge(
      layerConfigured(() => credentials),
      sharedHost(getAgentRuntime(), credentials && configDirOf(credentials)),
    ),
    Layer.succeedContext(logging),
    extra,
  );
