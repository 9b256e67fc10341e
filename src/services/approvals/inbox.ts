import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { InvalidAnswerError } from "../../domain/errors.ts";
import type { EventOf } from "../../domain/events.ts";
import { ApprovalReply, optionsMeaning } from "../../domain/permissions.ts";
import { describeSchemaError } from "../../domain/validation.ts";

/** A request that waits for a person. */
export type PendingRequest = EventOf<"approval_requested" | "question">;

/** A question is answered with text, or declined, so that the agent goes on without an answer. */
export const QuestionReply = Schema.Union([
  Schema.Struct({ text: Schema.String }),
  Schema.Struct({ declined: Schema.Literal(true) }),
]);
export type QuestionReply = typeof QuestionReply.Type;

/** The answer to an approval or to a question. */
export type Reply = ApprovalReply | QuestionReply;

/** What became of an answer. A request that was already answered is `unknown`. */
export type AnswerResult = "accepted" | "expired" | "cancelled" | "unknown";

/** How a wait for a person ended. */
export type Response = Reply | "expired" | "cancelled";

/** A request that is about to wait for a person. */
export interface Wait<A> {
  /** Records the request. */
  readonly open: () => PendingRequest;
  readonly timeoutMs: number;
  /** Asked as the request opens, since its turn can stop between the caller's last look and then. */
  readonly isStopped: () => boolean;
  /** Runs at the moment that the request is settled, even if the waiter is gone. */
  readonly resolve: (response: Response) => A;
}

/** A session's open requests. Each is settled exactly once, by whichever of its endings comes first. */
export interface Inbox {
  readonly pending: () => ReadonlyArray<PendingRequest>;
  readonly answer: (requestId: string, reply: Reply) => Effect.Effect<AnswerResult, InvalidAnswerError>;
  readonly wait: <A>(request: Wait<A>) => Effect.Effect<A>;
  /** Has a later answer to this request return `result`. */
  readonly close: (requestId: string, result: "expired" | "cancelled") => void;
  readonly cancelAll: () => void;
}

/** How many closed requests are remembered, for the sake of late answers. */
const REMEMBERED = 1024;

const strict = { onExcessProperty: "error" } as const;
const decodeApproval = Schema.decodeUnknownResult(ApprovalReply, strict);
const decodeAnswer = Schema.decodeUnknownResult(QuestionReply, strict);

const problemWith = (request: PendingRequest, reply: Reply): string | undefined => {
  if (request.type === "question") {
    return Result.isFailure(decodeAnswer(reply)) ? "A question takes { text } or { declined: true }." : undefined;
  }
  const decoded = decodeApproval(reply);
  if (Result.isFailure(decoded)) {
    return `An approval takes { decision: "allow" | "deny" }. ${describeSchemaError(decoded.failure)}`;
  }
  const { decision, optionId } = decoded.success;
  const fitting = optionsMeaning(request.options ?? [], decision);
  return optionId === undefined || fitting.some((option) => option.optionId === optionId)
    ? undefined
    : `The request offers no option "${optionId}" that means "${decision}".`;
};

/** Makes an empty inbox. */
export const makeInbox = (): Inbox => {
  const open = new Map<string, { readonly request: PendingRequest; readonly settle: (response: Response) => void }>();
  const closed = new Map<string, AnswerResult>();

  const close: Inbox["close"] = (requestId, result) => {
    closed.set(requestId, result);
    if (closed.size > REMEMBERED) closed.delete(closed.keys().next().value as string);
  };

  return {
    pending: () => Array.from(open.values(), ({ request }) => request),
    answer: (requestId, reply) =>
      Effect.suspend(() => {
        const entry = open.get(requestId);
        if (entry === undefined) return Effect.succeed(closed.get(requestId) ?? "unknown");
        const problem = problemWith(entry.request, reply);
        if (problem !== undefined) return new InvalidAnswerError({ message: `${problem} The request is still open.` });
        entry.settle(reply);
        return Effect.succeed("accepted");
      }),
    wait: <A>({ open: openRequest, timeoutMs, isStopped, resolve }: Wait<A>) =>
      Effect.uninterruptibleMask((restore) => {
        const request = openRequest();
        const result = Deferred.makeUnsafe<A>();
        const settle = (response: Response): void => {
          if (!open.delete(request.requestId)) return;
          if (typeof response === "string") close(request.requestId, response);
          Deferred.doneUnsafe(result, Effect.succeed(resolve(response)));
        };
        open.set(request.requestId, { request, settle });
        if (isStopped()) settle("cancelled");
        return restore(Effect.timeoutOption(Deferred.await(result), timeoutMs)).pipe(
          Effect.onInterrupt(() => Effect.sync(() => settle("cancelled"))),
          Effect.map(() => settle("expired")),
          Effect.andThen(Deferred.await(result)),
        );
      }),
    close,
    cancelAll: () => open.forEach(({ settle }) => settle("cancelled")),
  };
};
