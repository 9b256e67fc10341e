// With a key:  ANTHROPIC_API_KEY=… node examples/effect-app/main.ts anthropic/claude-sonnet-5-5
// With no model named, the replies are scripted.
import { Console, Effect, Layer } from "effect";
import { Credentials, MemoryStore, NativeBackend, NodeHost, Sessions } from "turnwise/effect";
import { ScriptedModel } from "turnwise/testing";
import { Tickets, triage } from "./triage.ts";

const [model] = process.argv.slice(2);

const Scripted = ScriptedModel.layer(
  [{ tool: { name: "read_ticket", input: { id: "T-1" } } }, '{"severity":"high","reason":"Nobody can pay."}'],
  { price: { input: 3, output: 15 } },
);

const Backend =
  model === undefined
    ? NativeBackend.layer({ model: "scripted/model" }).pipe(Layer.provide(Scripted))
    : NativeBackend.layer({ model }).pipe(Layer.provide(Credentials.layerEnv));

const AppLayer = Layer.merge(
  Sessions.layer.pipe(Layer.provide([Backend, MemoryStore.layer]), Layer.provide(NodeHost.layer)),
  Tickets.layerMemory(new Map([["T-1", "Checkout returns a 500 for every card."]])),
);

await Effect.runPromise(triage("T-1").pipe(Effect.flatMap(Console.log), Effect.provide(AppLayer)));
