import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Latch from "effect/Latch";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import * as TestClock from "effect/testing/TestClock";
import * as MemoryStore from "../../src/adapters/stores/MemoryStore.ts";
import { textOf } from "../../src/domain/model/modelMessage.ts";
import { LeaseLostError, type Session, type SessionEvent, Sessions, TranscriptStore } from "../../src/effect.ts";
import { createAgentSession, createMemoryTranscriptStore, resumeAgentSession } from "../../src/index.ts";
import { MemoryHost, ScriptedBackend, scriptedModelBackend } from "../../src/testing.ts";
import { collect, endOf, ofType } from "../support/events.ts";
import { localSession, openSession, PIXEL, tool } from "../support/models/sessions.ts";
import { backendOf, closing, deciding, gate, scriptedOptions, scriptedSession } from "../support/sessions.ts";

type Store = TranscriptStore["Service"];

const sessionsOn = (store: Store, backend) =>
  Layer.build(
    Layer.fresh(Layer.provide(Sessions.layer, [backend, Layer.succeed(TranscriptStore, store), MemoryHost.layer])),
  ).pipe(Effect.flatMap((context) => Effect.provide(Sessions, context)));
const OPTIONS = { sessionId: "s", profile: "ask", workdir: "/work" } as const;
const play = (session: Session, onEvent: (event: SessionEvent) => Effect.Effect<unknown, unknown> | false) =>
  Stream.runCollect(Stream.tap(session.send("Go"), (event) => onEvent(event) || Effect.void));

describe("write, then act", () => {
  it.effect("a person's allow is synced before its tool starts", () =>
    Effect.gen(function* () {
      const inner = MemoryStore.make();
      let synced = "";
      const append: Store["append"] = (lease, records, options) =>
        Effect.gen(function* () {
          yield* Effect.yieldNow;
          yield* inner.append(lease, records, options);
          if (options.sync) synced = JSON.stringify(yield* Effect.orDie(inner.read("s")));
        });
      const backend = ScriptedBackend.layer([
        [{ tool: { name: "Edit", run: () => String(synced.includes('"decision":"allow"')) } }],
      ]);
      const session = yield* (yield* sessionsOn({ ...inner, append }, backend)).create(OPTIONS);
      const events = yield* play(
        session,
        (event) => event.type === "approval_requested" && session.answer(event.requestId, { decision: "allow" }),
      );
      expect(ofType(events, "tool_result")).toMatchObject([{ preview: "true" }]);
    }),
  );

  it.effect.each([
    ["that it was waiting on", "always"],
    ["that needs no approval", "never"],
  ] as const)("a holder whose lease is gone does not run a tool %s", ([, approval]) =>
    Effect.gen(function* () {
      const inner = MemoryStore.make();
      let [lost, ran] = [false, false];
      const append: Store["append"] = (...args) =>
        Effect.suspend(() =>
          lost ? Effect.andThen(Effect.yieldNow, new LeaseLostError({ message: "Gone" })) : inner.append(...args),
        );
      const backend = ScriptedBackend.layer([
        [{ wait: () => void (lost = approval === "never") }, { tool: { name: "job" } }],
      ]);
      const job = Object.assign(
        tool("job", () => ((ran = true), { content: "" })),
        { approval },
      );
      const session = yield* (yield* sessionsOn({ ...inner, append }, backend)).create({ ...OPTIONS, tools: [job] });
      const events = yield* play(
        session,
        (event) =>
          event.type === "approval_requested" &&
          ((lost = true), session.answer(event.requestId, { decision: "allow" })),
      );
      expect([ran, endOf(events).error?.code]).toEqual([false, "TRANSCRIPT_LEASE_LOST"]);
    }).pipe(Effect.provide(Logger.layer([]))),
  );
});

