import * as Effect from "effect/Effect";
import { TurnTimedOutError } from "../../domain/errors.ts";

/** The error for `what`, which took too long. The flag has one code, whatever it stopped. */
export const timedOut = (what: string): TurnTimedOutError =>
  new TurnTimedOutError({ message: `${what} ran past --timeout, and was stopped.` });

/** Holds an effect to `--timeout`, if that was given. */
export const withinTimeout = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  what: string,
  duration: number | undefined,
): Effect.Effect<A, E | TurnTimedOutError, R> =>
  duration === undefined ? effect : Effect.timeoutOrElse(effect, { duration, orElse: () => timedOut(what) });
