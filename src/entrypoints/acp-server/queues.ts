import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import { narrowest, Profile } from "../../domain/permissions/profile.ts";

/** Completes once a request that works under this profile has to stop. That can be before its turn has come. */
export type Stopped = (profile: Profile) => Effect.Effect<void>;

/** Runs each session's requests one at a time, in the order in which they arrived. */
export interface RequestQueues {
  readonly run: <A, E, R>(
    sessionId: string,
    request: (stopped: Stopped) => Effect.Effect<A, E, R>,
  ) => Effect.Effect<A, E, R>;
  /** Stops the requests that have arrived so far. */
  readonly cancel: (sessionId: string) => void;
  /** Stops those of them that work under a wider profile than this. */
  readonly limit: (sessionId: string, widest: Profile) => void;
}

interface Waiting {
  readonly done: Deferred.Deferred<void>;
  readonly stops: Record<Profile, Deferred.Deferred<void>>;
}

const makeWaiting = (): Waiting => {
  const signal = Deferred.makeUnsafe<void>;
  return { done: signal(), stops: { none: signal(), read: signal(), ask: signal(), full: signal() } };
};

/** Makes `RequestQueues`. A semaphore would not do: a prompt could overtake the change of mode that was sent before it. */
export const makeRequestQueues = (): RequestQueues => {
  const queues = new Map<string, ReadonlyArray<Waiting>>();
  const queueOf = (sessionId: string): ReadonlyArray<Waiting> => queues.get(sessionId) ?? [];

  const stop = (sessionId: string, profiles: ReadonlyArray<Profile>): void => {
    // The last first, so that none starts in the place of one that has just stopped.
    for (const { stops } of queueOf(sessionId).toReversed()) {
      for (const profile of profiles) Deferred.doneUnsafe(stops[profile], Effect.void);
    }
  };

  return {
    run: (sessionId, request) =>
      Effect.suspend(() => {
        const ahead = queueOf(sessionId).at(-1);
        const waiting = makeWaiting();
        queues.set(sessionId, [...queueOf(sessionId), waiting]);
        const leave = Effect.suspend(() => {
          const rest = queueOf(sessionId).filter((each) => each !== waiting);
          if (rest.length === 0) queues.delete(sessionId);
          else queues.set(sessionId, rest);
          return Deferred.succeed(waiting.done, undefined);
        });
        return (ahead ? Deferred.await(ahead.done) : Effect.void).pipe(
          Effect.flatMap(() => request((profile) => Deferred.await(waiting.stops[profile]))),
          Effect.ensuring(leave),
        );
      }),
    cancel: (sessionId) => stop(sessionId, Profile.literals),
    limit: (sessionId, widest) =>
      stop(
        sessionId,
        Profile.literals.filter((profile) => narrowest(profile, widest) !== profile),
      ),
  };
};
