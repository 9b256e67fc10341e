import * as Effect from "effect/Effect";

/** Long work that stops now and then, so that whoever runs it can let other work in. */
export type Steps<A> = Generator<void, A>;

/** Runs steps with a turn of the event loop between them. They can be interrupted there. */
export const inSteps = Effect.fnUntraced(function* <A>(steps: Steps<A>) {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    yield* Effect.yieldNow;
  }
});

/** Runs steps without a pause. */
export const atOnce = <A>(steps: Steps<A>): A => {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
};
