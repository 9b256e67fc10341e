import { describe, expect, it } from "vitest";
import { endOf, ofType, textOf, typesOf } from "../../support/events.ts";
import { callTool, chunk, fakeAgent, idleEvents, oneTurn } from "./fakeAgent.ts";

const call = (fields: object) => ({ sessionUpdate: "tool_call", toolCallId: "a", ...fields });
const change = (fields: object) => ({ ...call(fields), sessionUpdate: "tool_call_update" });
const eventsOf = (...updates: Array<object>) => oneTurn((peer) => peer.update(...updates));

describe("a tool call", () => {
  it("ends its round, so the words after it start the next, and each turn counts from 0", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const done = (toolCallId: string) => call({ toolCallId, status: "completed" });
    const thought = { ...chunk("Hm."), sessionUpdate: "agent_thought_chunk" };
    const updates = [chunk("A"), done("a"), done("b"), thought, chunk("B"), call({ toolCallId: "c" }), chunk("C")];
    const events = await agent.turn(session, (peer) => peer.update(...updates, done("c"), chunk("D")));
    const inRound = (number: number) => events.filter((event) => "round" in event && event.round === number);
    expect([0, 1, 2].map((number) => textOf(inRound(number)))).toEqual(["A", "BC", "D"]);
    expect(ofType(events, "thinking_delta")).toMatchObject([{ round: 1 }]);
    const next = await agent.turn(session, (peer) => peer.update(chunk("E")));
    expect(ofType(next, "text_delta")).toMatchObject([{ round: 0 }]);
  });

  it("is announced when it is used, with the input that came late", async () => {
    const events = await eventsOf(
      call({ name: "Read", kind: "read", status: "pending", rawInput: {} }),
      change({ rawInput: { path: "a.txt" } }),
      change({ status: "completed", content: [{ type: "content", content: { type: "text", text: "Notes" } }] }),
      change({ status: "failed" }),
      call({ toolCallId: "never used" }),
    );
    expect(ofType(events, "tool_call")).toMatchObject([{ name: "Read", kind: "read", input: { path: "a.txt" } }]);
    expect(ofType(events, "tool_result")).toMatchObject([{ callId: "a", isError: false, preview: "Notes" }]);
  });

  it.each([
    [{ content: [{ type: "diff", path: "/a", oldText: "1\n", newText: "2\n3\n" }] }, "edit /a (+2 -1)"],
    [{ _meta: { terminal_output_delta: { data: "out" } } }, "out"],
    [{ rawOutput: { exit_code: 0 } }, '{"exit_code":0}'],
    [{ kind: "teleport", content: "odd" }, ""],
  ])("that ends with %j has the preview %j", async (fields, preview) => {
    const events = await eventsOf(change({ status: "completed", ...fields }));
    expect(ofType(events, "tool_result")).toMatchObject([{ preview }]);
  });

  it("is given up between turns once the agent has sent too much, and never within a turn", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const flood = ["b", "c", "d"].map((toolCallId) => call({ toolCallId, rawInput: "x".repeat(4_000_000) }));
    const updates = [call({ status: "in_progress" }), ...flood];
    agent.peers[0]!.update(...updates);
    expect(ofType(await idleEvents(session, agent.peers[0]!), "tool_result")).toMatchObject([
      { callId: "a", isError: true, preview: expect.stringContaining("too much between turns") },
    ]);
    const events = await agent.turn(session, (peer) => peer.update(...updates, change({ status: "completed" })));
    expect(ofType(events, "tool_result")).toMatchObject([{ callId: "a", isError: false }]);
  });

  it("may have the id of one that has finished", async () => {
    const events = await eventsOf(call({ status: "completed" }), call({ status: "failed" }));
    expect(ofType(events, "tool_result").map(({ isError }) => isError)).toEqual([false, true]);
  });

  it("that outlasts its turn fails before the usage, and never enters the next turn", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const first = await agent.turn(session, (peer) => peer.update(call({ status: "in_progress" })));
    expect(typesOf(first)).toEqual(["turn_start", "tool_call", "tool_result", "usage", "turn_end"]);
    expect(ofType(first, "tool_result")).toMatchObject([{ isError: true, preview: "Not answered: the turn ended." }]);
    const second = await agent.turn(session, (peer) => peer.update(change({ status: "completed" })));
    expect(typesOf(second)).toEqual(["turn_start", "usage", "turn_end"]);
  });
});

