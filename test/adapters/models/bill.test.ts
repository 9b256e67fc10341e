import { expect, test } from "vitest";
import { endOf, ofType } from "../../support/events.ts";
import { API_NAMES } from "../../support/models/providers.ts";
import { localSession, providerSession } from "../../support/models/sessions.ts";

const counts = { prompt_tokens: 100, completion_tokens: 1 };
const reasoning = { completion_tokens_details: { reasoning_tokens: 290 } };
const modelInfo = { price: { input: 1e6, output: 1e6 } };

test.each([
  ["xAI's reasoning", { usage: { ...counts, ...reasoning, total_tokens: 391 } }, { outputTokens: 291, costUsd: 391 }],
  ["the same with no total", { usage: { ...counts, ...reasoning } }, { outputTokens: 291 }],
  [
    "reasoning shorter than the answer",
    { usage: { ...counts, ...reasoning, completion_tokens: 500, total_tokens: 890 } },
    { outputTokens: 790 },
  ],
  [
    "OpenAI's reasoning",
    { usage: { ...counts, ...reasoning, completion_tokens: 291, total_tokens: 391 } },
    { outputTokens: 291 },
  ],
  ["Gemini's hidden thinking", { usage: { ...counts, total_tokens: 150 } }, { outputTokens: 50 }],
  ["Groq's place", { x_groq: { usage: counts } }, { inputTokens: 100, costSource: "computed" }],
  [
    "Moonshot's place",
    { choices: [{ delta: {}, usage: { ...counts, cached_tokens: 60 } }] },
    { inputTokens: 40, cacheRead: 60 },
  ],
  ["DeepSeek's cache", { usage: { ...counts, prompt_cache_hit_tokens: 60 } }, { inputTokens: 40, cacheRead: 60 }],
  [
    "xAI's charge",
    { usage: { ...counts, cost_in_usd_ticks: 37_756_000 } },
    { costUsd: 0.0037756, costSource: "reported" },
  ],
  [
    "a router's fee on the user's own key",
    { usage: { ...counts, cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 5 } } },
    { costUsd: 5.25 },
  ],
  [
    "a router's restated cost",
    { usage: { ...counts, cost: 5, is_byok: false, cost_details: { upstream_inference_cost: 5 } } },
    { costUsd: 5 },
  ],
  ["a cost in no known currency", { usage: { ...counts, cost: 7 } }, { costUsd: 101, costSource: "computed" }],
  ["a count of zeros", { usage: { prompt_tokens: 0, completion_tokens: 0 } }, { costSource: "unpriced" }],
])("%s is read as the provider bills it", async (_, lastChunk, expected) => {
  const { server, send } = await localSession({ modelInfo });
  server.script({ text: "Hi", lastChunk });
  expect(ofType(await send(), "usage")).toMatchObject([expected]);
});

test("OpenRouter's charge beats the list price, and keeps a budget for a model that has none", async () => {
  const { server, send, session } = await providerSession("chat", {}, { budget: { maxCostUsd: 1 } });
  server.script({ text: "Hi", lastChunk: { usage: { ...counts, cost: 0.6 } }, repeat: true });
  expect(endOf(await send())).toMatchObject({ costUsd: 0.6, costSource: "reported" });
  await session.configure({ model: "openrouter/acme/unlisted" });
  expect(endOf(await send()).costUsd).toBe(0.6);
  expect(endOf(await send()).error?.code).toBe("AGENT_SESSION_BUDGET_EXCEEDED");
});

test("usage beside an error in the stream is counted", async () => {
  const { server, send } = await localSession({ retry: { maxAttempts: 1 } });
  server.script({
    text: "Hi",
    lastChunk: { choices: undefined, error: { message: "Upstream died", code: 502 }, usage: counts },
  });
  expect(endOf(await send())).toMatchObject({ status: "errored", usage: { inputTokens: 100, outputTokens: 1 } });
});

test.each(API_NAMES)("usage that came through the %s API before the connection broke is counted", async (api) => {
  // Each response arrives whole, and then fails where it would have ended.
  const breaking: typeof fetch = async (url, init) => {
    const response = await fetch(url, init);
    const bytes = new Uint8Array(await response.arrayBuffer());
    const body = new ReadableStream({
      start: (stream) => stream.enqueue(bytes),
      pull: (stream) =>
        new Promise((resolve) => setImmediate(() => resolve(stream.error(new TypeError("terminated"))))),
    });
    return new Response(body, response);
  };
  const { send } = await providerSession(api, { fetch: breaking, retry: { maxAttempts: 1 } });
  expect(endOf(await send())).toMatchObject({ status: "errored", usage: { inputTokens: 1000, outputTokens: 50 } });
});

test.each(["chat", "responses"] as const)(
  "a %s reply that is cut inside a call is not taken to be free",
  async (api) => {
    const { server, send } = await providerSession(api);
    server.script({ tool: { name: "echo", input: { n: 1 } }, cut: "tool", repeat: true });
    expect(ofType(await send(), "usage")).toMatchObject(Array(3).fill({ costSource: "unpriced" }));
  },
);
