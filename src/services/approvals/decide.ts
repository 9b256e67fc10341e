import * as Clock from "effect/Clock";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { isShowable } from "../../domain/display.ts";
import { type ApprovalReply, chooseOption, type Verdict } from "../../domain/permissions.ts";
import type { Authorization, Channel, Question } from "../../ports/AgentBackend.ts";
import type { Inbox, PendingRequest, Response } from "./inbox.ts";
import type { Overseer } from "../Oversight.ts";
import type { Recorder } from "../transcripts/recorder.ts";
import { type Referral, type Resolution, resolve, type Rules } from "./resolver.ts";
import type { Stopping } from "../Stopping.ts";

/** Where the approvals and questions of one turn go. */
export interface DeskOptions {
  readonly inbox: Inbox;
  readonly record: Recorder["record"];
  /** Absent between turns, when everything is refused. */
  readonly turn?: Stopping & { readonly rules: Rules; readonly overseer: Overseer | undefined };
}

/** The part of a `Channel` that involves a decision. */
export interface Desk extends Pick<Channel, "ask" | "decline"> {
  /** `terms` are those on which a delegate asks for a person. */
  readonly authorize: (request: Authorization, terms?: Referral) => Effect.Effect<Verdict>;
}

interface ApprovalsShape {
  /** @internal */
  readonly desk: (options: DeskOptions) => Desk;
}

/** Settles approvals and questions, by the resolver or by a person, and records each with its one resolution. */
export class Approvals extends Context.Service<Approvals, ApprovalsShape>()("turnwise/Approvals") {
  static readonly layer: Layer.Layer<Approvals> = Layer.effect(
    Approvals,
    Clock.clockWith((clock) => Effect.succeed({ desk: (options) => makeDesk(clock, options) })),
  );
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

const verdictOf = (response: Response, { timeoutReason = "Nobody answered in time." }: Referral): Verdict => {
  if (response === "cancelled") return CANCELLED;
  if (response === "expired") return { decision: "deny", decidedBy: "timeout", reason: timeoutReason };
  return { ...(response as ApprovalReply), decidedBy: "human" };
};

const makeDesk = (clock: Clock.Clock, { inbox, record, turn }: DeskOptions): Desk => {
  const review = turn?.overseer?.review;
  // What an agent remembers would never reach the overseer again.
  const persist = review === undefined && (turn?.rules.permissions?.persist ?? false);
  const isStopped = (): boolean => turn?.isStopped() ?? false;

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
      return review?.(request, own) ?? Effect.succeed(own);
    });
    // An ACP request is handled outside the turn's fiber, so stopping the turn would not interrupt a slow hook.
    const { beforeToolCall, onPermissionRequest } = turn.rules;
    return (beforeToolCall ?? onPermissionRequest ?? review)
      ? Effect.raceFirst(resolution, Effect.as(turn.stopped, CANCELLED))
      : resolution;
  };

  const authorize: Desk["authorize"] = Effect.fnUntraced(function* (request, terms) {
    const { call, options } = request;
    const requestId = crypto.randomUUID();

    const announce = (timeoutMs?: number): PendingRequest => {
      const { callId, name, kind, title, command, paths, diff, delegate } = call;
      const input = diff === undefined ? call.rawInput : undefined;
      const shown = { callId, name, kind, title, input, command, paths, diff, options, delegate };
      return record({ type: "approval_requested", requestId, ...shown, ...deadline(timeoutMs) }) as PendingRequest;
    };
    const conclude = (verdict: Verdict): Verdict => {
      const { decision, decidedBy, reason } = verdict;
      record({ type: "approval_resolved", requestId, decision, decidedBy, reason });
      const option = options && decidedBy !== "cancelled" ? chooseOption(options, verdict, persist) : undefined;
      return { decision, decidedBy, reason, optionId: option?.optionId };
    };
    const unasked = (verdict: Verdict): Verdict => {
      announce();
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
    return yield* inbox.wait({
      open: () => announce(timeoutMs),
      timeoutMs,
      isStopped,
      resolve: (response) => conclude(verdictOf(response, referral)),
    });
  });

  const note = (question: Question, outcome: "answered" | "cancelled" | "declined"): undefined => {
    const requestId = crypto.randomUUID();
    record({ type: "question", requestId, ...question, ...deadline() });
    record({ type: "question_resolved", requestId, outcome });
    inbox.close(requestId, "cancelled");
  };

  const ask: Desk["ask"] = ({ text, choices }) =>
    Effect.suspend(() => {
      if (turn === undefined || isStopped()) return Effect.succeed(note({ text, choices }, "cancelled"));
      if (turn.overseer !== undefined) {
        return Effect.tap(
          Effect.raceFirst(turn.overseer.ask({ text, choices }), Effect.as(turn.stopped, undefined)),
          (answer) => Effect.sync(() => note({ text, choices }, answer === undefined ? "declined" : "answered")),
        );
      }
      const { timeoutMs } = turn.rules;
      const requestId = crypto.randomUUID();
      return inbox.wait({
        open: () => record({ type: "question", requestId, text, choices, ...deadline(timeoutMs) }) as PendingRequest,
        timeoutMs,
        isStopped,
        resolve: (response) => {
          const answer = typeof response !== "string" && "text" in response ? response.text : undefined;
          const unanswered = response === "expired" ? "timeout" : response === "cancelled" ? response : "declined";
          record({ type: "question_resolved", requestId, outcome: answer === undefined ? unanswered : "answered" });
          return answer;
        },
      });
    });

  return { authorize, ask, decline: (text) => note({ text }, "declined") };
};
