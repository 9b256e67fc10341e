import type * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { isShowable, presentWhole } from "../../domain/session/display.ts";
import type { EventBody } from "../../domain/session/events.ts";
import { type ApprovalReply, chooseOption, type Verdict } from "../../domain/permissions/permissions.ts";
import type { Secrets } from "../../domain/permissions/secrets.ts";
import type { PendingRequest } from "../../domain/session/requests.ts";
import type { Authorization, Channel, Question } from "../../ports/AgentBackend.ts";
import type { Recorder } from "../transcripts/recorder.ts";
import type { Inbox, OpenRequest, Response } from "./inbox.ts";
import { type Referral, type Resolution, resolve, type Rules } from "./resolver.ts";

/** Whether a turn has been stopped: cancelled, timed out, failed or finished. From then on it starts nothing new. */
export interface Stopping {
  readonly isStopped: () => boolean;
  /** Waits until it has. */
  readonly stopped: Effect.Effect<void>;
}

/** Whoever a turn works for besides its own session, as far as decisions go. */
export interface Reviewer {
  /** Has the last word on a call that the turn's own rules would allow, or would put to a person. */
  readonly review?: ((request: Authorization, own: Verdict | Referral) => Effect.Effect<Resolution>) | undefined;
  /** Answers questions in place of `answer()`. */
  readonly ask: Channel["ask"];
}

/** The turn for which decisions are made. */
export interface DecidingTurn extends Stopping {
  readonly rules: Rules;
  readonly overseer: Reviewer | undefined;
  /** Runs a wait for someone, who may change files meanwhile. */
  readonly aside: <A, E>(wait: Effect.Effect<A, E>) => Effect.Effect<A, E>;
  /** Waits until the log so far is stored. If it cannot be, the turn is stopped. */
  readonly stored: (options: { readonly sync: boolean }) => Effect.Effect<void>;
}

/** Where the approvals and questions of one turn go. */
export interface DecisionOptions {
  readonly clock: Clock.Clock;
  readonly inbox: Inbox;
  readonly secrets: Secrets;
  readonly record: Recorder["record"];
  /** Absent between turns, when everything is refused. */
  readonly turn?: DecidingTurn;
}

/** The part of a `Channel` that involves a decision. */
export interface Decisions extends Pick<Channel, "ask" | "decline"> {
  /** `terms` are those on which a delegate asks for a person. */
  readonly authorize: (request: Authorization, terms?: Referral) => Effect.Effect<Verdict>;
}

const PASSED: Verdict = { decision: "allow", decidedBy: "profile" };
const CANCELLED: Verdict = { decision: "deny", decidedBy: "cancelled" };
const NO_TURN: Verdict = { decision: "deny", decidedBy: "policy", reason: "No turn is running." };
const NOT_ONCE: Verdict = {
  decision: "deny",
  decidedBy: "policy",
  reason: "The agent offers no way to allow this just once.",
};
const UNSHOWABLE: Verdict = {
  decision: "deny",
  decidedBy: "unshowable",
  reason:
    "The command cannot be shown for approval: it is too long, or has a secret next to shell syntax. Split it up.",
};
const TOO_LARGE: Verdict = {
  decision: "deny",
  decidedBy: "unshowable",
  reason: "The call is too large to be shown for approval. Do it in smaller steps.",
};

const verdictOf = (response: Response, { timeoutReason = "Nobody answered in time." }: Referral): Verdict => {
  if (response === "cancelled") return CANCELLED;
  if (response === "expired") return { decision: "deny", decidedBy: "timeout", reason: timeoutReason };
  return { ...(response as ApprovalReply), decidedBy: "human" };
};

