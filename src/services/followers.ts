import * as Arr from "effect/Array";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";

/** Wakes the readers of something that grows. */
export interface Bell {
  readonly ring: () => void;
  /** Gives what `take` has, and waits for a ring when it has nothing, until `isOver`. */
  readonly follow: <A>(take: () => Array<A>, isOver: () => boolean) => Stream.Stream<A>;
}

/** Makes a bell. A reader looks and starts to wait in one step, so it cannot sleep through a ring. */
export const makeBell = (): Bell => {
  const waiting = new Set<() => void>();
  return {
    ring: () => {
      if (waiting.size === 0) return;
      const woken = [...waiting];
      waiting.clear();
      for (const look of woken) look();
    },
    follow: <A>(take: () => Array<A>, isOver: () => boolean) => {
      const pull = Effect.callback<Arr.NonEmptyArray<A>, Cause.Done>((resume) => {
        const look = (): void => {
          const taken = take();
          if (Arr.isArrayNonEmpty(taken)) resume(Effect.succeed(taken));
          else if (isOver()) resume(Cause.done());
          else waiting.add(look);
        };
        look();
        return Effect.sync(() => waiting.delete(look));
      });
      return Stream.fromPull(Effect.succeed(pull));
    },
  };
};