describe("an embedder tool's call", () => {
  const mention = call({ title: "mcp__turnwise__ping", status: "in_progress" });
  const done = change({ status: "completed" });

  it.each([
    ["before", [mention], [done]],
    ["after", [], [mention, done]],
    ["never", [], []],
  ])("is one pair of events when the agent mentions it %s", async (_, before, after) => {
    const ids: Array<unknown> = [];
    const run = (_input: unknown, { callId }: any) => (ids.push(callId), { content: "pong" });
    const agent = fakeAgent();
    const tools = [{ name: "ping", description: "Pings.", inputSchema: {}, approval: "never" as const, run }];
    const events = await agent.turn(await agent.open({ tools }), async (peer) => {
      peer.update(...before);
      await callTool(agent.paramsOf("session/new")[0].mcpServers[0], "ping", { n: 1 });
      peer.update(...after);
    });
    expect(ofType(events, "tool_call")).toMatchObject([{ callId: ids[0], embedderTool: "ping", input: { n: 1 } }]);
    expect(ofType(events, "tool_result")).toMatchObject([{ isError: false, preview: "pong" }]);
  });
});

describe("other updates", () => {
  it("become thinking, plans and notices", async () => {
    const events = await eventsOf(
      { ...chunk("Hm."), sessionUpdate: "agent_thought_chunk" },
      { sessionUpdate: "plan", entries: [{ content: "Test", status: "in_progress", priority: "high" }, 7] },
      { sessionUpdate: "notice", severity: "warning", title: "Slow", description: "Retrying" },
    );
    expect(events.slice(1, 4)).toMatchObject([
      { type: "thinking_delta", round: 0, text: "Hm." },
      { type: "plan", entries: [{ content: "Test", status: "in_progress", priority: "high" }] },
      { type: "notice", level: "warning", message: "Slow: Retrying" },
    ]);
    expect(endOf(events).output).toBe("");
  });

  it("keep the list of commands current, between turns too", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const availableCommands = [{ name: "review", description: "Reviews" }];
    agent.peers[0]!.update({ sessionUpdate: "available_commands_update", availableCommands });
    expect(typesOf(await idleEvents(session, agent.peers[0]!))).toEqual(["agent_update"]);
    expect(session.backend.commands).toEqual(availableCommands);
  });

  it("are all reported as they came under rawUpdates", async () => {
    const events = await oneTurn((peer) => peer.update(chunk("Hi")), { backend: { rawUpdates: true } });
    expect([textOf(events), ofType(events, "agent_update")[0]?.update]).toEqual(["Hi", chunk("Hi")]);
  });
});

describe("a secret of the agent's", () => {
  const secret = "hunter2-hunter2";
  const backend = { env: { MY_API_KEY: secret, SHORT_TOKEN: "abc", PLAIN: "just a value" } };

  it("is masked across chunks, in tool events and in errors", async () => {
    const events = await oneTurn(
      (peer) => {
        peer.update(chunk(`abc just a value ${secret.slice(0, 5)}`), chunk(`${secret.slice(5)} hun`));
        peer.update(call({ status: "completed", rawInput: { note: secret }, rawOutput: secret }));
        return { error: { code: -32603, message: `Bad key ${secret}` } };
      },
      { backend },
    );
    expect(endOf(events).output).toBe("abc just a value [REDACTED] hun");
    expect(JSON.stringify(events)).not.toContain(secret);
  });

  it("cannot be put together from raw updates", async () => {
    const events = await oneTurn(
      (peer) => peer.update(chunk(`Key ${secret.slice(0, 5)}`), chunk(`${secret.slice(5)} hun`)),
      {
        backend: { ...backend, rawUpdates: true },
      },
    );
    const pieces = ofType(events, "agent_update").map(({ update }: any) => update.content.text);
    expect(pieces).toEqual(["Key ", "[REDACTED] ", "hun"]);
  });
});
