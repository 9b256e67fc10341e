import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import type { InvalidOptionsError, TurnwiseError } from "../../domain/errors.ts";

/** What became of text that was sent to a running turn. */
export type SteerResult = "injected" | "queued" | "no_turn";

/** A turn that has started and not ended. */
export interface RunningTurn {
  readonly sessionId: string;
  readonly turnId: string;
  /** Asks it to stop, and returns at once. */
  readonly cancel: Effect.Effect<void>;
  readonly steer: (text: string) => Effect.Effect<SteerResult, InvalidOptionsError>;
}

/**
 * The running turns of all sessions. Provide your own layer to `Sessions.layer` to hold turns back or to refuse them.
 *
 * @example
 * ```ts
 * import { Console, Effect, Layer } from "effect";
 * import { RateLimitedError, Sessions, Turns } from "turnwise/effect";
 * import { MemorySessions, ScriptedBackend } from "turnwise/testing";
 *
 * const Closed = Layer.mock(Turns, { admit: () => new RateLimitedError({ message: "Back on Monday." }) });
 *
 * const program = Effect.gen(function* () {
 *   const session = yield* (yield* Sessions).create({ profile: "none" });
 *   yield* Console.log((yield* Effect.flip(session.run("Hello"))).message); // => Back on Monday.
 * });
 *
 * const layer = Layer.provide(MemorySessions.layer, [Closed, ScriptedBackend.layer([])]);
 * await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(layer)));
 * ```
 */
export class Turns extends Context.Service<
  Turns,
  {
    /**
     * Lets a turn begin. A session calls this once `turn_start` is stored and before its backend hears anything, and closes
     * the scope when the backend is done. A failure ends the turn `errored`, with that error.
     */
    readonly admit: (turn: RunningTurn) => Effect.Effect<void, TurnwiseError, Scope.Scope>;
    /** The admitted turns, oldest first. */
    readonly running: Effect.Effect<ReadonlyArray<RunningTurn>>;
  }
>()("turnwise/Turns") {
  static readonly layer: Layer.Layer<Turns> = Layer.sync(Turns, () => make());
}

/** The default `Turns`, which admits every turn at once. */
export const make = (): Turns["Service"] => {
  const running = new Set<RunningTurn>();
  return {
    admit: (turn) =>
      Effect.asVoid(
        Effect.acquireRelease(
          Effect.sync(() => running.add(turn)),
          () => Effect.sync(() => running.delete(turn)),
        ),
      ),
    running: Effect.sync(() => [...running]),
  };
};
