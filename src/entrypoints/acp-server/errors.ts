import { RequestError } from "@agentclientprotocol/sdk";
import * as Data from "effect/Data";
import { messageOf, TurnwiseError } from "../../domain/errors.ts";
import type { EventOf } from "../../domain/session/events.ts";

type Failure = NonNullable<EventOf<"turn_end">["error"]>;

/** A turn ended in a way that ACP has no stop reason for. */
export class TurnError extends Data.TaggedError("TurnError")<Failure> {}

const INTERNAL = -32603;
const RPC_CODES = new Map([
  ["AGENT_SESSION_INVALID_OPTIONS", -32602],
  ["AGENT_SESSION_AUTH_REQUIRED", -32000],
  ["CREDENTIALS_NOT_CONFIGURED", -32000],
  ["AGENT_SESSION_NOT_FOUND", -32002],
]);

/** The error reply for whatever a request failed with. `data.code` is the turnwise code. */
export const toRequestError = (error: unknown, sessionId?: string): RequestError => {
  if (!(error instanceof TurnwiseError || error instanceof TurnError)) {
    return new RequestError(INTERNAL, messageOf(error));
  }
  const { code, message, detail, capability, retryAfterMs } = error;
  // ACP has no code for a rate limit. This is how Claude's adapter marks one, so clients know it.
  const errorKind = code === "AGENT_SESSION_RATE_LIMITED" ? "rate_limit" : undefined;
  // The same code stands for a missing file, and ACP tells the two apart by this.
  const missing = code === "AGENT_SESSION_NOT_FOUND" ? sessionId : undefined;
  const data = { code, detail, capability, retryAfterMs, errorKind, sessionId: missing };
  return new RequestError(RPC_CODES.get(code) ?? INTERNAL, message, data);
};
