// The real model loop on the in-memory layers: no key, no disk and no process.
import { expect, it } from "@effect/vitest";
import { Effect, Layer } from "effect";
import { NativeBackend } from "turnwise/effect";
import { MemoryHost, MemorySessions, ScriptedModel, type ScriptedModelStep } from "turnwise/testing";
import { Tickets, triage } from "./triage.ts";

const withModel = (replies: ReadonlyArray<ScriptedModelStep>) => {
  const model = ScriptedModel.layer(replies, { price: { input: 3, output: 15 } });
  const layer = MemorySessions.layer.pipe(
    Layer.provide(NativeBackend.layer({ model: "scripted/model" })),
    Layer.provide([model, MemoryHost.layer]),
    Layer.merge(Tickets.layerMemory(new Map([["T-1", "Checkout is down."]]))),
  );
  return { outcome: Effect.provide(triage("T-1"), layer), sent: () => JSON.stringify(model.requests.at(-1)?.messages) };
};

const read = (id: string) => ({ tool: { name: "read_ticket", input: { id } } });

it.effect("returns a verdict, after the model has got both the id and its answer wrong", () =>
  Effect.gen(function* () {
    const { outcome, sent } = withModel([read("1"), read("T-1"), "Very.", '{"severity":"high","reason":"Outage"}']);
    expect(yield* outcome).toMatchObject({ status: "triaged", severity: "high", reason: "Outage" });
    expect(sent()).toContain("NoSuchTicket");
    expect(sent()).toContain("Checkout is down.");
  }),
);

it.effect("postpones a ticket when the provider asks for a long wait", () =>
  Effect.gen(function* () {
    const { outcome } = withModel([{ error: { reason: "rate_limited", retryAfterMs: 3_600_000 } }]);
    expect(yield* outcome).toEqual({ status: "postponed", retryAfterMs: 3_600_000 });
  }),
);
