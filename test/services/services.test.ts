import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as Stream from "effect/Stream";
import * as TestClock from "effect/testing/TestClock";
import * as Tracer from "effect/Tracer";
import { Approvals, RateLimitedError, type Session, Sessions, Tools, Transcripts, Turns } from "../../src/effect.ts";
import { MemorySessions, type Script, ScriptedBackend } from "../../src/testing.ts";
import { endOf, ofType } from "../support/events.ts";
import { tool } from "../support/models/sessions.ts";

const app = (script: Script, own: Layer.Layer<never> = Layer.empty) =>
  Effect.provide(Layer.provide(MemorySessions.layer, [ScriptedBackend.layer(script), own]));
const create = (options = {}) =>
  Sessions.use((sessions) => sessions.create({ profile: "ask", workdir: "/work", ...options }));
const run = (session: Session) => Stream.runCollect(session.send("Go"));
const start = (session: Session) => Effect.forkChild(run(session));
const editing = () => [{ tool: { name: "Edit" } }];
const nextRequests = (count: number) =>
  Approvals.use(({ requests }) => Stream.runCollect(Stream.take(requests, count)));

it.effect("a program lists and answers every session's approvals, each once", () =>
  Effect.gen(function* () {
    const approvals = yield* Approvals;
    const sessions = [yield* create(), yield* create()];
    const turns = yield* Effect.forEach(sessions, start);
    const [first, second] = yield* nextRequests(2);
    expect(yield* approvals.pending).toEqual([first, second]);
    expect([first.sessionId, second.sessionId]).toEqual(sessions.map(({ id }) => id));

    expect((yield* Effect.flip(approvals.answer(first.requestId, { text: "Yes" }))).code).toBe(
      "AGENT_SESSION_INVALID_ANSWER",
    );
    expect(yield* approvals.answer(first.requestId, { decision: "allow" })).toBe("accepted");
    expect(yield* sessions[0].answer(first.requestId, { decision: "deny" })).toBe("unknown");
    expect(yield* sessions[1].answer(second.requestId, { decision: "deny" })).toBe("accepted");
    expect(yield* approvals.answer(second.requestId, { decision: "allow" })).toBe("unknown");

    const events = (yield* Fiber.joinAll(turns)).flat();
    expect(ofType(events, "approval_resolved").map(({ decision }) => decision)).toEqual(["allow", "deny"]);
    expect(yield* approvals.pending).toEqual([]);
  }).pipe(app(editing)),
);

it.effect("a request that expires leaves Approvals", () =>
  Effect.gen(function* () {
    const turn = yield* start(yield* create());
    yield* nextRequests(1);
    yield* TestClock.adjust("10 minutes");
    yield* Fiber.join(turn);
    expect(yield* (yield* Approvals).pending).toEqual([]);
  }).pipe(app(editing)),
);

it.effect("a layer of one's own answers in the place of Approvals, and never overrules a rule", () =>
  Effect.gen(function* () {
    const sessions = [yield* create(), yield* create({ permissions: { deny: [{ kind: "other" }] } })];
    expect(ofType((yield* Effect.forEach(sessions, run)).flat(), "approval_resolved")).toMatchObject([
      { decision: "allow", decidedBy: "human" },
      { decision: "deny", decidedBy: "policy" },
    ]);
  }).pipe(app(editing, Layer.mock(Approvals, { ask: () => Effect.succeed({ decision: "allow" }) }))),
);

it.effect.each([Effect.die("A bug"), Effect.succeed({ text: "Yes" })])(
  "an Approvals that gives no usable reply allows nothing",
  (reply) =>
    Effect.gen(function* () {
      const session = yield* create();
      const events = yield* session.send("Go").pipe(
        Stream.tap((event) => (event.type === "approval_requested" ? TestClock.adjust("10 minutes") : Effect.void)),
        Stream.runCollect,
      );
      expect(ofType(events, "approval_resolved")).toMatchObject([{ decision: "deny", decidedBy: "timeout" }]);
    }).pipe(app(editing, Layer.mock(Approvals, { ask: () => reply })), Effect.provide(Logger.layer([]))),
);

