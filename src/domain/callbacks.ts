import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import { messageOf } from "./errors.ts";
import type { Awaitable } from "./session/tools.ts";

/**
 * Calls an embedder's function, whether it returns a value, a Promise or an Effect. However it fails, the error is
 * what it threw or failed with. The signal aborts when the caller is interrupted.
 */
export const attempt = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, unknown> =>
  Effect.callback<A, unknown>((resume, signal) => {
    const result = run(signal);
    if (Predicate.isPromiseLike(result)) {
      (result as PromiseLike<A>).then(
        (value) => resume(Effect.succeed(value)),
        (error: unknown) => resume(Effect.fail(error)),
      );
    } else {
      resume(Effect.isEffect(result) ? (result as Effect.Effect<A, unknown>) : Effect.succeed(result as A));
    }
  }).pipe(Effect.catchCause((cause) => Effect.fail(Cause.squash(cause))));

/** `attempt`, failing with the error's message. */
export const invoke = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, string> =>
  Effect.mapError(attempt(run), messageOf);