describe("a store that does not answer", () => {
  const stalling = Effect.fnUntraced(function* () {
    const [inner, answering] = [MemoryStore.make(), Latch.makeUnsafe(true)];
    const stuck = Effect.uninterruptible(answering.await);
    const store: Store = {
      ...inner,
      append: (...args) => Effect.andThen(stuck, inner.append(...args)),
      lease: (id) => Effect.tap(inner.lease(id), () => Effect.addFinalizer(() => stuck)),
    };
    const backend = ScriptedBackend.layer([[{ text: "Hm" }, { hang: true }], "Two"]);
    const session = yield* (yield* sessionsOn(store, backend)).create(OPTIONS);
    const turn = yield* session.reserve("Go");
    yield* turn.start;
    yield* Stream.runHead(Stream.filter(session.events({ follow: true }), ({ type }) => type === "text_delta"));
    yield* answering.close;
    return { session, turn, answering, inner };
  });

  it.effect("holds up neither cancel nor close for ten seconds", () =>
    Effect.gen(function* () {
      const { session, turn } = yield* stalling();
      const closed = yield* Effect.forkChild(session.close, { startImmediately: true });
      yield* TestClock.adjust(9999);
      yield* Fiber.join(closed);
      expect((yield* turn.end).error).toMatchObject({ code: "TRANSCRIPT_STORE_FAILED", detail: "timeout" });
    }).pipe(Effect.provide(Logger.layer([]))),
  );

  it.effect("in the midst of a turn, and then does, leaves a log with each record once", () =>
    Effect.gen(function* () {
      const { session, turn, answering, inner } = yield* stalling();
      yield* session.steer("Also");
      yield* TestClock.adjust(8000);
      yield* turn.end;
      yield* Effect.andThen(answering.open, TestClock.adjust(1));
      expect(endOf(yield* play(session, () => false)).output).toBe("Two");
      const { records } = yield* inner.read("s");
      expect(records.map(({ seq }) => seq)).toEqual(records.map((_, index) => index + 1));
    }),
  );

  it.effect("and then keeps a turn_end that was reported as failed, is not written to again", () =>
    Effect.gen(function* () {
      const { session, turn, answering, inner } = yield* stalling();
      yield* turn.cancel;
      yield* TestClock.adjust(8000);
      yield* turn.end;
      yield* Effect.andThen(answering.open, TestClock.adjust(1));
      expect(endOf(yield* play(session, () => false)).error?.code).toBe("TRANSCRIPT_LEASE_LOST");
      expect((yield* inner.read("s")).records.at(-1)?.data).toMatchObject({ status: "cancelled" });
    }).pipe(Effect.provide(Logger.layer([]))),
  );
});

describe("masking", () => {
  it.each(["completed", "assistant", "tool_call", "tool_result", "turn_start", "computed", "thinking"])(
    "leaves structure alone when the key is %j",
    async (apiKey) => {
      const credentials = { kind: "memory", credentials: { local: { apiKey } } } as const;
      const { server, send, resume, session } = await localSession({
        credentials,
        modelInfo: { price: { input: 1, output: 1 } },
      });
      server.script(
        { thinking: "Hm", tool: { name: "echo", input: { type: apiKey } } },
        { text: `It is ${apiKey}` },
        { text: "Two" },
      );
      const events = await send();
      expect(endOf(events)).toMatchObject({ status: "completed", costSource: "computed", output: "It is [REDACTED]" });
      expect(ofType(events, "tool_call")).toMatchObject([{ input: { type: "[REDACTED]" } }]);
      await resume();
      expect([endOf(await send()).output, session.id]).toEqual(["Two", events[0].sessionId]);
      expect(server.turns()[2].body.messages[2].tool_calls[0].function.arguments).toBe('{"type":"[REDACTED]"}');
    },
  );
});

