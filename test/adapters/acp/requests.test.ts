import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { endOf, ofType } from "../../support/events.ts";
import { deciding } from "../../support/sessions.ts";
import { chunk, END, fakeAgent, idleEvents, ONCE, oneTurn } from "./fakeAgent.ts";

const CALL = { toolCallId: "a", title: "Edit", kind: "edit" };
const [YES, NO] = ONCE;
const ALWAYS = { optionId: "always", kind: "allow_always", name: "Always" };
const NEVER = { optionId: "never", kind: "reject_always", name: "Never" };

describe("a permission request", () => {
  it.each([
    ["allow", [ALWAYS, { ...YES, name: "Reject" }, { ...YES, optionId: "second" }], false, "yes"],
    ["allow", [ALWAYS, NO], false, "no"],
    ["allow", [ALWAYS], false, "cancelled"],
    ["allow", [YES, ALWAYS], true, "always"],
    ["allow", [{ optionId: "odd", kind: "maybe" }, null], false, "cancelled"],
    ["deny", [YES, NEVER, NO], false, "no"],
    ["deny", [YES, NEVER], false, "cancelled"],
  ] as const)("to %s among %j (persist: %s) is answered %s", async (decision, options, persist, chosen) => {
    const events = await oneTurn(
      async (peer) => {
        const { outcome, optionId } = await peer.permission(CALL, options as never);
        peer.update(chunk(optionId ?? outcome));
      },
      { permissions: { default: decision, persist } },
    );
    expect(endOf(events).output).toBe(chosen);
  });

  it("shows all that earlier updates said about its call", async () => {
    const events = await oneTurn(
      async (peer) => {
        const content = [{ type: "diff", path: "/p/a.txt", oldText: "old\n", newText: "new\n" }];
        peer.update({ sessionUpdate: "tool_call", ...CALL, content });
        await peer.permission({ toolCallId: "a", title: null, rawInput: null });
      },
      { profile: "full" },
    );
    expect(ofType(events, "approval_requested")).toMatchObject([
      { callId: "a", title: "Edit", kind: "edit", paths: ["/p/a.txt"], diff: expect.stringContaining("-old\n+new") },
    ]);
    expect(ofType(events, "approval_resolved")).toMatchObject([{ decision: "allow", decidedBy: "profile" }]);
  });

  const diff = (path: string, newText: string) => ({ type: "diff", path, oldText: "", newText });
  const words = (text: string) => ({ type: "content", content: { type: "text", text } });
  const FULL = {
    ...CALL,
    rawInput: { path: "/a", text: "x" },
    content: [diff("/a", "x")],
    locations: [{ path: "/b" }],
  };
  const WHOLE = {
    title: "Edit",
    kind: "edit",
    rawInput: FULL.rawInput,
    paths: ["/b", "/a"],
    diff: expect.stringContaining("+x"),
  };

  it.each([
    ["empty fields", { title: "", kind: "other", rawInput: {}, content: [], locations: [] }, WHOLE],
    ["a part of the input", { rawInput: { path: "/a", text: null } }, WHOLE],
    ["words in place of the diff", { content: [words("May I?")] }, WHOLE],
    ["fewer paths", { locations: [{ path: "/a" }] }, WHOLE],
    [
      "a change of mind",
      { title: "Clear", rawInput: { text: "" }, content: [diff("/a", "y")] },
      { title: "Clear", rawInput: { path: "/a", text: "" }, diff: expect.stringMatching(/^[^x]*\+y[^x]*$/) },
    ],
  ])("loses nothing to %s, in an update or in the request", async (_, later, shown) => {
    const asked: Array<unknown> = [];
    await oneTurn(
      async (peer) => {
        peer.update({ sessionUpdate: "tool_call", ...FULL }, { sessionUpdate: "tool_call", ...FULL, toolCallId: "b" });
        await peer.permission({ toolCallId: "a", ...later });
        peer.update({ sessionUpdate: "tool_call_update", toolCallId: "b", ...later });
        await peer.permission({ toolCallId: "b" });
      },
      { profile: "full", beforeToolCall: (call) => void asked.push(call) },
    );
    expect(asked).toMatchObject([shown, shown]);
  });

  it("shows the newer command under either name, and the agent's words where it sends no input", async () => {
    const events = await oneTurn(
      async (peer) => {
        peer.update({ sessionUpdate: "tool_call", toolCallId: "a", kind: "execute", rawInput: { command: "ls" } });
        await peer.permission({ toolCallId: "a", rawInput: { cmd: "rm a" } });
        await peer.permission({ toolCallId: "b", kind: "execute", title: "make", content: [words("[in /src]")] });
      },
      { profile: "full" },
    );
    expect(ofType(events, "approval_requested")).toMatchObject([
      { command: "rm a" },
      { command: "make", input: { description: "[in /src]" } },
    ]);
  });

  it("is an approval of its own, also for a call that has one open", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const events = await agent.turn(
      session,
      async (peer) => {
        const outcomes = await Promise.all([peer.permission(CALL), peer.permission(CALL)]);
        peer.update(chunk(outcomes.map(({ optionId }) => optionId).join()));
      },
      () => {
        const [first, second] = session.pending();
        if (second === undefined) return;
        session.answer(second.requestId, { decision: "allow" });
        session.answer(first!.requestId, { decision: "deny" });
      },
    );
    expect(endOf(events).output).toBe("no,yes");
  });

  it("is answered cancelled after session/cancel, as is any later one, under full too", async () => {
    const agent = fakeAgent();
    const session = await agent.open({ profile: "full", permissions: { default: "ask", allow: [{ kind: "read" }] } });
    const events = await agent.turn(
      session,
      async (peer) => {
        await peer.permission(CALL);
        await peer.permission({ toolCallId: "b", kind: "read" });
        return { stopReason: "cancelled" };
      },
      (event) => {
        if (event.type !== "approval_requested" || !event.answerable) return;
        session.cancel();
        expect(session.answer(event.requestId, { decision: "allow" })).toBe("cancelled");
      },
    );
    const sent = agent.frames().map(({ method, result }) => method ?? result.outcome.outcome);
    expect(sent.slice(3)).toEqual(["session/cancel", "cancelled", "cancelled"]);
    expect(endOf(events).status).toBe("cancelled");
  });

  it("is cancelled when the agent ends the turn without waiting for it", async () => {
    const agent = fakeAgent();
    let outcome: unknown;
    const events = await agent.turn(await agent.open(), (peer) => void (outcome = peer.permission(CALL)));
    expect(await outcome).toEqual({ outcome: "cancelled" });
    expect(ofType(events, "approval_resolved")).toMatchObject([{ decidedBy: "cancelled" }]);
  });

  it("is refused and recorded between turns", async () => {
    const agent = fakeAgent();
    const session = await agent.open({ profile: "full" });
    expect(await agent.peers[0]!.permission(CALL)).toEqual({ outcome: "selected", optionId: "no" });
    const events = await idleEvents(session, agent.peers[0]!);
    expect(ofType(events, "approval_resolved")).toMatchObject([{ decision: "deny" }]);
  });

  it.each([
    [{}, "cancelled", "denied"],
    [{}, "end_turn", "end_turn"],
    [{ preset: "qwen" }, "end_turn", "denied"],
  ] as const)("that is denied completes a turn of %j that stops with %s", async (definition, stopReason, shown) => {
    const agent = fakeAgent(
      { "session/new": () => ({ sessionId: "agent-session", modes: { availableModes: [{ id: "default" }] } }) },
      definition,
    );
    const session = await agent.open({ permissions: { default: "deny" } });
    const events = await agent.turn(session, async (peer) => (await peer.permission(CALL), { stopReason }));
    expect(endOf(events)).toMatchObject({ status: "completed", stopReason: shown });
  });
});

