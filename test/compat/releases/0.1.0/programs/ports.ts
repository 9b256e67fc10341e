// A store, a backend and a model of the application's own.
import { Effect, Layer, Stream } from "effect";
import { createAgentSession, nativeBackend, resumeAgentSession, type StoreInput } from "turnwise";
import { NodeHost, Sessions, Transcripts } from "turnwise/effect";
import { storeContract } from "turnwise/testing";
import { greeter } from "../app/backend.ts";
import { agree, all, clock, isKnown, report, scratch, steady } from "../app/common.ts";
import { timeTeller } from "../app/model.ts";
import { promiseStore, storeLayer } from "../app/store.ts";

async function failedCases(make: () => StoreInput) {
  const failed: Array<string> = [];
  for (const { name, run } of storeContract(make)) await run().catch((error) => failed.push(`${name}: ${error}`));
  return failed;
}

const store = promiseStore();
const options = {
  backend: greeter,
  transcriptStore: store,
  profile: "ask",
  workdir: scratch(),
  tools: [clock],
} as const;
const first = await createAgentSession(options);
const greeting = await agree(first, "Greet");
await first.configure({ model: "polite" });
const { model } = first.backend;
await first.close();

await using second = await resumeAgentSession(first.id, options);
const [recalled, failed] = [await agree(second, "Again"), await agree(second, "Fail")];
const replayed = (await all(second.events())).filter(isKnown).map(({ type }) => type);

const inEffect = Effect.gen(function* () {
  const session = yield* (yield* Sessions).create({ profile: "none", tools: [clock] });
  const events = yield* Stream.runCollect(session.send("What time is it?"));
  const transcripts = yield* Transcripts;
  return { end: events.at(-1), listed: yield* Effect.forEach(yield* transcripts.list, transcripts.describe) };
});
const layer = Sessions.layer.pipe(
  Layer.provide([Layer.provide(nativeBackend({ model: "own/teller" }), timeTeller), storeLayer()]),
  Layer.provide(NodeHost.layer),
);

report({
  "a store of Promises passes the contract": await failedCases(promiseStore),
  "a store's layer passes the contract": await failedCases(() => storeLayer()),
  "a backend asks, is allowed, calls a tool and reports its spend": steady(greeting),
  "a backend is configured": model,
  "a backend gets back what it saved": steady(recalled.at(-1)),
  "a backend's error ends its turn": steady(failed.at(-1)),
  "a store replays what a backend did": { replayed, spent: second.spent },
  "a model is retried, calls a tool and is priced, on a store's layer": steady(
    await Effect.runPromise(inEffect.pipe(Effect.scoped, Effect.provide(layer))),
  ),
});
