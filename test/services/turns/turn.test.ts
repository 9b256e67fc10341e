import { describe, expect, it } from "vitest";
import { AgentSessionError, RateLimitedError, TurnwiseError } from "../../../src/index.ts";
import { scriptedBackend } from "../../../src/testing.ts";
import { collect, endOf, ofType, textOf, typesOf } from "../../support/events.ts";
import { gate, scriptedSession } from "../../support/sessions.ts";

describe("a turn", () => {
  it("starts with turn_start, ends with turn_end, and stamps every event", async () => {
    const session = await scriptedSession([[{ thinking: "hm" }, { text: "Hello" }]], { metadata: { user: 7 } });
    const events = await collect(session.send("Hi"));
    expect(typesOf(events)).toEqual(["turn_start", "thinking_delta", "text_delta", "turn_end"]);
    expect(events[0]).toMatchObject({ prompt: "Hi" });
    expect(endOf(events)).toMatchObject({ status: "completed", stopReason: "end_turn", output: "Hello" });
    for (const event of events) {
      expect(event).toMatchObject({ sessionId: session.id, turnId: events[0].turnId, metadata: { user: 7 } });
      expect(new Date(event.at).toISOString()).toBe(event.at);
    }
    expect(new Set(events.map((event) => event.cursor)).size).toBe(4);
    expect(session.lastTurn).toEqual({ turnId: events[0].turnId, status: "completed" });
  });

  it("reports a failure as its turn_end, with the text and the spend so far", async () => {
    const fail = new RateLimitedError({ message: "Slow down.", retryAfterMs: 5000 });
    const usage = { inputTokens: 10, outputTokens: 2, costUsd: 0.5 };
    const session = await scriptedSession([[{ text: "Half" }, { usage }, { fail }], "Fine"]);
    expect(endOf(await collect(session.send("Go")))).toMatchObject({
      status: "errored",
      output: "Half",
      usage: { inputTokens: 10, outputTokens: 2 },
      costUsd: 0.5,
      error: { code: "AGENT_SESSION_RATE_LIMITED", message: "Slow down.", retryAfterMs: 5000 },
    });
    expect(endOf(await collect(session.send("Again"))).status).toBe("completed");
  });

  it("survives a backend that throws", async () => {
    const session = await scriptedSession(() => {
      throw new Error("Oops");
    });
    expect(endOf(await collect(session.send("Go"))).error).toMatchObject({
      code: "AGENT_SESSION_TURN_FAILED",
      message: expect.stringContaining("Oops"),
    });
  });

  it("leaves voided text out of its output", async () => {
    const emit = (round, text) => ({ emit: { type: "text_delta", round, text } });
    const reset = { emit: { type: "stream_reset", round: 1, attempt: 2 } };
    const session = await scriptedSession([[emit(0, "Kept. "), emit(1, "Void"), reset, emit(1, "Again.")]]);
    expect(endOf(await collect(session.send("Go"))).output).toBe("Kept. Again.");
  });

  it("gives each tool call exactly one result, whatever the backend reports", async () => {
    const call = (callId) => ({ emit: { type: "tool_call", callId, name: "T", kind: "other", input: {} } });
    const result = (callId) => ({ emit: { type: "tool_result", callId, isError: false, preview: "ok" } });
    const session = await scriptedSession([[call("a"), call("a"), result("a"), result("a"), result("x"), call("b")]]);
    const events = await collect(session.send("Go"));
    expect(ofType(events, "tool_call").map((event) => event.callId)).toEqual(["a", "b"]);
    expect(ofType(events, "tool_result")).toMatchObject([
      { callId: "a", isError: false },
      { callId: "b", isError: true, preview: "Not answered: the turn ended." },
    ]);
  });

  it("turns a malformed event into a notice", async () => {
    const session = await scriptedSession([[{ usage: { inputTokens: Number.NaN } }]]);
    const events = await collect(session.send("Go"));
    expect(ofType(events, "notice")).toMatchObject([{ code: "malformed_event" }]);
    expect(typesOf(await collect(session.events()))).toEqual(["turn_start", "notice", "turn_end"]);
  });

  it("refuses content that the backend cannot take, before the backend sees it", async () => {
    const prompts = [];
    const backend = scriptedBackend((prompt) => (prompts.push(prompt), "Seen"), { capabilities: { image: false } });
    const session = await scriptedSession([], { backend });
    const events = await collect(
      session.send("Look", { content: [{ type: "image", data: "AA==", mimeType: "image/png" }] }),
    );
    expect(endOf(events).error).toMatchObject({ code: "AGENT_SESSION_CAPABILITY_UNSUPPORTED", capability: "image" });
    expect(prompts).toEqual([]);
  });

  it("times out", async () => {
    const session = await scriptedSession([[{ text: "Thinking" }, { hang: true }]], { turnTimeoutMs: 10 });
    expect(endOf(await collect(session.send("Go")))).toMatchObject({ status: "timed_out", output: "Thinking" });
  });

  it("merges the deltas that a slow reader has not taken, and never its other events", async () => {
    const done = gate();
    const chunks = Array.from({ length: 1000 }, (_, index) => [{ text: `${index} ` }, { wait: async () => {} }]).flat();
    const session = await scriptedSession([[...chunks, { usage: {} }, { usage: {} }, { wait: done.open }]]);
    const events = await collect(session.send("Go"), () => done.opened);
    expect(ofType(events, "text_delta").length).toBeLessThanOrEqual(2);
    expect(ofType(events, "usage")).toHaveLength(2);
    expect(textOf(events)).toBe(chunks.map((step) => step.text ?? "").join(""));
  });
});

