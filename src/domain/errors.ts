import * as Data from "effect/Data";
import * as Predicate from "effect/Predicate";

/** What an error says besides its code. */
export interface ErrorFields {
  /** The cause and the remedy, for a person. */
  readonly message: string;
  /** A short, stable word that narrows the code, such as the phase that failed. */
  readonly detail?: string | undefined;
  /** The missing capability, on `AGENT_SESSION_CAPABILITY_UNSUPPORTED`. */
  readonly capability?: string | undefined;
  /** How long the provider asked us to wait, on `AGENT_SESSION_RATE_LIMITED`. */
  readonly retryAfterMs?: number | undefined;
  readonly cause?: unknown;
}

/** The base of every turnwise error. `_tag` equals `code`, so `Effect.catchTag` takes a code. */
export abstract class TurnwiseError extends Data.Error<ErrorFields> {
  abstract readonly _tag: string;
  abstract readonly code: string;
  /** @deprecated Only a `CapabilityUnsupportedError` has it. Narrow to that first. */
  declare readonly capability?: string | undefined;
  /** @deprecated Only a `RateLimitedError` has it. Narrow to that first. */
  declare readonly retryAfterMs?: number | undefined;
}

/** The base of every error whose code starts with `AGENT_SESSION_`. */
export abstract class AgentSessionError extends TurnwiseError {}

/**
 * The constructor of the errors that have one code. `Own` is what they say that others do not. Those fields are optional,
 * since a store or a backend of yours may raise the error with only a message.
 */
export interface ErrorClass<Code extends string> {
  readonly code: Code;
  new <Own extends object = object>(
    fields: ErrorFields & NoInfer<Partial<Own>>,
  ): TurnwiseError & Readonly<Partial<Own>> & { readonly _tag: Code; readonly code: Code };
}

/** Makes the base class for one error code. */
export const errorClass = <const Code extends string>(code: Code): ErrorClass<Code> => {
  const Base = code.startsWith("AGENT_SESSION_") ? AgentSessionError : TurnwiseError;
  return class extends Base {
    static readonly code = code;
    override readonly name = code;
    readonly _tag = code;
    readonly code = code;
  } as ErrorClass<Code>;
};

interface OfSession {
  sessionId: string;
}

/** What the session was using, and what the resume named. */
interface Mismatch {
  stored: string;
  given: string;
}

/** An option, id or argument is not acceptable. */
export class InvalidOptionsError extends errorClass("AGENT_SESSION_INVALID_OPTIONS") {}
/** The store already has a session with this id. */
export class SessionExistsError extends errorClass("AGENT_SESSION_EXISTS")<OfSession> {}
/** The store, or the agent, has no such session. */
export class SessionNotFoundError extends errorClass("AGENT_SESSION_NOT_FOUND")<OfSession> {}
/** A turn is running, or the session is open elsewhere. */
export class SessionBusyError extends errorClass("AGENT_SESSION_BUSY")<OfSession> {}
/** The session is closed, or its agent is gone for good. */
export class SessionClosedError extends errorClass("AGENT_SESSION_CLOSED") {}
/** The reply does not fit the request that it answers. */
export class InvalidAnswerError extends errorClass("AGENT_SESSION_INVALID_ANSWER")<{ requestId: string }> {}
/** A newer release wrote the transcript. */
export class SchemaUnsupportedError extends errorClass("AGENT_SESSION_SCHEMA_UNSUPPORTED")<
  OfSession & { version: number }
> {}
/** A resume names another model than the session was using. */
export class ModelMismatchError extends errorClass("AGENT_SESSION_MODEL_MISMATCH")<Mismatch> {}
/** A resume names another kind of backend than the session was using. */
export class BackendMismatchError extends errorClass("AGENT_SESSION_BACKEND_MISMATCH")<Mismatch> {}
/** The session needs a sandbox, and none works here. */
export class SandboxUnavailableError extends errorClass("AGENT_SESSION_SANDBOX_UNAVAILABLE") {}
/** An embedder tool has the name of a built-in one. */
export class ToolNameReservedError extends errorClass("AGENT_SESSION_TOOL_NAME_RESERVED")<{ tool: string }> {}
/** The agent could not be started, or was lost. */
export class BackendUnavailableError extends errorClass("AGENT_SESSION_BACKEND_UNAVAILABLE") {}
/** Credentials are missing or were refused. */
export class AuthRequiredError extends errorClass("AGENT_SESSION_AUTH_REQUIRED") {}
/** The backend cannot do what was asked; `capability` says what. */
export class CapabilityUnsupportedError extends errorClass("AGENT_SESSION_CAPABILITY_UNSUPPORTED")<{
  capability: string;
}> {}
/** The provider's rate limit or quota was reached. `retryAfterMs` is how long it asked us to wait. */
export class RateLimitedError extends errorClass("AGENT_SESSION_RATE_LIMITED")<{ retryAfterMs: number }> {}
/** The session has spent its budget. `detail` names the limit, and so the unit of `limit` and `spent`. */
export class BudgetExceededError extends errorClass("AGENT_SESSION_BUDGET_EXCEEDED")<{
  limit: number;
  spent: number;
}> {}
/** A turn failed for a reason that has no code of its own; `detail` narrows it. */
export class TurnFailedError extends errorClass("AGENT_SESSION_TURN_FAILED") {}
/** The turn that `run` waited for was cancelled. */
export class TurnCancelledError extends errorClass("AGENT_SESSION_TURN_CANCELLED") {}
/** The turn that `run` waited for ran past `turnTimeoutMs`. */
export class TurnTimedOutError extends errorClass("AGENT_SESSION_TURN_TIMED_OUT") {}
/** A stored transcript is damaged. */
export class TranscriptCorruptError extends errorClass("TRANSCRIPT_CORRUPT")<OfSession> {}
/** The store could not read or write. */
export class TranscriptStoreError extends errorClass("TRANSCRIPT_STORE_FAILED") {}
/** The lease on a session is no longer ours, so nothing was appended. */
export class LeaseLostError extends errorClass("TRANSCRIPT_LEASE_LOST")<OfSession> {}
/** A credential was needed and no source of credentials was given. */
export class CredentialsNotConfiguredError extends errorClass("CREDENTIALS_NOT_CONFIGURED") {}
/** The path policy refuses a file. */
export class PathDeniedError extends errorClass("PATH_DENIED")<{ path: string }> {}
/** An application's tool threw, or returned something other than a result. The model is told, and the turn goes on. */
export class ToolFailedError extends errorClass("TOOL_FAILED")<{ tool: string }> {}
/** A program could not be started. */
export class SpawnError extends errorClass("SPAWN_FAILED")<{ command: string }> {}

/** The message of anything that was thrown. */
export const messageOf = (thrown: unknown): string =>
  Predicate.hasProperty(thrown, "message") && Predicate.isString(thrown.message) ? thrown.message : String(thrown);
