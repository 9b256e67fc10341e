import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import type { Secrets } from "../../domain/permissions/secrets.ts";

/**
 * Runs an application's tool or hook in a scope of its own, and fails with what the model may be told. A typed failure is
 * meant to be handled, so its text goes on. A defect may say anything about the host, so it goes only to the log.
 */
export type Contain = <A>(name: string, effect: Effect.Effect<A, string>) => Effect.Effect<A, string>;

/** Makes a session's `Contain`. */
export const containing =
  (sessionId: string, secrets: Secrets): Contain =>
  (name, effect) =>
    Effect.catchCause(Effect.scoped(effect), (cause) => {
      if (Cause.hasInterruptsOnly(cause)) return Effect.fail(`${name} was interrupted.`);
      if (!Cause.hasDies(cause)) return Effect.failCause(cause);
      const line = `${name}, in session "${sessionId}", met a defect. ${secrets.scrub(Cause.pretty(cause))}`;
      return Effect.andThen(Effect.logError(line), Effect.fail(`${name} failed.`));
    });
