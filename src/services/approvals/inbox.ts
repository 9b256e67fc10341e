import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import type * as Fiber from "effect/Fiber";
import type { InvalidAnswerError } from "../../domain/errors.ts";
import { type AnswerResult, misfit, type PendingRequest, type Reply } from "../../domain/session/requests.ts";
import type { Approvals } from "./Approvals.ts";

/** How a wait for a person ended. */
export type Response = Reply | "expired" | "cancelled";

/** A request as its event shows it, and with nothing cut. */
export interface OpenRequest {
  readonly shown: PendingRequest;
  readonly whole: PendingRequest;
}

/** A request that is about to wait for a person. */
export interface Wait<A> {
  /** Records the request. */
  readonly open: () => OpenRequest;
  readonly timeoutMs: number;
  /** Asked as the request opens, since its turn can stop between the caller's last look and then. */
  readonly isStopped: () => boolean;
  /** Runs at the moment that the request is settled, even if the waiter is gone. */
  readonly resolve: (response: Response) => A;
}

/** A session's open requests. Each is settled exactly once, by whichever of its endings comes first. */
export interface Inbox {
  readonly pending: () => ReadonlyArray<PendingRequest>;
  readonly request: (requestId: string) => PendingRequest | undefined;
  readonly answer: (requestId: string, reply: Reply) => Effect.Effect<AnswerResult, InvalidAnswerError>;
  readonly wait: <A>(request: Wait<A>) => Effect.Effect<A>;
  /** Has a later answer to this request return `result`. */
  readonly close: (requestId: string, result: "expired" | "cancelled") => void;
  readonly cancelAll: () => void;
}

/** How many closed requests are remembered, for the sake of late answers. */
const REMEMBERED = 1024;

/** Makes an empty inbox. Each request in it is also put to `approvals`. */
export const makeInbox = (approvals: Approvals["Service"]): Inbox => {
  const open = new Map<string, OpenRequest & { readonly settle: (response: Response) => void }>();
  const closed = new Map<string, AnswerResult>();

  const close: Inbox["close"] = (requestId, result) => {
    closed.set(requestId, result);
    if (closed.size > REMEMBERED) closed.delete(closed.keys().next().value as string);
  };

  const answer: Inbox["answer"] = (requestId, reply) =>
    Effect.suspend(() => {
      const entry = open.get(requestId);
      if (entry === undefined) return Effect.succeed(closed.get(requestId) ?? "unknown");
      const error = misfit(entry.shown, reply);
      if (error !== undefined) return Effect.fail(error);
      entry.settle(reply);
      return Effect.succeed("accepted");
    });

  /** If the service fails, the request stays open: `session.answer` or its deadline settles it. */
  const consult = (request: PendingRequest) =>
    Effect.suspend(() => approvals.ask(request)).pipe(
      Effect.flatMap((reply) => Effect.orDie(answer(request.requestId, reply))),
      Effect.catchDefect((defect) => Effect.logError("Approvals.ask gave no usable reply.", defect)),
    );

  const wait = <A>({ open: record, timeoutMs, isStopped, resolve }: Wait<A>) =>
    Effect.uninterruptibleMask((restore) =>
      Effect.gen(function* () {
        const request = record();
        const { requestId } = request.shown;
        const result = Deferred.makeUnsafe<A>();
        const waits: Array<Fiber.Fiber<unknown>> = [];
        const settle = (response: Response): void => {
          if (!open.delete(requestId)) return;
          if (typeof response === "string") close(requestId, response);
          for (const fiber of waits) fiber.interruptUnsafe();
          Deferred.doneUnsafe(result, Effect.succeed(resolve(response)));
        };
        open.set(requestId, { ...request, settle });
        if (isStopped()) settle("cancelled");
        for (const waiting of [consult(request.whole), Effect.map(Effect.sleep(timeoutMs), () => settle("expired"))]) {
          if (open.has(requestId)) waits.push(yield* Effect.forkChild(waiting, { startImmediately: true }));
        }
        if (!open.has(requestId)) for (const fiber of waits) fiber.interruptUnsafe();
        return yield* Effect.onInterrupt(restore(Deferred.await(result)), () => Effect.sync(() => settle("cancelled")));
      }),
    );

  return {
    pending: () => Array.from(open.values(), ({ shown }) => shown),
    request: (requestId) => open.get(requestId)?.whole,
    answer,
    wait,
    close,
    cancelAll: () => open.forEach(({ settle }) => settle("cancelled")),
  };
};
