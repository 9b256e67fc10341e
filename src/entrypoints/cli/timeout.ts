import * as Effect from "effect/Effect";
import { errorClass } from "../../domain/errors.ts";

/** Something ran past `--timeout`. The code is that of a step which runs past its own limit. */
export class TimedOutError extends errorClass("timed_out") {}

/** The error for `what`, which took too long. */
export const timedOut = (what: string): TimedOutError =>
  new TimedOutError({ message: `${what} ran past --timeout, and was stopped.` });

/** Holds an effect to `--timeout`, if that was given. */
export const withinTimeout = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  what: string,
  duration: number | undefined,
): Effect.Effect<A, E | TimedOutError, R> =>
  duration === undefined ? effect : Effect.timeoutOrElse(effect, { duration, orElse: () => timedOut(what) });
