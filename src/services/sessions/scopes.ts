import * as Effect from "effect/Effect";
import * as Scope from "effect/Scope";

/** Gives an opening a scope of its own, which is closed at once if the opening fails. */
export const inOwnScope = <A, E, R>(open: (scope: Scope.Closeable) => Effect.Effect<A, E, R>) =>
  Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
    Scope.provide(open(scope), scope).pipe(
      Effect.onExit((exit) => (exit._tag === "Failure" ? Scope.close(scope, exit) : Effect.void)),
    ),
  );
