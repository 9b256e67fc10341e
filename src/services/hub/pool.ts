import * as Clock from "effect/Clock";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import type * as Scope from "effect/Scope";
import { SessionClosedError, type TurnwiseError } from "../../domain/errors.ts";
import type { Tenancy } from "../../domain/session/transcript.ts";
import { SessionLimitError } from "./Hub.ts";
import type { Session } from "../sessions/Session.ts";

/** One session's stay in the pool, from the start of its opening to the release of its lease. */
export interface Seat {
  readonly tenancy: Tenancy;
  readonly session: Effect.Effect<Session, TurnwiseError>;
  /** Keeps the session from counting as idle, until the function that it returns is called. */
  readonly hold: () => () => void;
  /** Closes the session, and waits for that. */
  readonly close: Effect.Effect<void>;
  readonly closed: Effect.Effect<void>;
  readonly isClosing: () => boolean;
  /** The turn that was started last in this stay. */
  turnId?: string;
}

/** How to open a session. */
export interface Opening {
  readonly sessionId: string;
  readonly tenancy: Tenancy;
  readonly open: Effect.Effect<Session, TurnwiseError, Scope.Scope>;
}

/** The sessions that are open in this process. */
export interface Pool {
  readonly seatOf: (sessionId: string) => Seat | undefined;
  /** Holds a session while `use` runs. `open` runs only if it is not open yet, and once for all who wait. */
  readonly withSession: <A>(
    opening: Opening,
    use: (session: Session, seat: Seat) => Effect.Effect<A, TurnwiseError>,
  ) => Effect.Effect<A, TurnwiseError>;
  /** A latch that opens whenever the session is opened, or `notify` is called for it. */
  readonly watch: (sessionId: string) => Effect.Effect<Latch.Latch, never, Scope.Scope>;
  readonly notify: (sessionId: string) => void;
}

/**
 * Makes a pool whose sessions all close with the scope. It is not an `RcMap`, which lets a key be looked up again
 * while its last value is still being released: that opening would find the lease taken.
 */
export const makePool = Effect.fnUntraced(function* (limits: { idleTimeoutMs: number; maxOpenSessions: number }) {
  const { idleTimeoutMs, maxOpenSessions } = limits;
  const clock = yield* Clock.Clock;
  // A session outlives the request that opened it, so it runs in the pool's context and not in the request's.
  const runFork = Effect.runForkWith(yield* Effect.context());
  const seats = new Map<string, Seat>();
  const watchers = new Map<string, Set<Latch.Latch>>();
  let stopped = false;

  const notify: Pool["notify"] = (sessionId) => watchers.get(sessionId)?.forEach((latch) => latch.openUnsafe());

  const take = ({ sessionId, tenancy, open }: Opening): Seat => {
    const ready = Deferred.makeUnsafe<Session, TurnwiseError>();
    const closing = Deferred.makeUnsafe<void>();
    const gone = Deferred.makeUnsafe<void>();
    let holds = 0;
    let idleSince = clock.currentTimeMillisUnsafe();

    const closeWhenIdle: Effect.Effect<unknown> = Effect.suspend(() => {
      const left = holds > 0 ? idleTimeoutMs : idleSince + idleTimeoutMs - clock.currentTimeMillisUnsafe();
      if (left > 0) return Effect.andThen(Effect.sleep(left), closeWhenIdle);
      Deferred.doneUnsafe(closing, Effect.void);
      return Effect.void;
    });
    const closed = () => new SessionClosedError({ message: `Session "${sessionId}" was closed while it was opening.` });

    const stay = Effect.gen(function* () {
      yield* Deferred.succeed(ready, yield* Effect.raceFirst(open, Effect.flatMap(Deferred.await(closing), closed)));
      notify(sessionId);
      yield* Effect.raceFirst(closeWhenIdle, Deferred.await(closing));
    }).pipe(
      Effect.scoped,
      Effect.onExit((exit) =>
        Effect.sync(() => {
          seats.delete(sessionId);
          if (exit._tag === "Failure") Deferred.doneUnsafe(ready, Effect.failCause(exit.cause));
          Deferred.doneUnsafe(gone, Effect.void);
        }),
      ),
    );

    const seat: Seat = {
      tenancy,
      session: Deferred.await(ready),
      hold: () => {
        holds++;
        return () => {
          holds--;
          idleSince = clock.currentTimeMillisUnsafe();
        };
      },
      close: Effect.andThen(Deferred.succeed(closing, undefined), Deferred.await(gone)),
      closed: Deferred.await(gone),
      isClosing: () => Deferred.isDoneUnsafe(closing),
    };
    seats.set(sessionId, seat);
    runFork(Effect.andThen(Effect.yieldNow, stay));
    return seat;
  };

  const refusal = (): TurnwiseError | undefined => {
    if (stopped) return new SessionClosedError({ message: "The server is shutting down. Try again." });
    if (seats.size < maxOpenSessions) return undefined;
    return new SessionLimitError({
      message: `The server has ${maxOpenSessions} sessions open, which is its limit. Delete one, or wait for an idle one to close.`,
    });
  };

  const withSession: Pool["withSession"] = (opening, use) =>
    Effect.uninterruptibleMask((restore) => {
      const found = seats.get(opening.sessionId);
      if (found?.isClosing()) return restore(Effect.andThen(found.closed, withSession(opening, use)));
      const refused = found ? undefined : refusal();
      if (refused) return Effect.fail(refused);
      const seat = found ?? take(opening);
      return Effect.ensuring(
        restore(Effect.flatMap(seat.session, (session) => use(session, seat))),
        Effect.sync(seat.hold()),
      );
    });

  yield* Effect.addFinalizer(() => {
    stopped = true;
    return Effect.forEach([...seats.values()], (seat) => seat.close, { concurrency: "unbounded", discard: true });
  });

  return {
    seatOf: (sessionId) => seats.get(sessionId),
    withSession,
    notify,
    watch: (sessionId) =>
      Effect.acquireRelease(
        Effect.sync(() => {
          const latch = Latch.makeUnsafe();
          watchers.set(sessionId, (watchers.get(sessionId) ?? new Set()).add(latch));
          return latch;
        }),
        (latch) =>
          Effect.sync(() => {
            watchers.get(sessionId)?.delete(latch);
            if (watchers.get(sessionId)?.size === 0) watchers.delete(sessionId);
          }),
      ),
  } satisfies Pool as Pool;
});
