import { Effect, Layer, Stream } from "effect";
import { AcpBackend, FileStore, NodeHost, Sessions } from "turnwise/effect";

const program = Effect.gen(function* () {
  const sessions = yield* Sessions;
  const session = yield* sessions.create({ profile: "read", workdir: "/srv/project" });
  return yield* Stream.runCollect(session.send("Explain the build"));
}).pipe(Effect.catchTag("AGENT_SESSION_AUTH_REQUIRED", () => Effect.succeed([])));

const AppLayer = Sessions.layer.pipe(
  Layer.provide([AcpBackend.layer({ agent: "claude" }), FileStore.layer("/srv/sessions")]),
  Layer.provide(NodeHost.layer),
);

await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(AppLayer)));