describe("the turn slot", () => {
  it("is claimed by send at once, and the turn starts on the first next", async () => {
    const prompts = [];
    const session = await scriptedSession((prompt) => (prompts.push(prompt), "Hi"));
    const turn = session.send("One");
    let thrown;
    try {
      session.send("Two");
    } catch (error) {
      thrown = error;
    }
    expect(thrown).toMatchObject({ _tag: "AGENT_SESSION_BUSY", code: "AGENT_SESSION_BUSY" });
    expect(thrown).toBeInstanceOf(AgentSessionError);
    expect(thrown).toBeInstanceOf(TurnwiseError);
    expect(await collect(session.events())).toEqual([]);
    expect(prompts).toEqual([]);
    await collect(turn);
    expect(prompts).toEqual(["One"]);
    await expect(collect(turn)).rejects.toThrow("can be read once");
  });

  it("is free by the time turn_end is read, and leaving that loop leaves the next turn alone", async () => {
    const session = await scriptedSession(["One", "Two"]);
    let next;
    for await (const event of session.send("1")) {
      if (event.type !== "turn_end") continue;
      next = session.send("2");
      break;
    }
    expect(endOf(await collect(next))).toMatchObject({ status: "completed", output: "Two" });
  });

  it("is free as soon as a loop is left early", async () => {
    const session = await scriptedSession([[{ text: "A" }, { hang: true }], "B"]);
    for await (const event of session.send("1")) if (event.type === "text_delta") break;
    expect(session.lastTurn.status).toBe("cancelled");
    expect(endOf(await collect(session.send("2"))).output).toBe("B");
  });

  it("is freed by returning an iterator that never ran", async () => {
    const session = await scriptedSession(["Only"]);
    await session.send("1")[Symbol.asyncIterator]().return();
    expect(endOf(await collect(session.send("2"))).output).toBe("Only");
  });

  it("refuses blank text and unknown options without being claimed", async () => {
    const session = await scriptedSession(["Hi"]);
    expect(() => session.send(" \n")).toThrow("The text is empty");
    expect(() => session.send(42)).toThrow("Invalid text");
    expect(() => session.send("Hi", { ouput: {} })).toThrow("ouput: Unknown key");
    expect(endOf(await collect(session.send("Hi"))).status).toBe("completed");
  });
});

describe("cancelling", () => {
  it("before the first next never reaches the backend", async () => {
    const session = await scriptedSession(["Unspent"]);
    const turn = session.send("1");
    session.cancel();
    expect((await collect(turn)).map((event) => event.status ?? event.type)).toEqual(["turn_start", "cancelled"]);
    expect(endOf(await collect(session.send("2"))).output).toBe("Unspent");
  });

  it("from inside the backend's first step stops it there", async () => {
    const session = await scriptedSession([[{ wait: () => session.cancel() }, { text: "Too late" }]]);
    expect(endOf(await collect(session.send("Go")))).toMatchObject({ status: "cancelled", output: "" });
  });

  it("with no turn leaves the next one alone", async () => {
    const session = await scriptedSession(["Hi"]);
    session.cancel();
    expect(endOf(await collect(session.send("Go"))).status).toBe("completed");
  });

  it("works through a turn's signal, which has no hold on later turns", async () => {
    const session = await scriptedSession([[{ text: "A" }, { hang: true }], "B", [{ wait: () => late.abort() }]]);
    const [early, late] = [new AbortController(), new AbortController()];
    const first = await collect(
      session.send("1", { signal: early.signal }),
      (event) => event.type === "text_delta" && early.abort(),
    );
    expect(endOf(first).status).toBe("cancelled");
    await collect(session.send("2", { signal: late.signal }));
    expect(endOf(await collect(session.send("3"))).status).toBe("completed");
    expect(endOf(await collect(session.send("4", { signal: early.signal }))).status).toBe("cancelled");
  });

  it("is what close does to a running turn, whose reader still gets the end", async () => {
    const session = await scriptedSession([[{ text: "A" }, { hang: true }]]);
    const events = await collect(session.send("Go"), (event) => event.type === "text_delta" && session.close());
    expect(endOf(events).status).toBe("cancelled");
    expect(() => session.send("More")).toThrow(expect.objectContaining({ code: "AGENT_SESSION_CLOSED" }));
    await expect(session.configure({})).rejects.toMatchObject({ code: "AGENT_SESSION_CLOSED" });
  });
});

describe("steering a backend that cannot take text mid-prompt", () => {
  it("queues a follow-up prompt within the same turn", async () => {
    const hold = gate();
    const session = await scriptedSession((prompt) =>
      prompt === "Go" ? [{ text: "First. " }, hold.step] : `Then: ${prompt}`,
    );
    expect(await session.steer("Too early")).toBe("no_turn");
    const events = await collect(session.send("Go"), async (event) => {
      if (event.text !== "First. ") return;
      expect([await session.steer("also A"), await session.steer("also B")]).toEqual(["queued", "queued"]);
      hold.open();
    });
    expect(endOf(events).output).toBe("First. Then: also A\n\nalso B");
    expect(ofType(events, "steer").map((event) => event.text)).toEqual(["also A", "also B"]);
    expect(await session.steer("Too late")).toBe("no_turn");
  });
});

it("a script with a misspelt step fails its turn and names the step", async () => {
  const session = await scriptedSession([[{ txt: "Hello" }]]);
  expect(endOf(await collect(session.send("Go"))).error?.message).toContain('{"txt":"Hello"}');
});
