import * as Cause from "effect/Cause";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Logger from "effect/Logger";
import type * as LogLevel from "effect/LogLevel";
import * as References from "effect/References";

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

/** Sets the logger of every facade session and store in this process. `null` silences them again. */
export const setAgentLogger = (next: AgentLogger | null): void => void (logger = next);

/** The installed logger, or one that does nothing. */
export const getLogger = (): AgentLogger => logger ?? SILENT;

/** The installed logger, or `null`. */
export const getSafeLogger = (): AgentLogger | null => logger;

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

/** The services that send every log to the installed logger. */
export const logging: Context.Context<never> = Context.make(Logger.CurrentLoggers, new Set([toSlot])).pipe(
  Context.add(References.MinimumLogLevel, "Debug"),
);

/** Sends an effect's logs to the installed logger. */
export const logged = Effect.provideContext(logging);
