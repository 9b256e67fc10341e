import { expect, test } from "vitest";
import { endOf, noticesOf, ofType, typesOf } from "../../support/events.ts";
import { API_NAMES } from "../../support/models/providers.ts";
import { localSession, providerSession } from "../../support/models/sessions.ts";

const tool = { name: "echo", input: {} };

test.each([
  ["chat", { finish: "error" }],
  ["chat", { finish: "other" }],
  ["chat", { finish: "insufficient_system_resource" }],
  ["gemini", { finish: "MALFORMED_RESPONSE" }],
  ["gemini", { finish: "MALFORMED_FUNCTION_CALL" }],
  ["gemini", { finish: "OTHER" }],
  ["responses", { finish: "max_messages" }],
  ["anthropic", { stopReason: "something_new" }],
] as const)("a %s reply that ends %j runs no call, and fails after three paid attempts", async (api, ending) => {
  const { server, send } = await providerSession(api);
  server.script({ tool, ...ending, repeat: true });
  const events = await send();
  expect(typesOf(events)).not.toContain("tool_call");
  expect(endOf(events)).toMatchObject({
    status: "errored",
    error: { detail: "bad_reply", message: expect.stringContaining(Object.values(ending)[0]!) },
    usage: { outputTokens: 150 },
  });
});

test.each([
  ["eos", undefined],
  ["end_turn", undefined],
  ["model_length", "AGENT_SESSION_MAX_TOKENS"],
  ["sensitive", "AGENT_SESSION_REFUSAL"],
])("a server's own finish reason %s gives the error %s", async (finish, code) => {
  const { server, send } = await localSession();
  server.script({ text: "Hi", finish });
  const end = endOf(await send());
  expect([end.output, end.error?.code]).toEqual(["Hi", code]);
});

test("a reply that runs into the end of the window is asked for again after a summary", async () => {
  const { server, send } = await providerSession("anthropic");
  server.script(
    { text: "One" },
    { text: "Half", stopReason: "model_context_window_exceeded" },
    { text: "SUMMARY" },
    { text: "Whole" },
  );
  await send();
  const events = await send();
  expect(typesOf(events)).toContain("compaction");
  expect(endOf(events)).toMatchObject({ status: "completed", output: "Whole" });
});

test.each(API_NAMES)("an empty answer to a prompt through the %s API is asked for again", async (api) => {
  const { server, send } = await providerSession(api);
  server.script({ thinking: "Hm" }, { text: "Whole" }, { repeat: true });
  expect(endOf(await send()).output).toBe("Whole");
  expect(endOf(await send()).error).toMatchObject({ detail: "bad_reply", message: expect.stringContaining("empty") });
});

test("silence after a tool's result completes the turn, with a notice", async () => {
  const { server, send } = await providerSession("anthropic");
  server.script({ tool }, {});
  const events = await send();
  expect([endOf(events).status, noticesOf(events)]).toEqual(["completed", ["empty_reply"]]);
});

test("attempts that are paid for stop at the budget", async () => {
  const { server, send } = await providerSession("chat", {}, { budget: { maxTokens: 1000 } });
  server.script({ text: "Hi", finish: "error", repeat: true });
  const events = await send();
  expect(endOf(events).error?.code).toBe("AGENT_SESSION_BUDGET_EXCEEDED");
  expect(ofType(events, "usage")).toHaveLength(1);
});

test.each([
  ["anthropic/claude-sonnet-5-5", { type: "adaptive", display: "summarized" }],
  ["anthropic/claude-opus-5[high]", { type: "adaptive", display: "summarized" }],
  ["anthropic/claude-sonnet-5[none]", { type: "disabled" }],
  ["anthropic/claude-opus-4-8", undefined],
  ["anthropic/claude-haiku-4-5-20251001", undefined],
  ["anthropic/claude-3-haiku-20240307", undefined],
])("%s is sent the thinking setting %j", async (model, thinking) => {
  const { server, send } = await providerSession("anthropic", { model });
  await send();
  expect(server.turns()[0]?.body.thinking).toEqual(thinking);
});

test("GPT-5 is summarised before its input limit, which is below its window", async () => {
  const { server, send } = await providerSession("responses", { model: "openai/gpt-5" });
  server.script({ text: "One", usage: { input: 250_000 } }, { text: "SUMMARY" }, { text: "Two" });
  expect(ofType(await send(), "usage")).toMatchObject([{ contextSize: 400_000 }]);
  expect(typesOf(await send())).toContain("compaction");
});
