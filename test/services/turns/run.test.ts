import { it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import * as TestClock from "effect/testing/TestClock";
import { describe, expect } from "vitest";
import { z } from "zod";
import { ModelParseError, PathDeniedError, RateLimitedError, Sessions } from "../../../src/effect.ts";
import { brokenRule, MemorySessions, scriptedBackend, scriptedModelBackend } from "../../../src/testing.ts";
import { collect, endOf, noticesOf } from "../../support/events.ts";
import { backendOf, scriptedSession } from "../../support/sessions.ts";

const Verdict = Schema.Struct({ severity: Schema.Literals(["low", "high"]) });
const HIGH = '{"severity":"high"}';

const on = (backend, body, options = {}) =>
  Effect.gen(function* () {
    yield* body(yield* (yield* Sessions).create({ profile: "none", ...options }));
  }).pipe(
    Effect.provide(Layer.provide(MemorySessions.layer, Layer.isLayer(backend) ? backend : scriptedBackend(backend))),
  );

describe("turn_end.answer", () => {
  it.effect.each([
    ["all of the text, with no call", [{ text: "It " }, { text: "works." }], "It works."],
    ["what follows the last call", [{ text: "Looking." }, { tool: { name: "A" } }, { text: "Found." }], "Found."],
    ["empty if nothing does", [{ text: "Looking." }, { tool: { name: "A" } }], ""],
    [
      "without voided text",
      [{ text: "Hal" }, { emit: { type: "stream_reset", round: 0, attempt: 1 } }, { text: "Whole" }],
      "Whole",
    ],
  ])("is %s, live and in the log", ([, steps, answer]) =>
    on([steps], function* (session) {
      expect((yield* session.run("Go")).answer).toBe(answer);
      expect(endOf(yield* Stream.runCollect(session.events())).answer).toBe(answer);
    }),
  );
});

describe("run", () => {
  it.effect("gives the value that the schema made, and the turn's cost", () =>
    on([[{ text: '{"on":"2031-01-02T00:00:00.000Z"}' }, { usage: { costUsd: 0.25 } }]], function* (session) {
      const result = yield* session.run("When?", { output: Schema.Struct({ on: Schema.Date }) });
      expect(result).toMatchObject({ status: "completed", costUsd: 0.25, value: { on: new Date("2031-01-02") } });
    }),
  );

  it.effect("fails with the turn's own error, which catchTag takes, and leaves the session usable", () =>
    on([[{ fail: new RateLimitedError({ message: "Slow down.", retryAfterMs: 900 }) }], "Fine."], function* (session) {
      const caught = Effect.catchTag(session.run("Go"), "AGENT_SESSION_RATE_LIMITED", Effect.succeed);
      expect(yield* caught).toMatchObject({ retryAfterMs: 900 });
      expect((yield* session.run("Again")).answer).toBe("Fine.");
    }),
  );

  it.effect("wraps an error that its type does not list", () =>
    on([[{ fail: new PathDeniedError({ message: "Not there." }) }]], function* (session) {
      expect(yield* Effect.flip(session.run("Go"))).toMatchObject({
        _tag: "AGENT_SESSION_TURN_FAILED",
        detail: "PATH_DENIED",
        cause: { _tag: "PATH_DENIED" },
      });
    }),
  );

  it.effect("masks a key in the error, which keeps its class and fields", () => {
    const key = "sk-secret-0123456789abcdef";
    const failing = () => new RateLimitedError({ message: `Too much for ${key}.`, retryAfterMs: 5 });
    return on(
      backendOf(failing, (context) => context.addSecret(key)),
      function* (session) {
        const error = yield* Effect.flip(session.run("Go"));
        expect(error).toBeInstanceOf(RateLimitedError);
        expect(error.retryAfterMs).toBe(5);
        expect(`${error.message} ${error.stack} ${JSON.stringify(error)}`).not.toContain(key);
      },
    );
  });

  it.effect("tells a cancel from a timeout", () =>
    on(
      () => [{ hang: true }],
      function* (session) {
        const start = Effect.forkChild(Effect.flip(session.run("Go")), { startImmediately: true });
        const cancelled = yield* start;
        yield* session.cancel;
        expect((yield* Fiber.join(cancelled))._tag).toBe("AGENT_SESSION_TURN_CANCELLED");
        const late = yield* start;
        yield* TestClock.adjust("1 minute");
        expect((yield* Fiber.join(late))._tag).toBe("AGENT_SESSION_TURN_TIMED_OUT");
      },
      { turnTimeoutMs: 60_000 },
    ),
  );

  it.effect("cancels the turn when it is interrupted", () =>
    on([[{ hang: true }]], function* (session) {
      yield* Fiber.interrupt(yield* Effect.forkChild(session.run("Go"), { startImmediately: true }));
      expect(session.lastTurn.status).toBe("cancelled");
    }),
  );

  it("is a Promise in the facade, which rejects and never throws", async () => {
    const session = await scriptedSession([HIGH, [{ hang: true }]]);
    expect((await session.run("Go", { output: z.object({ severity: z.string() }) })).value).toEqual({
      severity: "high",
    });
    const controller = new AbortController();
    const running = session.run("Wait", { signal: controller.signal });
    await expect(session.run("More")).rejects.toMatchObject({ code: "AGENT_SESSION_BUSY" });
    controller.abort();
    await expect(running).rejects.toMatchObject({ code: "AGENT_SESSION_TURN_CANCELLED" });
    await expect(session.run("Go", { repairs: -1 })).rejects.toThrow(/repairs/);
  });
});

describe("an answer that does not fit", () => {
  it("is sent back with what is wrong, within the turn, and both requests are paid for", async () => {
    const backend = scriptedModelBackend(['{"severity":"urgent"}', HIGH]);
    const session = await scriptedSession([], { backend, profile: "none" });
    const result = await session.run("Triage it", { output: Verdict });
    expect(result).toMatchObject({ answer: HIGH, value: { severity: "high" }, usage: session.spent.usage });
    expect(JSON.stringify(backend.requests[1].messages.at(-1))).toMatch(/severity: Expected.*JSON Schema/);
    const events = await collect(session.events());
    expect(brokenRule(events)).toBeUndefined();
    expect(noticesOf(events)).toContain("output_repair");
    expect(events.filter(({ type }) => type === "usage")).toHaveLength(2);
  });

  it.effect.each([
    ["run", undefined, 2],
    ["run", 0, 1],
    ["send", undefined, 1],
    ["send", 2, 3],
  ])("is asked for by %s with repairs %s in %i prompts, and then fails", ([how, repairs, count]) => {
    const prompts = [];
    return on(
      (prompt) => `Try ${prompts.push(prompt)}`,
      function* (session) {
        const started = session[how]("Go", { output: Verdict, repairs });
        if (how === "send") expect(endOf(yield* Stream.runCollect(started)).error.code).toBe("model_parse_error");
        else
          expect(yield* Effect.flip(started)).toSatisfy(
            (error) => error instanceof ModelParseError && error.text === `Try ${count}`,
          );
        expect(prompts).toHaveLength(count);
      },
    );
  });

  it.effect("is sent back if it is empty, whatever was said before the last call", () =>
    on(
      [[{ text: `I will say ${HIGH} if this works.` }, { tool: { name: "Edit" } }], '{"severity":"low"}'],
      function* (session) {
        expect((yield* session.run("Go", { output: Verdict })).value).toEqual({ severity: "low" });
      },
    ),
  );

  it.effect("is not sent back once the budget is spent", () =>
    on(
      [[{ text: "Hm." }, { usage: { costUsd: 2 } }], HIGH],
      function* (session) {
        expect((yield* Effect.flip(session.run("Go", { output: Verdict })))._tag).toBe("AGENT_SESSION_BUDGET_EXCEEDED");
        expect(endOf(yield* Stream.runCollect(session.events())).answer).toBe("Hm.");
      },
      { budget: { maxCostUsd: 1 } },
    ),
  );
});

describe("an Effect Schema as output", () => {
  it.effect.each([
    ["a declared type", Schema.declare((value) => value?.ok === true), '{"ok":true}', { ok: true }],
    ["unknown", Schema.Struct({ any: Schema.Unknown }), '{"any":[1,{"a":null}]}', { any: [1, { a: null }] }],
    [
      "a null that is meant",
      Schema.Struct({ to: Schema.optional(Schema.NullOr(Schema.String)) }),
      '{"to":null}',
      { to: null },
    ],
    ["a null for what is optional", Schema.Struct({ to: Schema.optional(Schema.String) }), '{"to":null}', {}],
  ])("takes %s", ([, output, text, value]) =>
    on([text], function* (session) {
      expect((yield* session.run("Go", { output })).value).toEqual(value);
    }),
  );
});