describe("a request that is too large for its event", () => {
  const asking = async (call: object) => {
    const backend = backendOf((turn) =>
      turn.authorize({ call: { name: "Write", kind: "edit", title: "Write", ...call } }),
    );
    const session = await scriptedSession([], { backend });
    let whole;
    const events = await collect(session.send("Go"), (event) => {
      if (event.type === "approval_requested") whole = session.request(event.requestId);
      deciding(session, "allow")(event);
    });
    const [shown] = ofType(events, "approval_requested");
    return { shown, whole, resolved: ofType(events, "approval_resolved")[0], later: session.request(shown.requestId) };
  };
  const long = `${"+a line\n".repeat(20_000)}+MY_TOKEN=abc123`;
  const masked = long.replace("abc123", "[REDACTED]");

  it.each([
    [{ diff: long }, { diff: masked }],
    [{ rawInput: { long } }, { input: { long: masked } }],
    [{ rawInput: Array(30_000).fill("abc") }, { input: Array(30_000).fill("abc") }],
  ])("says so, and is there whole and masked while it waits (%#)", async (call, expected) => {
    const { shown, whole, later } = await asking(call);
    expect([shown.truncated, whole.truncated, later]).toEqual([true, undefined, undefined]);
    expect(whole).toMatchObject({ requestId: shown.requestId, ...expected });
  });

  it("is not flagged if it fits", async () => {
    const { shown, whole } = await asking({ diff: "+a" });
    expect([shown.truncated, whole]).toEqual([undefined, shown]);
  });

  it.each([{ diff: "+".repeat(9 * 2 ** 20) }, { rawInput: JSON.parse(`${"[".repeat(300)}${"]".repeat(300)}`) }])(
    "is denied if nobody could be shown it (%#)",
    async (call) => {
      expect((await asking(call)).resolved).toMatchObject({ decision: "deny", decidedBy: "unshowable" });
    },
  );
});

describe("what a person sent is in the log", () => {
  it("each attachment's type and size", async () => {
    const { session } = await openSession(scriptedModelBackend(["Seen"]));
    const content = [
      { type: "image", mimeType: "image/png", data: PIXEL },
      { type: "resource", resource: { uri: "file:///a", text: "é" } },
    ] as const;
    expect(ofType(await collect(session.send("Look", { content })), "turn_start")[0].content).toEqual([
      { type: "image", mimeType: "image/png", size: Buffer.from(PIXEL, "base64").length },
      { type: "resource", size: 2 },
    ]);
  });

  it("an answer, and steering that a failure left undelivered", async () => {
    const session = await scriptedSession([
      [
        { question: "Which?" },
        { wait: () => session.steer("Use tabs") },
        { wait: () => Promise.reject(new Error("No")) },
      ],
    ]);
    const events = await collect(
      session.send("Go"),
      (event) => event.type === "question" && session.answer(event.requestId, { text: "That one" }),
    );
    expect(ofType(events, "question_resolved")).toMatchObject([{ answer: "That one" }]);
    expect(events.slice(-2)).toMatchObject([
      { type: "steer", text: "Use tabs", delivery: "undelivered" },
      { status: "errored" },
    ]);
  });
});

/** Resumes a copy of a session's stored log, as a new host would find it, with `edit` applied to its JSON. */
async function resumeCopy(options, id: string, edit = (json: string) => json) {
  const { header, records } = JSON.parse(edit(JSON.stringify(await options.transcriptStore.read(id))));
  const transcriptStore = createMemoryTranscriptStore();
  await transcriptStore.create(header);
  const lease = await transcriptStore.lease(id);
  await transcriptStore.append(lease, records, { sync: true });
  await lease.release();
  return collect((await closing(resumeAgentSession(id, { ...options, transcriptStore }))).events());
}

it("a crash inside an approved tool leaves its allow, an unknown outcome and the steering that waited", async () => {
  const [inside, done] = [gate(), gate()];
  const run = async () => (await session.steer("Use tabs"), await session.rename("Stored"), inside.open(), done.opened);
  const options = scriptedOptions([[{ tool: { name: "Edit", run } }], "Tabs"]);
  const session = await closing(createAgentSession(options));
  const turn = collect(session.send("Go"), deciding(session, "allow"));
  await inside.opened;
  expect((await resumeCopy(options, session.id)).slice(-4)).toMatchObject([
    { type: "approval_resolved", decision: "allow", decidedBy: "human" },
    { type: "tool_result", preview: expect.stringContaining("outcome is unknown") },
    { type: "steer", delivery: "undelivered" },
    { type: "turn_end", status: "interrupted" },
  ]);
  done.open();
  await turn;
});

