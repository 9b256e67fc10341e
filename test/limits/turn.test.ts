import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import { brokenRule } from "../../src/testing.ts";
import { collect, endOf, noticesOf, textOf } from "../support/events.ts";
import { backendOf, scriptedSession } from "../support/sessions.ts";

const delta = (text: string, type = "text_delta") => ({ type, round: 0, text });

describe("maxTurnChars", () => {
  it.for<[string, (index: number) => object]>([
    ["text", () => delta("word word ")],
    ["changes between text and thinking", (index) => delta("a", index % 2 ? "text_delta" : "thinking_delta")],
    ["calls", (index) => ({ type: "tool_call", callId: `${index}`, name: "T", kind: "other", input: {} })],
  ])("ends a flood of %s, keeps its cost, and starts afresh with each turn", async ([, eventAt]) => {
    const backend = backendOf((turn) =>
      Effect.sync(() => {
        for (let index = 0; index < (turn.prompt === "Flood" ? 2000 : 1); index++) turn.emit(eventAt(index));
        turn.emit({ type: "usage", round: 0, inputTokens: 1, outputTokens: 1, costUsd: 2, costSource: "reported" });
      }),
    );
    const session = await scriptedSession([], { backend, maxTurnChars: 5000 });
    const events = await collect(session.send("Flood"));
    expect(endOf(events)).toMatchObject({ error: { detail: "turn_too_large" }, costUsd: 2 });
    expect(brokenRule(events)).toBeUndefined();
    expect([events.length < 50, textOf(events).length < 5000]).toEqual([true, true]);
    expect(endOf(await collect(session.send("Again"))).status).toBe("completed");
  });

  it("bounds what comes between two turns, and says so", async () => {
    let idle;
    const backend = backendOf(
      () => Effect.void,
      (context) => (idle = context.idle),
    );
    const session = await scriptedSession([], { backend, maxTurnChars: 5000 });
    const floodThenTurn = async () => {
      for (let count = 0; count < 100; count++) idle.emit(delta("x".repeat(1000)));
      await collect(session.send("Go"));
    };
    await floodThenTurn();
    await floodThenTurn();
    const events = await collect(session.events());
    expect([textOf(events).length, noticesOf(events)]).toEqual([8000, ["output_dropped", "output_dropped"]]);
  });

  it("can be lifted", async () => {
    const session = await scriptedSession([[{ text: "x".repeat(65e6) }]], { maxTurnChars: false });
    expect(endOf(await collect(session.send("Go"))).status).toBe("completed");
  });
});
