// The same session in an Effect program. Swap the backend or the store by swapping a layer.
import { Console, Effect, Layer, Stream } from "effect";
import { MemoryStore, NativeBackend, NodeHost, Sessions } from "turnwise/effect";
import { ScriptedModel } from "turnwise/testing";

const clock = {
  name: "clock",
  description: "Tells the time",
  inputSchema: { type: "object" },
  run: () => Effect.succeed({ content: "12:00" }),
};

const program = Effect.gen(function* () {
  const sessions = yield* Sessions;
  const session = yield* sessions.create({ profile: "none", tools: [clock] });
  yield* Stream.runForEach(session.send("What time is it?"), (event) =>
    event.type === "approval_requested"
      ? session.answer(event.requestId, { decision: "allow" })
      : Console.log(event.type),
  );
});

const AppLayer = Sessions.layer.pipe(
  Layer.provide([NativeBackend.layer({ model: "scripted/model" }), MemoryStore.layer]),
  // Leave this line out, and name a real model above, to use a provider.
  Layer.provide(ScriptedModel.layer([{ tool: { name: "clock" } }, "It is noon."])),
  Layer.provide(NodeHost.layer),
);

await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(AppLayer)));