/** Settles approvals and questions, by the resolver or by a person, and records each with its one resolution. */
export const makeDecisions = ({ clock, inbox, secrets, record, turn }: DecisionOptions): Decisions => {
  const review = turn?.overseer?.review;
  // What an agent remembers would never reach the overseer again.
  const persist = review === undefined && (turn?.rules.permissions?.persist ?? false);
  const isStopped = (): boolean => turn?.isStopped() ?? false;
  const aside: DecidingTurn["aside"] = turn?.aside ?? ((wait) => wait);

  /** The fields of a request that waits `timeoutMs` for a person, or that is only a record when there is none. */
  const deadline = (timeoutMs?: number): { expiresAt: string; answerable: boolean } => ({
    expiresAt: new Date(clock.currentTimeMillisUnsafe() + (timeoutMs ?? 0)).toISOString(),
    answerable: timeoutMs !== undefined,
  });

  const consultResolver = (requestId: string, request: Authorization): Effect.Effect<Resolution> => {
    if (turn === undefined) return Effect.succeed(NO_TURN);
    if (isStopped()) return Effect.succeed(CANCELLED);
    const resolution = Effect.flatMap(resolve(turn.rules, requestId, request), (own) => {
      if (own === "pass" || own.decision === "deny") return Effect.succeed(own);
      const { options } = request;
      if (options && !chooseOption(options, { decision: "allow" }, persist)) return Effect.succeed(NOT_ONCE);
      return review ? aside(review(request, own)) : Effect.succeed(own);
    });
    // An ACP request is handled outside the turn's fiber, so stopping the turn would not interrupt a slow hook.
    const { beforeToolCall, onPermissionRequest } = turn.rules;
    return (beforeToolCall ?? onPermissionRequest ?? review)
      ? Effect.raceFirst(resolution, Effect.as(turn.stopped, CANCELLED))
      : resolution;
  };

  /** Records a request that is to wait. `whole` is the same with nothing cut. */
  const open = (request: EventBody<PendingRequest["type"]>, whole: typeof request): OpenRequest => {
    const shown = record(request) as PendingRequest;
    const { truncated, ...rest } = shown;
    return { shown, whole: truncated ? ({ ...rest, ...whole } as PendingRequest) : shown };
  };

  const decide = Effect.fnUntraced(function* (request: Authorization, terms: Referral | undefined) {
    const { call, options } = request;
    const requestId = crypto.randomUUID();

    const requested = (timeoutMs?: number): EventBody<"approval_requested"> => {
      const { callId, name, kind, title, command, paths, diff, delegate } = call;
      const input = diff === undefined ? call.rawInput : undefined;
      const shown = { callId, name, kind, title, input, command, paths, diff, options, delegate };
      return { type: "approval_requested", requestId, ...shown, ...deadline(timeoutMs) };
    };
    const conclude = (verdict: Verdict): Verdict => {
      const { decision, decidedBy, reason } = verdict;
      record({ type: "approval_resolved", requestId, decision, decidedBy, reason });
      const option = options && decidedBy !== "cancelled" ? chooseOption(options, verdict, persist) : undefined;
      return { decision, decidedBy, reason, optionId: option?.optionId };
    };
    const unasked = (verdict: Verdict): Verdict => {
      record(requested());
      if (verdict === CANCELLED) inbox.close(requestId, "cancelled");
      return conclude(verdict);
    };

    const resolution = yield* consultResolver(requestId, request);
    if (isStopped()) return unasked(CANCELLED);
    if (resolution === "pass") return PASSED;
    if (resolution.decision !== "ask") return unasked(resolution);
    if (!isShowable(call)) return unasked(UNSHOWABLE);

    const referral = { ...terms, ...resolution };
    const timeoutMs = referral.timeoutMs ?? turn?.rules.timeoutMs ?? 0;
    const event = requested(timeoutMs);
    const whole = presentWhole(event, secrets);
    if (whole.truncated) return unasked(TOO_LARGE);
    return yield* inbox
      .wait({
        open: () => open(event, whole),
        timeoutMs,
        isStopped,
        resolve: (response) => conclude(verdictOf(response, referral)),
      })
      .pipe(aside);
  });

  // Write, then act. No tool starts until its call and its allow are in the store, which also proves that we hold the lease.
  const authorize: Decisions["authorize"] = Effect.fnUntraced(function* (request, terms) {
    const verdict = yield* decide(request, terms);
    const acts = verdict.decision === "allow" && request.gate !== "workdir_read";
    // A call that passes adds no record, so after a hook's wait only a sync reaches the store.
    const sync =
      verdict.decidedBy === "human" || (acts && verdict === PASSED && turn?.rules.beforeToolCall !== undefined);
    if (turn === undefined || !(acts || sync)) return verdict;
    yield* turn.stored({ sync });
    return acts && isStopped() ? CANCELLED : verdict;
  });

  const note = (question: Question, outcome: "answered" | "cancelled" | "declined", answer?: string): undefined => {
    const requestId = crypto.randomUUID();
    record({ type: "question", requestId, ...question, ...deadline() });
    record({ type: "question_resolved", requestId, outcome, answer });
    inbox.close(requestId, "cancelled");
  };

  const askPerson = (question: Question, { timeoutMs }: Rules) => {
    const requestId = crypto.randomUUID();
    const event = { type: "question", requestId, ...question, ...deadline(timeoutMs) } as const;
    return inbox.wait({
      open: () => open(event, presentWhole(event, secrets)),
      timeoutMs,
      isStopped,
      resolve: (response) => {
        const answer = typeof response !== "string" && "text" in response ? response.text : undefined;
        const unanswered = response === "expired" ? "timeout" : response === "cancelled" ? response : "declined";
        record({
          type: "question_resolved",
          requestId,
          outcome: answer === undefined ? unanswered : "answered",
          answer,
        });
        return answer;
      },
    });
  };

  const ask: Decisions["ask"] = Effect.fnUntraced(function* ({ text, choices }) {
    if (turn === undefined || isStopped()) return note({ text, choices }, "cancelled");
    if (turn.overseer !== undefined) {
      const answer = yield* Effect.raceFirst(
        aside(turn.overseer.ask({ text, choices })),
        Effect.as(turn.stopped, undefined),
      );
      note({ text, choices }, answer === undefined ? "declined" : "answered", answer);
      return answer;
    }
    const answer = yield* aside(askPerson({ text, choices }, turn.rules));
    if (answer !== undefined) yield* turn.stored({ sync: true });
    return answer;
  });

  return { authorize, ask, decline: (text) => note({ text }, "declined") };
};
