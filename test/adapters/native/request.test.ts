import { inspect } from "node:util";
import { expect, it } from "@effect/vitest";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
import * as Queue from "effect/Queue";
import * as Stream from "effect/Stream";
import * as TestClock from "effect/testing/TestClock";
import * as Tracer from "effect/Tracer";
import type { SessionEvent } from "../../../src/domain/session/events.ts";
import { MemoryStore, NodeHost, Sessions } from "../../../src/effect.ts";
import { Model } from "../../../src/ports/Model.ts";
import { NativeBackend } from "../../../src/wiring/native.ts";
import { ScriptedModel } from "../../../src/wiring/scriptedModel.ts";
import { endOf, ofType } from "../../support/events.ts";
import { tool } from "../../support/models/sessions.ts";

/** Starts a turn through layers. `until` reads its events up to the next one of a type. */
const start = Effect.fnUntraced(function* (model: Layer.Layer<Model>) {
  const backend = NativeBackend.layer({ model: "acme/one" }).pipe(Layer.provide(model));
  const app = yield* Layer.build(
    Sessions.layer.pipe(Layer.provide([backend, MemoryStore.layer]), Layer.provide(NodeHost.layer)),
  );
  const sessions = yield* Effect.provideContext(Sessions, app);
  const session = yield* sessions.create({ profile: "none", tools: [tool("echo")] });
  const queue = yield* Queue.unbounded<SessionEvent>();
  const fiber = yield* session.send("PROMPT").pipe(
    Stream.tap((event) => Queue.offer(queue, event)),
    Stream.runCollect,
    Effect.forkChild,
  );
  const until = (type: SessionEvent["type"]) =>
    Effect.repeat(Queue.take(queue), { until: (event) => event.type === type });
  return { session, until, events: Fiber.join(fiber) };
});

const limited = (retryAfterMs: number) => ({ error: { reason: "rate_limited" as const, retryAfterMs } });

it.effect("a rate limit is waited out for just as long as the provider asks", () =>
  Effect.gen(function* () {
    const turn = yield* start(
      ScriptedModel.layer([limited(60_000), () => Effect.map(Clock.currentTimeMillis, String)]),
    );
    yield* turn.until("notice");
    yield* TestClock.adjust(60_000);
    expect(endOf(yield* turn.events).output).toBe("60000");
  }),
);

it.effect("waits that add up to more than a minute end the turn", () =>
  Effect.gen(function* () {
    const turn = yield* start(ScriptedModel.layer([limited(40_000), limited(30_000)]));
    yield* turn.until("notice");
    yield* TestClock.adjust(40_000);
    expect(endOf(yield* turn.events).error).toMatchObject({ code: "AGENT_SESSION_RATE_LIMITED", retryAfterMs: 30_000 });
  }),
);

it.effect("a cancel ends the wait", () =>
  Effect.gen(function* () {
    const turn = yield* start(ScriptedModel.layer([limited(30_000)]));
    yield* turn.until("notice");
    yield* turn.session.cancel;
    expect(endOf(yield* turn.events).status).toBe("cancelled");
  }),
);

it.effect("a stream that stalls is retried, with its tokens counted and its text forgotten", () =>
  Effect.gen(function* () {
    const usage = { inputTokens: 7, outputTokens: 1 };
    const model = ScriptedModel.layer([
      { text: "lost", usage, hang: true },
      { text: "Whole", usage },
    ]);
    const turn = yield* start(model);
    yield* turn.until("text_delta");
    yield* TestClock.adjust(300_000);
    expect(yield* turn.until("notice")).toMatchObject({ message: expect.stringContaining("sent nothing") });
    yield* TestClock.adjust(500);
    expect(endOf(yield* turn.events)).toMatchObject({ output: "Whole", usage: { inputTokens: 14 } });
    expect(JSON.stringify(model.requests[1]?.messages)).not.toContain("lost");
  }),
);

it.effect("a slow stream that keeps sending is never cut off, and one that reports no tokens is unpriced", () =>
  Effect.gen(function* () {
    const slow = Layer.succeed(Model, {
      open: () =>
        Effect.succeed({
          contextWindow: undefined,
          price: { input: 1, output: 1 },
          image: false,
          generate: (_, listener) =>
            Effect.as(
              Effect.forEach(["a", "b", "c"], (text) =>
                Effect.andThen(
                  Effect.sync(() => listener.text(text)),
                  Effect.sleep(200_000),
                ),
              ),
              { content: [], stopReason: "end_turn" as const },
            ),
        }),
    });
    const turn = yield* start(slow);
    yield* turn.until("text_delta");
    yield* TestClock.adjust(600_000);
    const events = yield* turn.events;
    expect(ofType(events, "notice")).toEqual([]);
    expect(endOf(events)).toMatchObject({ output: "abc", costSource: "unpriced" });
  }),
);

it.effect("each attempt is a span below the turn's, with GenAI attributes and none of the text", () => {
  const spans: Array<Tracer.NativeSpan> = [];
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1]! });
  return Effect.gen(function* () {
    const usage = { inputTokens: 5, cacheRead: 10, outputTokens: 2 };
    const turn = yield* start(
      ScriptedModel.layer([
        { text: "ANSWER", tool: { name: "echo", input: { say: "INPUT" } }, usage },
        { error: { reason: "rejected", message: "Cannot take PROMPT" } },
      ]),
    );
    yield* turn.events;
    const chats = spans.filter((span) => span.name === "chat one");
    const parent = spans.find((span) => span.name.startsWith("invoke_agent"));
    expect(chats.map((span) => Option.getOrThrow(span.parent))).toEqual([parent, parent]);
    expect(chats.map((span) => Object.fromEntries(span.attributes))).toMatchObject([
      { "gen_ai.provider.name": "acme", "gen_ai.usage.input_tokens": 15, "gen_ai.usage.output_tokens": 2 },
      { "gen_ai.operation.name": "chat", "error.type": "rejected" },
    ]);
    expect(chats.map(({ status }) => status._tag === "Ended" && status.exit._tag)).toEqual(["Success", "Failure"]);
    expect(spans.filter((span) => span.name === "execute_tool echo")).toHaveLength(1);
    expect(inspect(spans, { depth: 8 })).not.toMatch(/PROMPT|INPUT|ANSWER/);
  }).pipe(Effect.withTracer(tracer));
});

it.effect("an outage is waited out for about a minute, with a notice for each attempt", () =>
  Effect.gen(function* () {
    const times: Array<number> = [];
    const down = () =>
      Effect.map(Clock.currentTimeMillis, (now) => (times.push(now), { error: { reason: "unavailable" as const } }));
    const turn = yield* start(ScriptedModel.layer(Array(20).fill(down)));
    for (let notices = 0; notices < 7; notices++) {
      const notice = yield* turn.until("notice");
      yield* TestClock.adjust(Number(/in (\d+) ms/.exec(JSON.stringify(notice))![1]));
    }
    expect(endOf(yield* turn.events).error?.detail).toBe("model_unavailable");
    expect(times).toHaveLength(8);
    expect(times.at(-1)).toBeGreaterThan(47_000);
    expect(times.at(-1)).toBeLessThanOrEqual(60_000);
  }),
);

it.effect("a very short wait does not shorten the back-off", () =>
  Effect.gen(function* () {
    const turn = yield* start(ScriptedModel.layer([limited(20)]));
    expect(yield* turn.until("notice")).toMatchObject({ message: expect.stringMatching(/in [345]\d\d ms/) });
    yield* turn.session.cancel;
  }),
);