describe("the client's files and terminals", () => {
  it("need no second approval for what an open call was allowed, and one for anything else", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const [path, other] = [join(agent.workdir, "a.txt"), join(agent.workdir, "b.txt")];
    const events = await agent.turn(
      session,
      async (peer) => {
        await peer.permission({ ...CALL, locations: [{ path: "a.txt" }] });
        await peer.request("fs/write_text_file", { path, content: "covered" });
        await peer.request("fs/write_text_file", { path: other, content: "not shown" });
        peer.update({ sessionUpdate: "tool_call_update", toolCallId: "a", status: "completed" });
        await peer.request("fs/write_text_file", { path, content: "too late" });
        await peer.request("terminal/create", { command: "touch b.txt" });
      },
      (event) => deciding(session, "callId" in event && event.callId === "a" ? "allow" : "deny")(event),
    );
    expect([readFileSync(path, "utf8"), existsSync(other)]).toEqual(["covered", false]);
    expect(ofType(events, "approval_requested")).toHaveLength(4);
    expect(ofType(events, "client_activity").map(({ allowed }) => allowed)).toEqual([true, false, false, false]);
  });

  it("run a command to its end, in frames that fit the schema", async () => {
    const events = await oneTurn(
      async (peer) => {
        const { result } = await peer.request("terminal/create", { command: "echo a && echo b" });
        await peer.request("terminal/wait_for_exit", result);
        peer.update(chunk((await peer.request("terminal/output", result)).result.output));
        for (const method of ["terminal/kill", "terminal/release"]) await peer.request(method, result);
      },
      { profile: "full" },
    );
    expect(endOf(events).output).toBe("a\nb\n");
  });

  it("write nothing between turns, under full too", async () => {
    const agent = fakeAgent();
    await agent.open({ profile: "full" });
    const path = join(agent.workdir, "a.txt");
    expect(await agent.peers[0]!.request("fs/write_text_file", { path, content: "" })).toHaveProperty("error");
    expect(existsSync(path)).toBe(false);
  });
});

it("a form is put to the person field by field", async () => {
  const agent = fakeAgent();
  const session = await agent.open();
  const properties = { colour: { type: "string", enum: ["Red", "Blue"] }, count: { type: "integer" } };
  const form = { mode: "form", message: "Choose.", requestedSchema: { type: "object", properties } };
  await agent.turn(
    session,
    async (peer) => (await peer.request("elicitation/create", form), END),
    (event) => event.type === "question" && session.answer(event.requestId, { text: "2" }),
  );
  expect(agent.frames().at(-1).result).toEqual({ action: "accept", content: { colour: "Blue", count: 2 } });
});
