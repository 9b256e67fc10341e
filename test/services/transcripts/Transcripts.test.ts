import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import { describe, expect, it } from "vitest";
import { Sessions, Transcripts } from "../../../src/effect.ts";
import { createMemoryTranscriptStore, resumeAgentSession } from "../../../src/index.ts";
import { MemorySessions, scriptedBackend } from "../../../src/testing.ts";
import { collect, endOf, ofType, textOf, typesOf } from "../../support/events.ts";
import { closing, gate, scriptedOptions, scriptedSession } from "../../support/sessions.ts";

const tick = { wait: () => new Promise(setImmediate) };
const chatty = [
  { text: "One " },
  tick,
  { text: "two " },
  tick,
  { tool: { name: "T" } },
  { text: "three" },
  tick,
  { text: "." },
];
const flat = (events) => events.map((event) => event.text ?? `<${event.type}>`).join("");

/** A memory store whose appends go through `intercept`. */
function intercepted(intercept) {
  const store = createMemoryTranscriptStore();
  return {
    ...store,
    append: async (lease, records, options) => (
      await intercept(records, options),
      store.append(lease, records, options)
    ),
  };
}
const has = (records, type) => records.some(({ data }) => data.type === type);

describe("events()", () => {
  it("replays the log with text merged", async () => {
    const session = await scriptedSession([chatty], { profile: "full" });
    const live = await collect(session.send("Go"));
    const stored = await collect(session.events());
    expect(ofType(live, "text_delta")).toHaveLength(4);
    expect(ofType(stored, "text_delta").map((event) => event.text)).toEqual(["One two ", "three."]);
    const others = (events) => events.filter((event) => event.type !== "text_delta");
    expect(others(stored)).toStrictEqual(others(live));
  });

  it("yields exactly what follows any live cursor, before and after a resume", async () => {
    const options = scriptedOptions([chatty], { profile: "full" });
    const session = await scriptedSession([], options);
    const live = await collect(session.send("Go"));
    const check = async (from) => {
      for (const [index, { cursor }] of live.entries()) {
        expect(flat(await collect(from.events({ after: cursor })))).toBe(flat(live.slice(index + 1)));
      }
    };
    await check(session);
    await session.close();
    await check(await closing(resumeAgentSession(session.id, options)));
  });

  it("follows from any point of a running turn until the session closes", async () => {
    const session = await scriptedSession([chatty, "Second"], { profile: "full" });
    const followers = [];
    const live = await collect(session.send("Go"), ({ cursor }) =>
      followers.push(collect(session.events({ after: cursor, follow: true }))),
    );
    live.push(...(await collect(session.send("More"))));
    await session.close();
    for (const [index, events] of (await Promise.all(followers)).entries())
      expect(flat(events)).toBe(flat(live.slice(index + 1)));
  });

  it("shows text that is still streaming, and never cancels the turn", async () => {
    const hold = gate();
    const session = await scriptedSession([[{ text: "So far" }, hold.step]]);
    const events = await collect(session.send("Go"), async (event) => {
      if (event.type !== "text_delta") return;
      expect(textOf(await collect(session.events()))).toBe("So far");
      for await (const _ of session.events({ follow: true })) break;
      hold.open();
    });
    expect(endOf(events).status).toBe("completed");
  });

  it.for(["", "abc", "1.2", "-1", "999"])("refuses the cursor %j", async (after) => {
    const session = await scriptedSession([]);
    await expect(collect(session.events({ after }))).rejects.toMatchObject({ code: "AGENT_SESSION_INVALID_OPTIONS" });
  });
});

describe("saving", () => {
  it("makes a turn's start durable before the backend sees it, and its end before it is delivered", async () => {
    const order = [];
    const transcriptStore = intercepted(async (records, { sync }) => {
      await new Promise(setImmediate);
      for (const type of ["turn_start", "turn_end"]) if (sync && has(records, type)) order.push(`stored ${type}`);
    });
    const session = await scriptedSession(() => (order.push("backend"), "Hi"), { transcriptStore });
    await collect(session.send("Go"), (event) => event.type === "turn_end" && order.push("delivered"));
    expect(order).toEqual(["stored turn_start", "backend", "stored turn_end", "delivered"]);
  });

  it("writes each record once, however long the session", async () => {
    const written = [];
    const session = await scriptedSession(() => "Hi", {
      transcriptStore: intercepted((records) => written.push(...records)),
    });
    for (let turn = 0; turn < 20; turn++) await collect(session.send("Go"));
    expect(written.map(({ seq }) => seq)).toEqual(Array.from({ length: 61 }, (_, index) => index + 1));
  });

  it.for([
    ["turn_start", ["turn_start", "turn_end"]],
    ["tool_call", ["turn_start", "tool_call", "approval_requested", "approval_resolved", "tool_result", "turn_end"]],
    ["turn_end", ["turn_start", "text_delta", "turn_end"]],
  ])("reports a store that fails at %s, and loses nothing once it is back", async ([type, expected]) => {
    let broken = true;
    const transcriptStore = intercepted((records) =>
      broken && has(records, type) ? Promise.reject(new Error("Disk full")) : undefined,
    );
    const script = (prompt) => (type === "tool_call" && prompt === "1" ? [{ tool: { name: "T" } }] : "Hi");
    const options = scriptedOptions(script, { transcriptStore });
    const session = await scriptedSession([], options);

    const failed = await collect(session.send("1"));
    expect(typesOf(failed)).toEqual(expected);
    expect(endOf(failed)).toMatchObject({
      status: "errored",
      error: { code: "TRANSCRIPT_STORE_FAILED", message: expect.stringContaining("Disk full") },
    });

    broken = false;
    const next = await collect(session.send("2"));
    expect(endOf(next).status).toBe("completed");
    await session.close();
    expect(await collect((await closing(resumeAgentSession(session.id, options))).events())).toEqual([
      ...failed,
      ...next,
    ]);
  });
});

it("Transcripts lists, describes, reads and deletes sessions without opening them", () =>
  Effect.gen(function* () {
    const transcripts = yield* Transcripts;
    const session = yield* (yield* Sessions).create({ profile: "ask", workdir: "/work", sessionId: "s" });
    const live = yield* Stream.runCollect(session.send("Fix it"));
    expect(yield* transcripts.describe("s")).toMatchObject({
      backend: "scripted",
      workdir: "/work",
      title: "Fix it",
      turns: 1,
      costUsd: 2,
      lastTurn: { status: "completed" },
    });
    expect(yield* Stream.runCollect(transcripts.events("s", { after: live[0].cursor }))).toEqual(live.slice(1));
    expect((yield* Effect.flip(transcripts.delete("s"))).code).toBe("AGENT_SESSION_BUSY");
    expect(yield* transcripts.list).toEqual(["s"]);
    yield* session.close;
    yield* transcripts.delete("s");
    expect(yield* transcripts.list).toEqual([]);
  }).pipe(
    Effect.scoped,
    Effect.provide(Layer.provide(MemorySessions.layer, scriptedBackend([[{ usage: { costUsd: 2 } }]]))),
    Effect.runPromise,
  ));
