import * as Effect from "effect/Effect";
import * as PubSub from "effect/PubSub";
import * as Stream from "effect/Stream";
import type { InvalidAnswerError } from "../../domain/errors.ts";
import type { EventOf, PermissionOption } from "../../domain/session/events.ts";
import type { ApprovalReply } from "../../domain/permissions/permissions.ts";
import type { AnswerResult } from "../../domain/session/requests.ts";
import type { Session } from "../sessions/Session.ts";
import type { StepEvent } from "./Step.ts";

/** An approval that waits for a person, with the step and the agent that it is for. */
export interface PermissionPrompt extends Omit<EventOf<"approval_requested">, "options"> {
  /** `native` for a `callModel` step's own call. */
  readonly agentId: string;
  readonly stepId: string;
  readonly threadId: string;
  /** The call's input, as a person may see it. */
  readonly rawInput: unknown;
  /** The agent's own answers. Empty on the native backend. */
  readonly options: ReadonlyArray<PermissionOption>;
}

/** A person's decision on a `PermissionPrompt`. */
export interface PermissionDecision extends ApprovalReply {
  readonly requestId: string;
}

/** The approvals that wait in any of a harness's sessions. Each is held, and settled, by its session. */
export interface Requests {
  readonly observe: (event: StepEvent, from: { session: Session; agentId: string; threadId: string }) => void;
  /** Those that wait now, then each new one. */
  readonly prompts: Stream.Stream<PermissionPrompt>;
  readonly resolve: (decision: PermissionDecision) => Effect.Effect<AnswerResult, InvalidAnswerError>;
}

/** Makes a `Requests` whose streams end with the scope. */
export const makeRequests = Effect.gen(function* () {
  const waiting = new Map<string, { readonly prompt: PermissionPrompt; readonly session: Session }>();
  const opened = yield* Effect.acquireRelease(PubSub.unbounded<PermissionPrompt>(), PubSub.shutdown);

  return {
    observe: (event, { session, agentId, threadId }) => {
      if (event.type === "approval_resolved") waiting.delete(event.requestId);
      if (event.type !== "approval_requested" || !event.answerable) return;
      const { delegate = agentId, input, options = [] } = event;
      const prompt = { ...event, agentId: delegate, threadId, rawInput: input, options };
      waiting.set(event.requestId, { prompt, session });
      PubSub.publishUnsafe(opened, prompt);
    },
    prompts: Stream.unwrap(
      Effect.map(PubSub.subscribe(opened), (later) => {
        const now = new Set(Array.from(waiting.values(), ({ prompt }) => prompt));
        const rest = Stream.filter(Stream.fromSubscription(later), (prompt) => !now.has(prompt));
        return Stream.concat(Stream.fromIterable(now), rest);
      }),
    ).pipe(Stream.filter(({ requestId }) => waiting.has(requestId))),
    resolve: ({ requestId, ...reply }) =>
      Effect.suspend(() => waiting.get(requestId)?.session.answer(requestId, reply) ?? Effect.succeed("unknown")),
  } satisfies Requests as Requests;
});
