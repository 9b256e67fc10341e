import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import { narrowest, Profile } from "../../domain/permissions/profile.ts";

/** Completes once a request that works under this profile has to stop. That can be before its turn has come. */
export type Stopped = (profile: Profile) => Effect.Effect<void>;

/** Runs each session's requests one at a time, in the order in which they arrived. */
export interface Lanes {
  readonly run: <A, E, R>(
    sessionId: string,
    request: (stopped: Stopped) => Effect.Effect<A, E, R>,
  ) => Effect.Effect<A, E, R>;
  /** Stops the requests that have arrived so far. */
  readonly cancel: (sessionId: string) => void;
  /** Stops those of them that work under a wider profile than this. */
  readonly limit: (sessionId: string, widest: Profile) => void;
}

interface Ticket {
  readonly done: Deferred.Deferred<void>;
  readonly stops: Record<Profile, Deferred.Deferred<void>>;
}

const makeTicket = (): Ticket => {
  const signal = Deferred.makeUnsafe<void>;
  return { done: signal(), stops: { none: signal(), read: signal(), ask: signal(), full: signal() } };
};

/** Makes `Lanes`. A semaphore would not do: a prompt could overtake the change of mode that was sent before it. */
export const makeLanes = (): Lanes => {
  const lanes = new Map<string, ReadonlyArray<Ticket>>();
  const laneOf = (sessionId: string): ReadonlyArray<Ticket> => lanes.get(sessionId) ?? [];

  const stop = (sessionId: string, profiles: ReadonlyArray<Profile>): void => {
    // The last first, so that none starts in the place of one that has just stopped.
    for (const { stops } of laneOf(sessionId).toReversed()) {
      for (const profile of profiles) Deferred.doneUnsafe(stops[profile], Effect.void);
    }
  };

  return {
    run: (sessionId, request) =>
      Effect.suspend(() => {
        const ahead = laneOf(sessionId).at(-1);
        const ticket = makeTicket();
        lanes.set(sessionId, [...laneOf(sessionId), ticket]);
        const leave = Effect.suspend(() => {
          const rest = laneOf(sessionId).filter((each) => each !== ticket);
          if (rest.length === 0) lanes.delete(sessionId);
          else lanes.set(sessionId, rest);
          return Deferred.succeed(ticket.done, undefined);
        });
        return (ahead ? Deferred.await(ahead.done) : Effect.void).pipe(
          Effect.flatMap(() => request((profile) => Deferred.await(ticket.stops[profile]))),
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
