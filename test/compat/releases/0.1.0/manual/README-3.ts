import { Effect, Layer, Stream } from "effect";
import { AcpBackend, FileStore, NodeHost, Sessions } from "turnwise/effect";

const program = Effect.gen(function* () {
  const session = yield* (yield* Sessions).create({ profile: "read", workdir: process.cwd() });
  return yield* Stream.runCollect(session.send("Why does the test fail?"));
});

const AppLayer = Sessions.layer.pipe(
  Layer.provide([AcpBackend.layer({ agent: "codex" }), FileStore.layer(".sessions")]),
  Layer.provide(NodeHost.layer),
);
await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(AppLayer)));
