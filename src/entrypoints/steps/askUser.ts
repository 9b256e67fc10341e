import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import type { OnPermissionRequest } from "../../domain/permissions/permissions.ts";
import { decodeOptions, Milliseconds } from "../../domain/validation.ts";

const Deny = Schema.Literal("deny");

/** The options of `askUserForPermission`. */
export const AskUserOptions = Schema.Struct({
  /** How long a person has, in milliseconds. Five minutes by default. */
  timeout: Schema.optional(Milliseconds),
  /** Waiting never becomes approval, so this can only word the denial. */
  onTimeout: Schema.optional(
    Schema.Union([Deny, Schema.Struct({ decision: Deny, reason: Schema.optional(Schema.String) })]),
  ),
});
export type AskUserOptions = typeof AskUserOptions.Type;

const decode = decodeOptions(AskUserOptions, "askUserForPermission options");

/** An `onPermissionRequest` that puts the call to a person: through `harness.permissionRequests()`, or `session.answer()`. */
export const askUserForPermission = (options: AskUserOptions = {}): OnPermissionRequest => {
  const { timeout = 300_000, onTimeout = "deny" } = Effect.runSync(decode(options));
  return () => ({
    decision: "ask",
    timeoutMs: timeout,
    timeoutReason: onTimeout === "deny" ? undefined : onTimeout.reason,
  });
};
