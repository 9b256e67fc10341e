import * as Effect from "effect/Effect";
import { screen } from "./screen.ts";

/** A spinner, and how long each of its frames shows. */
export const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
export const FRAME_MS = 100;

const spin = Effect.fnUntraced(
  function* (activity: () => string | undefined) {
    for (let frame = 1; ; frame++) {
      yield* Effect.sleep(FRAME_MS);
      const label = activity();
      const seconds = Math.floor((frame * FRAME_MS) / 1000);
      if (label !== undefined) screen.progress(`${FRAMES[frame % FRAMES.length]} ${label} ${seconds}s`);
    }
  },
  Effect.ensuring(Effect.sync(() => screen.progress(""))),
);

/** Shows a spinner on a terminal while the effect runs, except when `activity` has no name for what is going on. */
export const whileShowing =
  (activity: () => string | undefined) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.raceFirst(effect, spin(activity));
