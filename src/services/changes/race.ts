import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Scope from "effect/Scope";
import { attempt as call, invoke } from "../../domain/callbacks.ts";
import {
  type Attempt,
  type Candidate,
  isCandidate,
  type Keep,
  smallestPassing,
  totalOf,
} from "../../domain/changes/race.ts";
import { InvalidOptionsError, messageOf, type TurnwiseError } from "../../domain/errors.ts";
import type { Awaitable } from "../../domain/session/tools.ts";
import { type Budget, overspent, type Spend, SpendMeter } from "../../domain/spend/spend.ts";
import type { Copies } from "../../ports/Copies.ts";
import type { Session } from "../sessions/Session.ts";
import { type Check, type Course, type Entrant, type PrepareCommand, runAttempt } from "./attempt.ts";
import { type Entry, inspect, noting, tidy } from "./leftovers.ts";

/** Chooses the winner, or none, among the attempts whose changes are known. */
export type PickWinner<S, R = never> = (
  attempts: ReadonlyArray<Candidate<S>>,
) => Awaitable<Candidate<S> | undefined, R>;

/** A race whose attempts have all ended. Their sessions are open until it closes. */
export interface Race<S = Session> {
  /** In the order of `backends`. */
  readonly attempts: ReadonlyArray<Attempt<S>>;
  readonly winner: Candidate<S> | undefined;
  /** What all the attempts have spent, the losers and any later turns included. */
  readonly spent: Spend;
}

/** What a race needs of the machine, besides what its sessions do. */
export interface RaceHost {
  readonly prepareCommand: PrepareCommand;
  /** Without them no attempt opens. */
  readonly copies: Copies["Service"] | undefined;
}

/** What a race is run with. */
export interface RaceSetup<S> extends RaceHost {
  readonly entrants: ReadonlyArray<Entrant<S>>;
  readonly check?: Check<S> | undefined;
  readonly pick?: PickWinner<S> | undefined;
  readonly onAttempt?: ((attempt: Attempt<S>) => Awaitable<unknown>) | undefined;
  readonly budget?: Budget | undefined;
  readonly keep?: Keep | undefined;
  /** Gives a session the form in which the caller and its functions see it. */
  readonly present: (session: Session) => S;
}

/** Tells a listener of the application's. Its failure is logged, and does not end the race. */
export const tell = (name: string, listener: () => Awaitable<unknown>): Effect.Effect<void> =>
  Effect.catch(Effect.asVoid(Effect.scoped(invoke(listener))), (why) => Effect.logWarning(`${name} failed: ${why}`));

/** Holds all turns to one budget. An agent checks it only between its turns, so those that are running are stopped. */
const sharing = (budget: Budget): Pick<Course<unknown>, "oversee" | "stopped"> => {
  const meter = new SpendMeter();
  const stopped = new Map<Session, TurnwiseError | undefined>();
  return {
    stopped: (session) => stopped.get(session),
    oversee: (session) => (own) => {
      stopped.set(session, undefined);
      const checkBudget = Effect.suspend(() => overspent(budget, meter.total) ?? own.checkBudget);
      // The one that reported may be giving its last figures, and is left to its own check.
      const stopOthers = (error: TurnwiseError) =>
        Effect.forEach(
          [...stopped].filter(([other, reason]) => other !== session && reason === undefined),
          ([other]) => (stopped.set(other, error), other.cancel),
        );
      return {
        ...own,
        budget: {
          maxCostUsd: budget.maxCostUsd ?? own.budget.maxCostUsd,
          maxTokens: budget.maxTokens ?? own.budget.maxTokens,
        },
        checkBudget,
        onUsage: (usage) => {
          meter.add(usage);
          own.onUsage(usage);
          Effect.runFork(Effect.catch(checkBudget, stopOthers));
        },
      };
    },
  };
};

const choose = Effect.fnUntraced(function* <S>(pick: PickWinner<S>, candidates: ReadonlyArray<Candidate<S>>) {
  const picked = yield* Effect.mapError(
    Effect.scoped(call(() => pick([...candidates]))),
    (cause) => new InvalidOptionsError({ message: `pick failed: ${messageOf(cause)}`, cause }),
  );
  if (picked === undefined || candidates.includes(picked)) return picked;
  return yield* new InvalidOptionsError({ message: "pick must return one of the attempts, or undefined." });
});

/** Runs the entrants at once and picks a winner. It fails only if none could begin, or `pick` fails, and is then closed. */
export const runRace = Effect.fnUntraced(function* <S>(setup: RaceSetup<S>) {
  const { entrants, check, pick = smallestPassing, onAttempt, budget = {}, keep = "winner" } = setup;
  const { prepareCommand, copies } = setup;
  const entries: Array<Entry> = [];
  const ended: Array<Attempt<S>> = [];
  let decided: { readonly winner: Candidate<S> | undefined } | undefined;

  // Scopes close in reverse: a last look at the copies, all the sessions, and then their copies.
  const scope = yield* Scope.fork(yield* Effect.scope);
  yield* Scope.addFinalizer(
    scope,
    // A race that was cut short may have had a winner already.
    Effect.suspend(() => {
      const winner = decided ? decided.winner : smallestPassing(ended.filter(isCandidate));
      return tidy(entries, { keep, winner, copies });
    }),
  );
  const sessions = yield* Scope.fork(scope, "parallel");
  // Under any other `keep`, nothing that the caller does decides which copies stay.
  const isWatched = keep === "winner";
  if (isWatched)
    yield* Scope.addFinalizer(
      scope,
      Effect.suspend(() => Effect.forEach(entries, inspect, { concurrency: "unbounded" })),
    );
  const shared = sharing(budget);

  const run = Effect.fnUntraced(function* (entrant: Entrant<S>) {
    let entry: Entry | undefined;
    const admit = (session: Session) => {
      entries.push((entry = { session }));
      return setup.present(isWatched ? noting(entry) : session);
    };
    const course = { ...shared, check, prepareCommand, admit };
    const attempt = yield* Scope.provide(runAttempt(entrant, course), yield* Scope.fork(sessions));
    if (entry) Object.assign(entry, { attempt, settled: entry.session.lastTurn?.turnId, patch: attempt.diff?.patch });
    ended.push(attempt);
    if (onAttempt) yield* tell("onAttempt", () => onAttempt(attempt));
    return attempt;
  });

  const race = Effect.gen(function* (): Effect.fn.Return<Race<S>, TurnwiseError> {
    const attempts = yield* Effect.forEach(entrants, run, { concurrency: "unbounded" });
    const failure = attempts.every(({ end }) => end === undefined) ? attempts[0]?.error : undefined;
    if (failure !== undefined) return yield* failure;
    decided = { winner: yield* choose(pick, attempts.filter(isCandidate)) };
    return {
      attempts,
      winner: decided.winner,
      get spent() {
        return totalOf(entries.flatMap(({ session }) => (session.lastTurn === undefined ? [] : session.spent)));
      },
    };
  });
  return yield* Effect.onError(race, (cause) => Scope.close(scope, Exit.failCause(cause)));
});
