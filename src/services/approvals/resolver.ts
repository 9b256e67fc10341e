import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { call as callHook, describeFailure } from "../../domain/callbacks.ts";
import {
  exceedsProfile,
  fallback,
  HandlerReply,
  isAllowed,
  isDenied,
  lets,
  type PermissionOptions,
  type Verdict,
} from "../../domain/permissions/permissions.ts";
import type { Profile } from "../../domain/permissions/profile.ts";
import type { Authorization } from "../../ports/AgentBackend.ts";
import type { Contain } from "../tools/contain.ts";

/** What decides the calls of one turn. */
export interface Rules extends PermissionOptions {
  readonly profile: Profile;
  /** How long a person or a hook may take. */
  readonly timeoutMs: number;
  /** Runs a hook, with the services that it requires. */
  readonly contain: Contain;
}

/** A call that a person should decide. */
export type Referral = Extract<HandlerReply, { readonly decision: "ask" }>;

/** A verdict, leave to go on with no approval at all, or a referral to a person. */
export type Resolution = Verdict | "pass" | Referral;

const ASK = { decision: "ask" } as const;

const denial = (decidedBy: Verdict["decidedBy"], reason: string): Verdict => ({ decision: "deny", decidedBy, reason });

/** Calls a hook. One that throws, or takes too long, has denied. */
const consult = <A, B>(
  name: string,
  rules: Rules,
  hook: Parameters<typeof callHook<A>>[0],
  interpret: (reply: A) => B,
): Effect.Effect<B | Verdict> =>
  callHook(hook).pipe(
    Effect.mapError((error) => `${name} failed: ${describeFailure(error)}`),
    (effect) => rules.contain(name, effect),
    Effect.match({ onSuccess: interpret, onFailure: (reason) => denial("handler", reason) }),
    Effect.timeoutOrElse({
      duration: rules.timeoutMs,
      orElse: () => Effect.succeed(denial("timeout", `${name} did not answer in time.`)),
    }),
  );

const vetoOf = (reply: unknown): Verdict | undefined => {
  if (lets(reply)) return undefined;
  const reason = Predicate.isObject(reply) && Predicate.isString(reply.reason) ? reply.reason : undefined;
  return denial("handler", reason ?? "The application refused this call.");
};

const isHandlerReply = Schema.is(HandlerReply);

const decisionOf = (reply: unknown): Resolution | undefined => {
  if (reply === undefined) return undefined;
  if (!isHandlerReply(reply)) return denial("handler", "onPermissionRequest returned no valid decision.");
  if (reply.decision === "ask") return reply;
  return { decision: reply.decision, decidedBy: "handler", reason: reply.reason, optionId: reply.optionId };
};

/** The permission resolver of both backends. The first decisive step wins. */
export const resolve = Effect.fnUntraced(function* (
  rules: Rules,
  requestId: string,
  { call, gate = "standard", options = [] }: Authorization,
): Effect.fn.Return<Resolution> {
  const { profile, permissions, beforeToolCall, onPermissionRequest } = rules;

  // 1 to 3 can only refuse: the profile's ceiling, the deny rules, the hook.
  if (exceedsProfile(profile, gate)) return denial("profile", `The "${profile}" profile does not allow this.`);
  if (isDenied(permissions, call)) return denial("policy", "A permission rule denies this call.");
  const veto = beforeToolCall && (yield* consult("beforeToolCall", rules, () => beforeToolCall(call), vetoOf));
  if (veto !== undefined) return veto;

  if (gate === "workdir_read" || gate === "never") return "pass";
  if (gate === "always") return ASK;

  // 4. The allow rules.
  const allowed = isAllowed(permissions, call);
  if (allowed && gate !== "flagged") return { decision: "allow", decidedBy: "policy" };

  // 5. The handler.
  const handled =
    onPermissionRequest &&
    (yield* consult(
      "onPermissionRequest",
      rules,
      (signal) => onPermissionRequest({ requestId, toolCall: call, options, signal }),
      decisionOf,
    ));
  if (handled !== undefined) return handled;

  // 6. The default.
  const verdict = fallback(profile, permissions);
  if (verdict === "ask" || (gate === "flagged" && (allowed || verdict.decision === "allow"))) return ASK;
  return verdict.decision === "allow" ? verdict : { ...verdict, reason: "No permission rule allows this call." };
});