it("values that a later release added to an enumeration are read as they are, and a wrong type is still damage", async () => {
  const options = scriptedOptions([[{ tool: { name: "Edit", kind: "edit" } }]]);
  const session = await closing(createAgentSession(options));
  await collect(session.send("Go"), deciding(session, "allow"));
  const events = await resumeCopy(options, session.id, (json) => json.replace(/"(human|edit|completed)"/g, '"later"'));
  expect(events.slice(1)).toMatchObject([
    { kind: "later" },
    { kind: "later" },
    { decidedBy: "later" },
    {},
    { status: "later" },
  ]);
  await expect(resumeCopy(options, session.id, (json) => json.replace('"human"', "7"))).rejects.toMatchObject({
    code: "TRANSCRIPT_CORRUPT",
  });
});

describe("JSON nested 6,000 deep", () => {
  const deep = `{"a":${"[".repeat(6000)}${"]".repeat(6000)}}`;

  it("as an answer ends its turn with a parse error", async () => {
    const session = await scriptedSession([deep, "Two"]);
    expect(endOf(await collect(session.send("Go", { output: Schema.Unknown }))).error?.code).toBe("model_parse_error");
    expect(endOf(await collect(session.send("Go"))).output).toBe("Two");
  });

  it("as a call's input is not run", async () => {
    const { server, send } = await localSession();
    server.script({ tool: { name: "echo", input: deep } }, { text: "Sorry" });
    const events = await send();
    expect([ofType(events, "tool_result")[0].isError, endOf(events).output]).toEqual([true, "Sorry"]);
  });
});

it.effect("a defect is logged without its secrets, and costs only its turn", () => {
  const logged: Array<unknown> = [];
  return Effect.gen(function* () {
    let turns = 0;
    const backend = backendOf(
      () => (turns++ === 0 ? Effect.die(new Error("A bug near hunter2-hunter2")) : Effect.void),
      (context) => context.addSecret("hunter2-hunter2"),
    );
    const session = yield* (yield* sessionsOn(MemoryStore.make(), backend)).create(OPTIONS);
    expect(endOf(yield* play(session, () => false)).error?.detail).toBe("defect");
    expect(endOf(yield* play(session, () => false)).status).toBe("completed");
    expect(logged).toEqual([[expect.stringContaining("A bug near [REDACTED]")]]);
  }).pipe(Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))])));
});

it.each(["quota", "rejected"] as const)(
  "after a hand-off and turns that fail as %s, the model has the digest once",
  async (reason) => {
    const { session, send, resume } = await openSession(scriptedModelBackend(["The first answer"]));
    await send();
    const next = scriptedModelBackend([{ error: { reason } }, { error: { reason } }, "Fine"]);
    await session.handOff(next);
    await send();
    await resume(next);
    await send();
    expect(endOf(await send()).output).toBe("Fine");
    expect(
      next.requests
        .at(-1)!
        .messages.map(textOf)
        .join()
        .match(/The first answer/g),
    ).toHaveLength(1);
  },
);

it.effect("a lease that is lost while a hook waits keeps the tool from running", () =>
  Effect.gen(function* () {
    const inner = MemoryStore.make();
    let [lost, ran] = [false, false];
    const append: Store["append"] = (...args) =>
      Effect.suspend(() => (lost ? new LeaseLostError({ message: "Gone" }) : inner.append(...args)));
    const sessions = yield* sessionsOn({ ...inner, append }, ScriptedBackend.layer([[{ tool: { name: "job" } }]]));
    const beforeToolCall = () => new Promise((resolve) => setImmediate(() => resolve((lost = true))));
    const tools = [tool("job", () => ((ran = true), { content: "" }))];
    const events = yield* play(yield* sessions.create({ ...OPTIONS, tools, beforeToolCall }), () => false);
    expect([ran, endOf(events).error?.code]).toEqual([false, "TRANSCRIPT_LEASE_LOST"]);
  }).pipe(Effect.provide(Logger.layer([]))),
);

it("steering that the budget stops is logged as undelivered", async () => {
  const script = [[{ wait: () => session.steer("Also") }, { usage: { inputTokens: 10, outputTokens: 10 } }]];
  const session = await scriptedSession(script, { budget: { maxTokens: 5 } });
  expect(ofType(await collect(session.send("Go")), "steer")).toMatchObject([{ delivery: "undelivered" }]);
});
