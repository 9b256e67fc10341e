import * as Schema from "effect/Schema";
import { expect, test } from "vitest";
import { textOf as messageText } from "../../../src/domain/model/modelMessage.ts";
import type { ModelRequest } from "../../../src/ports/Model.ts";
import { createAgentSession } from "../../../src/index.ts";
import { scriptedModelBackend } from "../../../src/testing.ts";
import { collect, endOf, ofType, typesOf } from "../../support/events.ts";
import { scriptedSession, tool } from "../../support/models/sessions.ts";
import { closing, scriptedOptions } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";

const echo = { tool: { name: "echo" } };
const lines = (request: ModelRequest | undefined) =>
  request?.messages.map((message) => `${message.role}: ${messageText(message)}`);

test("a turn runs round by round until the model calls no tool", async () => {
  const { send } = await scriptedSession([{ text: "Checking. ", ...echo }, "Done"]);
  const events = await send();
  expect(typesOf(events)).toEqual([
    "turn_start",
    "text_delta",
    "usage",
    "tool_call",
    "tool_result",
    "text_delta",
    "usage",
    "turn_end",
  ]);
  expect(ofType(events, "usage").map((event) => event.round)).toEqual([0, 1]);
  expect(ofType(events, "tool_call")).toMatchObject([{ name: "echo", kind: "other", embedderTool: "echo" }]);
});

test("an empty reply ends the turn, and is not sent back", async () => {
  const { send, requests } = await scriptedSession([{}, "Hi"]);
  expect(endOf(await send("One"))).toMatchObject({ status: "completed", output: "" });
  await send("Two");
  expect(lines(requests[1])).toEqual(["user: OneTwo"]);
});

test("neighbouring reads start together, and any other call waits for them", async () => {
  const read = (file_path: string) => ({ name: "Read", input: { file_path } });
  const workdir = tempDir({ a: "first", b: "second" });
  const { send, requests } = await scriptedSession(
    [{ tool: [read("a"), read("b"), echo.tool] }, "Done"],
    { allowUnsandboxed: true },
    { profile: "read", workdir },
  );
  const order = typesOf(await send()).filter((type) => type.startsWith("tool_"));
  expect(order).toEqual(["tool_call", "tool_call", "tool_result", "tool_result", "tool_call", "tool_result"]);
  expect(lines(requests[1])?.slice(2)).toEqual([
    expect.stringContaining("first"),
    expect.stringContaining("second"),
    "tool: {}",
  ]);
});

test("a cancel during the second of three calls leaves each with one result, and the third never runs", async () => {
  const ran: Array<number> = [];
  const step = tool("step", ({ n }) => {
    ran.push(n);
    if (n === 1) return { content: "one" };
    session.cancel();
    return new Promise(() => {});
  });
  const { send, session, requests } = await scriptedSession(
    [{ tool: [1, 2, 3].map((n) => ({ name: "step", input: { n } })) }, "Fine"],
    {},
    { tools: [step] },
  );
  expect(endOf(await send()).status).toBe("cancelled");
  await send("Again");
  expect(ran).toEqual([1, 2]);
  expect(requests[1]?.messages.slice(2)).toMatchObject([
    { content: "one", isError: false },
    { isError: true },
    { isError: true },
    { role: "user" },
  ]);
});

test("maxRounds ends a turn after its last round's tools, and the next turn has all its rounds", async () => {
  const { send, requests } = await scriptedSession([echo, echo, echo, "Done"], { maxRounds: 2 });
  const events = await send();
  expect(endOf(events)).toMatchObject({
    status: "errored",
    stopReason: "max_turn_requests",
    error: { code: "AGENT_SESSION_MAX_ROUNDS" },
  });
  expect([requests.length, ofType(events, "tool_result").length]).toEqual([2, 2]);
  expect(endOf(await send()).output).toBe("Done");
});

test("the budget stops a turn between rounds", async () => {
  const costly = { ...echo, usage: { inputTokens: 600_000, outputTokens: 0 } };
  const { send, requests } = await scriptedSession(
    [costly, costly, costly],
    { price: { input: 1, output: 1 } },
    { budget: { maxCostUsd: 1 } },
  );
  expect(endOf(await send())).toMatchObject({ costUsd: 1.2, error: { code: "AGENT_SESSION_BUDGET_EXCEEDED" } });
  expect(requests).toHaveLength(2);
});

test.each([
  ["a tool round", echo, ["user: Go", "assistant: ", "tool: {}", "user: Use tabs"]],
  ["what would have been the last reply", { text: "Done" }, ["user: Go", "assistant: Done", "user: Use tabs"]],
])("steering during %s reaches the next round", async (_, reply, expected) => {
  const steered: Array<string> = [];
  const steering = async () => (steered.push(await session.steer("Use tabs")), reply);
  const { send, session, requests } = await scriptedSession([steering, "Tabs"]);
  expect(endOf(await send()).status).toBe("completed");
  expect(steered).toEqual(["injected"]);
  expect(lines(requests[1])).toEqual(expected);
});

test("steering that was accepted survives a turn that then fails", async () => {
  const failing = async () => (await session.steer("Use tabs"), { error: { reason: "rejected" as const } });
  const { send, session, requests } = await scriptedSession([failing, "Fine"]);
  await send("Refused");
  await send(" please");
  expect(lines(requests[1])).toEqual(["user: Use tabs please"]);
});

test("a prompt stays after a rate limit, so that the user can say to go on", async () => {
  const { send, requests } = await scriptedSession([{ error: { reason: "quota" } }, "Fine"]);
  expect(endOf(await send("Task. ")).error).toMatchObject({ code: "AGENT_SESSION_RATE_LIMITED", detail: "quota" });
  await send("Go on");
  expect(lines(requests[1])).toEqual(["user: Task. Go on"]);
});

test("text, links and text resources follow the prompt, and a binary resource is refused unsent", async () => {
  const { session, requests } = await scriptedSession(["Fine"]);
  const pdf = { type: "resource", resource: { uri: "file:///a.pdf", blob: "AA==" } } as const;
  expect(endOf(await collect(session.send("Look", { content: [pdf] }))).error?.code).toBe(
    "AGENT_SESSION_CAPABILITY_UNSUPPORTED",
  );
  const link = { type: "resource_link", uri: "file:///b", name: "b" } as const;
  await collect(
    session.send("See ", { content: [link, { type: "resource", resource: { uri: "file:///c", text: "sea" } }] }),
  );
  expect(requests.map(lines)).toEqual([['user: See [b](file:///b)<resource uri="file:///c">\nsea\n</resource>']]);
});

test("a structured answer is the one given after a steer, however long the one before", async () => {
  const first = async () => (await session.steer("Keep b"), '{"delete":["a","b"]}');
  const { session } = await scriptedSession([first, '{"delete":["a"]}']);
  const output = Schema.Struct({ delete: Schema.Array(Schema.String) });
  expect(endOf(await collect(session.send("Tidy up", { output }))).value).toEqual({ delete: ["a"] });
});

test("a reply that is cancelled before its tokens are counted leaves the total unpriced", async () => {
  const backend = scriptedModelBackend(["Hello", { text: "Long", hang: true }], { price: { input: 1, output: 1 } });
  const session = await closing(createAgentSession(scriptedOptions([], { backend, profile: "none" })));
  await collect(session.send("One"));
  expect(session.spent.costSource).toBe("computed");
  await collect(session.send("Two"), (event) => event.type === "text_delta" && session.cancel());
  expect(session.spent.costSource).toBe("unpriced");
});
