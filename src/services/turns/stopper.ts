import * as Cause from "effect/Cause";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import { messageOf, TurnFailedError, TurnwiseError } from "../../domain/errors.ts";
import type { Outcome } from "../../domain/session/turn.ts";
import type { Stopping } from "../approvals/decide.ts";
import type { SessionParts } from "./channel.ts";

/** Decides how a turn comes out. A cancel, a timeout, a failure and the work's own end race, and the first one counts. */
export interface Stopper extends Stopping {
  readonly stop: (outcome: Outcome) => void;
  /** Stops the turn with what went wrong. A defect is a bug, ours or a backend's: it is logged, and costs only its turn. */
  readonly fail: (cause: Cause.Cause<unknown>) => Effect.Effect<void>;
  /** Runs the turn's work under its time limit, unless it has stopped already. Returns once the work has let go. */
  readonly supervise: (work: Effect.Effect<Outcome, TurnwiseError>) => Effect.Effect<Outcome>;
}

/** Makes the stopper of one turn. */
export const makeStopper = ({ sessionId, options, secrets, inbox }: SessionParts): Stopper => {
  const decided = Deferred.makeUnsafe<Outcome>();
  let isStopped = false;
  let worker: Fiber.Fiber<unknown, unknown> | undefined;

  const stop: Stopper["stop"] = (outcome) => {
    if (isStopped) return;
    isStopped = true;
    // The backend goes first: ACP wants `session/cancel` before the replies to its open requests.
    worker?.interruptUnsafe();
    Deferred.doneUnsafe(decided, Effect.succeed(outcome));
    inbox.cancelAll();
  };

  const fail: Stopper["fail"] = (cause) =>
    Effect.suspend(() => {
      const thrown = Cause.squash(cause);
      if (thrown instanceof TurnwiseError) return Effect.sync(() => stop({ status: "errored", error: thrown }));
      const message = `The turn failed unexpectedly: ${messageOf(thrown)}`;
      stop({ status: "errored", error: new TurnFailedError({ message, detail: "defect", cause: thrown }) });
      if (Cause.hasInterruptsOnly(cause)) return Effect.void;
      return Effect.logError(`A turn of session "${sessionId}" met a defect. ${secrets.scrub(Cause.pretty(cause))}`);
    });

  const supervise: Stopper["supervise"] = Effect.fnUntraced(function* (work) {
    if (options.turnTimeoutMs !== undefined) {
      const expire = Effect.sync(() => stop({ status: "timed_out" }));
      yield* Effect.forkChild(Effect.delay(expire, options.turnTimeoutMs), { startImmediately: true });
    }
    // The worker names itself, since a tool or a hook can cancel before the fork returns.
    const named = Effect.withFiber((fiber) => {
      worker = fiber;
      return isStopped ? Effect.interrupt : work;
    });
    const exit = yield* Fiber.await(yield* Effect.forkChild(named, { startImmediately: true }));
    if (Exit.isSuccess(exit)) stop(exit.value);
    else yield* fail(exit.cause);
    return yield* Deferred.await(decided);
  });

  return { stop, fail, supervise, isStopped: () => isStopped, stopped: Effect.asVoid(Deferred.await(decided)) };
};
