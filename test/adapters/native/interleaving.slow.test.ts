import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { ModelMessage } from "../../../src/domain/model/modelMessage.ts";
import { nativeBackend } from "../../../src/wiring/native.ts";
import { endOf, ofType } from "../../support/events.ts";
import { API_NAMES, MODELS, optionsFor } from "../../support/models/providers.ts";
import type { Reply } from "../../support/models/server.ts";
import { openSession, strictServer, tool } from "../../support/models/sessions.ts";

const maybe = <A>(value: fc.Arbitrary<A>) => fc.option(value, { nil: undefined, freq: 2 });
const text = fc.constantFrom("", " \n", "words", "half \ud83d");

const outcomes = {
  ok: () => ({ content: "fine" }),
  blank: () => ({ content: "", isError: true }),
  throws: () => Promise.reject(new Error("broken")),
  hangs: () => new Promise<never>(() => {}),
};
const act = tool("act", ({ outcome }: { outcome: keyof typeof outcomes }) => outcomes[outcome]());

const call = fc.record({
  name: fc.constantFrom("act", "act", "no such tool"),
  input: fc.record({ outcome: fc.constantFrom("ok", "ok", "blank", "throws", "hangs") }, { noNullPrototype: true }),
});
const fault = fc.constantFrom<Reply>(
  { cut: "thinking" },
  { cut: "text" },
  { cut: "tool" },
  { streamError: 500 },
  { status: 500 },
  { status: 400 },
  { status: 429, headers: { "retry-after": "0" } },
  { stopReason: "max_tokens" },
  { stopReason: "refusal" },
  { hang: true },
);
const reply = fc
  .tuple(
    fc.record({ thinking: maybe(fc.constant("hm")), text: maybe(text), tool: fc.array(call, { maxLength: 3 }) }),
    maybe(fault),
  )
  .map(([content, failure]): Reply => ({ ...content, ...failure }));

const turn = fc.record({
  replies: fc.array(reply, { minLength: 1, maxLength: 3 }),
  cancelAt: fc.nat(12),
  steerAt: fc.nat(12),
  resume: fc.boolean(),
});

const sealed = maybe(fc.record({ signature: fc.constant("another model's") }));
const callId = fc.constantFrom("a", "b", "", "x.y:0");
const message: fc.Arbitrary<ModelMessage> = fc.oneof(
  fc.record({
    role: fc.constant("user"),
    content: fc.array(fc.record({ type: fc.constant("text"), text }), { maxLength: 2 }),
  }),
  fc.record({ role: fc.constant("tool"), callId, name: fc.constant("act"), content: text, isError: fc.boolean() }),
  fc.record({
    role: fc.constant("assistant"),
    model: fc.constant("other/model"),
    content: fc.array(
      fc.oneof(
        fc.record({ type: fc.constantFrom("text", "thinking"), text, seal: sealed }),
        fc.record({
          type: fc.constant("tool_call"),
          callId,
          name: fc.constantFrom("act", "a b"),
          input: fc.constant({}),
          seal: sealed,
        }),
      ),
      { maxLength: 4 },
    ),
  }),
);

describe.each(API_NAMES)("the strict %s server accepts", (api) => {
  test("the history that any interleaving of cancels, faults, steering and tool results leaves", async () => {
    const server = await strictServer();
    const property = fc.asyncProperty(fc.array(turn, { minLength: 1, maxLength: 3 }), async (turns) => {
      const handle = await openSession(nativeBackend(optionsFor(api, server.url)), { tools: [act] });
      const cancel = () => handle.session.cancel();
      for (const { replies, cancelAt, steerAt, resume } of turns) {
        // Whatever would wait for ever is cancelled, once it has begun.
        server.script(...replies.map((step) => () => (step.hang && setImmediate(cancel), step)));
        let seen = 0;
        const events = await handle.send("Go", async (event) => {
          if (seen === steerAt) await handle.session.steer("Also this");
          if (seen++ === cancelAt || (event.type === "tool_call" && JSON.stringify(event.input).includes("hangs")))
            cancel();
        });
        expect(ofType(events, "tool_result")).toHaveLength(ofType(events, "tool_call").length);
        expect(endOf(events).error?.detail).not.toBe("defect");
        if (resume) await handle.resume();
      }
      server.script({ text: "Still here", repeat: true });
      expect(endOf(await handle.send()).output).toBe("Still here");
      expect(server.refusals()).toEqual([]);
      await handle.session.close();
    });
    await fc.assert(property, { seed: MODELS[api].length, numRuns: 40, endOnFailure: true });
  });

  test("a request made from any list of messages at all", async () => {
    const server = await strictServer();
    let messages: ReadonlyArray<ModelMessage> = [];
    const { send } = await openSession(
      nativeBackend({ ...optionsFor(api, server.url), loopHandlers: { beforeRequest: () => ({ messages }) } }),
    );
    const property = fc.asyncProperty(fc.array(message, { maxLength: 8 }), async (stored) => {
      messages = stored;
      expect(endOf(await send()).error).toBeUndefined();
    });
    await fc.assert(property, { seed: 7, numRuns: 100 });
  });
});
