import { describe, expect, it } from "vitest";
import { nativeBackend } from "../../../src/index.ts";
import { endOf, ofType } from "../../support/events.ts";
import { openSession } from "../../support/models/sessions.ts";

const FINISH = {
  type: "finish",
  finishReason: { unified: "stop", raw: "stop" },
  usage: { inputTokens: { total: 1 }, outputTokens: { total: 1 } },
};

/** A session on a model instance that gives `count` parts, and takes no notice of an abort. */
async function streaming(partAt: (index: number) => object, count: number, maxReplyChars: number | false) {
  const seen = { requests: 0, cancelled: false };
  const doStream = async () => {
    let index = 0;
    seen.requests++;
    const stream = new ReadableStream({
      pull: (out) => (index < count ? out.enqueue(partAt(index++)) : (out.enqueue(FINISH), out.close())),
      cancel: () => void (seen.cancelled = true),
    });
    return { stream };
  };
  const model = { specificationVersion: "v4", provider: "own", modelId: "endless", doStream };
  const events = await (await openSession(nativeBackend({ model, maxReplyChars }))).send();
  return { events, ...seen };
}

describe("a reply with no end", () => {
  it.for<[string, (index: number) => object]>([
    ["text", () => ({ type: "text-delta", id: "a", delta: "word " })],
    ["empty deltas", () => ({ type: "reasoning-delta", id: "a", delta: "" })],
    ["text that is held as a call", (index) => ({ type: "text-delta", id: "a", delta: index ? "x" : "<tool_call>" })],
    ["a call's arguments", () => ({ type: "tool-input-delta", id: "a", delta: "word " })],
    ["calls", (index) => ({ type: "tool-call", toolCallId: `${index}`, toolName: "echo", input: "{}" })],
    ["empty blocks", (index) => ({ type: "text-start", id: `${index}` })],
  ])("of %s is given up at maxReplyChars, once, and is not free", async ([, partAt]) => {
    const { events, ...seen } = await streaming(partAt, Infinity, 1000);
    expect(endOf(events)).toMatchObject({ error: { detail: "reply_too_large" }, costSource: "unpriced" });
    expect([seen, ofType(events, "tool_call")]).toEqual([{ requests: 1, cancelled: true }, []]);
  });
});

it("takes a reply of any length when the limit is lifted", async () => {
  const { events } = await streaming(() => ({ type: "text-delta", id: "a", delta: "x".repeat(1e6) }), 9, false);
  expect([endOf(events).status, endOf(events).output.length]).toEqual(["completed", 9e6]);
});
