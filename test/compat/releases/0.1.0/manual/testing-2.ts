import { Effect, Layer, Stream } from "effect";
import { TestClock } from "effect/testing";
import { Sessions } from "turnwise/effect";
import { MemorySessions, ScriptedBackend } from "turnwise/testing";

const expires = Effect.gen(function* () {
  const session = yield* (yield* Sessions).create({ profile: "ask", workdir: "/project" });
  return yield* session.send("Go").pipe(
    Stream.tap((event) => (event.type === "approval_requested" ? TestClock.adjust("10 minutes") : Effect.void)),
    Stream.runCollect,
  );
});

const layer = Layer.provide(MemorySessions.layer, ScriptedBackend.layer([[{ tool: { name: "Edit" } }]]));
await Effect.runPromise(expires.pipe(Effect.scoped, Effect.provide([layer, TestClock.layer()])));