it.effect("Turns lists what runs, to be steered and cancelled", () =>
  Effect.gen(function* () {
    const [turns, session] = [yield* Turns, yield* create()];
    const fiber = yield* start(session);
    yield* nextRequests(1);
    const [turn] = yield* turns.running;
    expect([turn.sessionId, yield* turn.steer("Also")]).toEqual([session.id, "queued"]);
    yield* turn.cancel;
    expect(endOf(yield* Fiber.join(fiber))).toMatchObject({ turnId: turn.turnId, status: "cancelled" });
    expect(yield* turns.running).toEqual([]);
  }).pipe(app(editing)),
);

it.effect("a Turns that refuses a turn ends it with that error, before the backend hears of it", () =>
  Effect.gen(function* () {
    expect(endOf(yield* run(yield* create()))).toMatchObject({
      output: "",
      error: { code: "AGENT_SESSION_RATE_LIMITED" },
    });
  }).pipe(
    app(["Hello"], Layer.mock(Turns, { admit: () => Effect.fail(new RateLimitedError({ message: "Too many" })) })),
  ),
);

it.effect("a Tools of one's own stands in for the tools, behind their gate", () =>
  Effect.gen(function* () {
    const sessions = [
      yield* create({ tools: [tool("Edit")] }),
      yield* create({ tools: [tool("Edit")], beforeToolCall: () => false }),
    ];
    const results = ofType((yield* Effect.forEach(sessions, run)).flat(), "tool_result");
    expect(results).toMatchObject([{ preview: "Stand-in" }, { isError: true }]);
  }).pipe(
    app(
      editing,
      Layer.succeed(Tools, {
        compile: () => Effect.succeed(() => undefined),
        run: () => Effect.succeed({ content: "Stand-in" }),
      }),
    ),
  ),
);

it.effect("Tools runs a tool, and fails with its own code where the tool throws", () =>
  Effect.gen(function* () {
    const [tools, context] = [yield* Tools, { sessionId: "s", turnId: "t", callId: undefined }];
    expect(yield* tools.run(tool("echo"), 1, context)).toEqual({ content: "1" });
    const failing = tool("echo", () => Promise.reject(new Error("No")));
    expect(yield* Effect.flip(tools.run(failing, 1, context))).toMatchObject({
      code: "TOOL_FAILED",
      message: "echo failed: No",
    });
  }).pipe(app([])),
);

it.effect("a name outlasts later prompts and a resume, and a blank one or a closed session is refused", () =>
  Effect.gen(function* () {
    const session = yield* create();
    yield* session.rename(" Release notes ");
    yield* run(session);
    expect((yield* Effect.flip(session.rename(" "))).code).toBe("AGENT_SESSION_INVALID_OPTIONS");
    yield* session.close;
    expect((yield* Effect.flip(session.rename("Late"))).code).toBe("AGENT_SESSION_CLOSED");
    const again = yield* (yield* Sessions).resume(session.id, { profile: "none" });
    expect([again.title, (yield* (yield* Transcripts).describe(session.id)).title]).toEqual([
      "Release notes",
      "Release notes",
    ]);
  }).pipe(app(["Hello"])),
);

it.effect("a turn's span is a child of its sender's", () => {
  const spans: Array<Tracer.NativeSpan> = [];
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1]! });
  return Effect.gen(function* () {
    yield* Effect.withSpan(run(yield* create()), "request");
    expect(spans.find(({ name }) => name.startsWith("invoke_agent"))?.parent).toMatchObject({
      value: { name: "request" },
    });
  }).pipe(app(["Hello"]), Effect.withTracer(tracer));
});

it.effect("a tracer that throws does not keep a turn from ending", () => {
  const broken = (options) =>
    Object.assign(new Tracer.NativeSpan(options), options.name === "session" ? {} : { end: () => JSON.parse("{") });
  return Effect.gen(function* () {
    expect(endOf(yield* run(yield* create())).status).toBe("completed");
  }).pipe(app(["Hello"]), Effect.withTracer(Tracer.make({ span: broken })), Effect.provide(Logger.layer([])));
});
