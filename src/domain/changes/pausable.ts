import * as Effect from "effect/Effect";

/** Long work that stops now and then, so that whoever runs it can let other work in. */
export type Pausable<A> = Generator<void, A>;

/** Does the work, with a turn of the event loop at each pause. It can be interrupted there. */
export const withPauses = Effect.fnUntraced(function* <A>(work: Pausable<A>) {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    yield* Effect.yieldNow;
  }
});

/** Does the work without a pause. */
export const atOnce = <A>(work: Pausable<A>): A => {
  for (let step = work.next(); ; step = work.next()) if (step.done) return step.value;
};
