import * as Schema from "effect/Schema";

export const Signal = Schema.instanceOf(AbortSignal, { expected: "an AbortSignal" });

/** Calls `abort` when the signal aborts, or now if it has. Returns a function that stops listening. */
export const onAbort = (signal: AbortSignal | undefined, abort: () => void): (() => void) => {
  if (signal?.aborted) abort();
  else signal?.addEventListener("abort", abort, { once: true });
  return () => signal?.removeEventListener("abort", abort);
};
