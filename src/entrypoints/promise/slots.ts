import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import type * as LogLevel from "effect/LogLevel";
import * as References from "effect/References";
import * as Schema from "effect/Schema";
import { configDirOf, type CredentialsConfig, layerConfigured } from "../../wiring/native.ts";
import { type HostRuntime, type HostServices, nodeRuntime } from "../../wiring/host.ts";
import { sharedHost } from "./sharedHost.ts";

/** Where turnwise's own diagnostics go. `console` fits. */
export interface AgentLogger {
  debug(message: string, data?: Readonly<Record<string, unknown>>): void;
  info(message: string, data?: Readonly<Record<string, unknown>>): void;
  warn(message: string, data?: Readonly<Record<string, unknown>>): void;
  error(message: string, data?: Readonly<Record<string, unknown>>): void;
}

const ignore = (): void => {};
const SILENT: AgentLogger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

let logger: AgentLogger | null = null;
let runtime: HostRuntime | null = null;
let credentials: CredentialsConfig | undefined;

/** Sets the logger of every facade session in this process. `null` silences them again. */
export const setAgentLogger = (next: AgentLogger | null): void => void (logger = next);

/** The installed logger, or one that does nothing. */
export const getLogger = (): AgentLogger => logger ?? SILENT;

/** The installed logger, or `null`. */
export const getSafeLogger = (): AgentLogger | null => logger;

/** Sets how facade sessions opened from now on start processes and expand globs. `null` restores `nodeRuntime`. */
export const setAgentRuntime = (next: HostRuntime | null): void => void (runtime = next);

/** The installed runtime, or `nodeRuntime`. */
export const getAgentRuntime = (): HostRuntime => runtime ?? nodeRuntime;

/** Says where native sessions without `credentials` of their own find keys. `null` clears it. */
export const configureCredentials = (config: CredentialsConfig | null): void =>
  void (credentials = config ?? undefined);

const METHODS: Partial<Record<LogLevel.LogLevel, keyof AgentLogger>> = {
  Fatal: "error",
  Error: "error",
  Warn: "warn",
  Info: "info",
};

const toSlot = Logger.make(({ logLevel, message, cause, fiber }) => {
  const data = {
    ...fiber.getRef(References.CurrentLogAnnotations),
    ...(cause.reasons.length > 0 && { cause: Cause.squash(cause) }),
  };
  // A logger that throws must not take a turn down with it.
  Effect.runSyncExit(Effect.sync(() => logger?.[METHODS[logLevel] ?? "debug"]([message].flat().join(" "), data)));
});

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
    Logger.layer([toSlot]),
    Layer.succeed(References.MinimumLogLevel, "Debug"),
    extra,
  );
