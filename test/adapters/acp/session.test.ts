import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ACP_STOP_CODES, createFileTranscriptStore, type EmbedderTool } from "../../../src/index.ts";
import { collect, endOf, ofType, textOf } from "../../support/events.ts";
import { gate } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";
import { callTool, chunk, END, fakeAgent, greeting, type Handler, never, oneTurn } from "./fakeAgent.ts";

const CLOSED = "AGENT_SESSION_CLOSED";
const NOT_FOUND = { error: { code: -32002, message: "No such session" } };
const crash: Handler = (peer) => peer.die();
const cancellable: Handler = async (peer) => {
  peer.update(chunk("Working"));
  await peer.next("session/cancel");
  return { stopReason: "cancelled" };
};

/** An agent, and the id of a closed session that has had a turn on it. */
async function used(handlers?: Record<string, Handler>) {
  const agent = fakeAgent(handlers);
  const session = await agent.open();
  await agent.turn(session);
  await session.close();
  return { agent, id: session.id };
}

describe("the end of a turn", () => {
  it.each([...Object.entries(ACP_STOP_CODES), ["bored", "AGENT_SESSION_TURN_FAILED"]])(
    "is an error for the stop reason %s, with the text and the spend so far",
    async (stopReason, code) => {
      const events = await oneTurn((peer) => (peer.update(chunk("Half")), { stopReason, usage: { inputTokens: 5 } }));
      expect(endOf(events)).toMatchObject({ error: { code }, output: "Half", usage: { inputTokens: 5 } });
    },
  );

  it.each([
    [{ code: -32603, message: "Slow down", data: { errorKind: "rate_limit" } }, "AGENT_SESSION_RATE_LIMITED"],
    [{ code: -32603, message: "rate limit 429" }, "AGENT_SESSION_TURN_FAILED"],
    [{ code: -32000, message: "Log in" }, "AGENT_SESSION_AUTH_REQUIRED"],
  ])("is read from the structure of %j, and the process goes on", async (error, code) => {
    const agent = fakeAgent();
    const session = await agent.open();
    expect(endOf(await agent.turn(session, () => ({ error }))).error).toMatchObject({ code });
    expect(endOf(await agent.turn(session)).status).toBe("completed");
    expect(agent.peers).toHaveLength(1);
  });
});

describe("cancel", () => {
  it("is sent once, and not at all after the turn", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    const events = await agent.turn(session, cancellable, ({ type }) => type !== "turn_start" && session.cancel());
    session.cancel();
    expect([endOf(events).status, endOf(await agent.turn(session)).status]).toEqual(["cancelled", "completed"]);
    expect(agent.paramsOf("session/cancel")).toHaveLength(1);
  });

  it("decides the status, whatever the agent answers", async () => {
    const agent = fakeAgent();
    const session = await agent.open({ turnTimeoutMs: 20 });
    const events = await agent.turn(session, async (peer) => (await peer.next("session/cancel"), END));
    expect(endOf(events).status).toBe("timed_out");
  });

  it("ends an agent that ignores it, and the next turn restores the session", async () => {
    const agent = fakeAgent();
    const session = await agent.open({ backend: { cancelGraceMs: 20 } });
    const deaf: Handler = (peer) => (peer.update(chunk("La la")), never());
    const events = await agent.turn(session, deaf, ({ type }) => type === "text_delta" && session.cancel());
    await agent.peers[0]!.closed;
    expect([endOf(events).status, endOf(await agent.turn(session)).status]).toEqual(["cancelled", "completed"]);
    expect(session.backend.capabilities.restoredWith).toBe("resume");
  });

  it("stops a reconnect before any prompt, and the next turn tries again", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    await agent.turn(session, crash);
    agent.handlers["session/resume"] = () => (session.cancel(), never());
    expect(endOf(await agent.turn(session)).status).toBe("cancelled");
    expect(agent.paramsOf("session/prompt")).toHaveLength(1);
    await agent.peers[1]!.closed;
    agent.handlers["session/resume"] = () => ({});
    expect(endOf(await agent.turn(session)).status).toBe("completed");
  });
});

describe("a resume", () => {
  it("loads where it cannot resume, shows none of the replay and refuses its requests", async () => {
    const replies: Array<unknown> = [];
    const { agent, id } = await used({
      initialize: greeting({ loadSession: true }),
      "session/load": async (peer, { cwd }) => {
        peer.update(chunk("Old words"), { sessionUpdate: "tool_call", toolCallId: "old", status: "completed" });
        replies.push(await peer.permission({ toolCallId: "old" }));
        replies.push((await peer.request("fs/write_text_file", { path: join(cwd, "a"), content: "" })).error.message);
        return {};
      },
    });
    const session = await agent.resume(id, { profile: "full" });
    await agent.turn(session, (peer) => peer.update(chunk("New words")));
    const all = await collect(session.events());
    expect([textOf(all), ofType(all, "tool_call")]).toEqual(["New words", []]);
    expect(replies).toEqual([{ outcome: "cancelled" }, "The session is being restored."]);
    expect(session.backend.capabilities.restoredWith).toBe("load");
  });

  it.each([
    ["initialize", greeting({}), { code: "AGENT_SESSION_CAPABILITY_UNSUPPORTED", capability: "resume" }],
    ["session/resume", () => NOT_FOUND, { code: "AGENT_SESSION_NOT_FOUND" }],
    ["session/resume", () => ({ sessionId: "other" }), { code: "AGENT_SESSION_TURN_FAILED", detail: "identity" }],
    ["session/resume", never, { code: "AGENT_SESSION_BACKEND_UNAVAILABLE", detail: "session/resume" }],
  ])("never starts afresh when %s fails (%#)", async (method, handler, error) => {
    const { agent, id } = await used();
    agent.handlers[method] = handler;
    const backend = handler === never ? { initializeTimeoutMs: 200 } : {};
    await expect(agent.resume(id, { backend })).rejects.toMatchObject(error);
    expect(agent.paramsOf("session/new")).toHaveLength(1);
  });

  it("is refused when the record of the agent's session is damaged", async () => {
    const [agent, directory] = [fakeAgent(), tempDir()];
    const transcriptStore = createFileTranscriptStore(directory);
    await (await agent.open({ sessionId: "s", transcriptStore })).close();
    const file = join(directory, "s.jsonl");
    writeFileSync(file, readFileSync(file, "utf8").replace(/"stateId":"[^"]+"/, '"stateId":"../.."'));
    await expect(agent.resume("s", { transcriptStore })).rejects.toMatchObject({ code: "TRANSCRIPT_CORRUPT" });
  });

  it("starts afresh for a session that never ran a turn", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    await session.close();
    await agent.resume(session.id);
    expect(agent.methods()).toEqual(["initialize", "session/new", "initialize", "session/new"]);
  });

  it("starts afresh if the agent has stored nothing because it refused every prompt, and not once it has answered", async () => {
    const agent = fakeAgent({ "session/resume": () => NOT_FOUND });
    const session = await agent.open();
    for (let count = 0; count < 2; count++)
      await agent.turn(session, () => ({ error: { code: 429, message: "Later" } }));
    await session.close();
    const resumed = await agent.resume(session.id);
    expect(endOf(await agent.turn(resumed)).status).toBe("completed");
    await agent.turn(resumed, () => ({ error: { code: 429, message: "Later" } }));
    await resumed.close();
    await expect(agent.resume(session.id)).rejects.toMatchObject({ code: "AGENT_SESSION_NOT_FOUND" });
    expect(agent.paramsOf("session/new")).toHaveLength(2);
  });

  it("takes another spelling of the workdir, and no other directory or agent", async () => {
    const { agent, id } = await used();
    await expect(agent.resume(id, { workdir: tempDir() })).rejects.toMatchObject({ detail: "workdir" });
    await expect(agent.resume(id, { backend: { agent: "codex" } })).rejects.toMatchObject({
      code: "AGENT_SESSION_BACKEND_MISMATCH",
    });
    const link = join(tempDir(), "link");
    symlinkSync(agent.workdir, link);
    await agent.resume(id, { workdir: `${link}/` });
    expect(agent.paramsOf("session/resume")).toMatchObject([{ cwd: agent.workdir }]);
  });
});

describe("a reconnect", () => {
  it.each([
    [{ initialize: greeting({}) }, 1],
    [{ "session/resume": () => NOT_FOUND }, 2],
  ])("that cannot work closes the session for good (%#)", async (handlers, connections) => {
    const agent = fakeAgent(handlers);
    const session = await agent.open();
    expect(endOf(await agent.turn(session, crash)).error?.code).toBe("AGENT_SESSION_BACKEND_UNAVAILABLE");
    await agent.turn(session);
    expect(endOf(await agent.turn(session)).error?.code).toBe(CLOSED);
    expect(agent.peers).toHaveLength(connections);
  });

  it.each([
    ["initialize", crash, "AGENT_SESSION_BACKEND_UNAVAILABLE"],
    ["session/resume", () => ({ error: { code: -32603, message: "Busy" } }), "AGENT_SESSION_BACKEND_UNAVAILABLE"],
    ["session/resume", () => ({ error: { code: -32000, message: "Log in" } }), "AGENT_SESSION_AUTH_REQUIRED"],
  ])("that fails at %s is tried again by each turn, until it works (%#)", async (method, handler, code) => {
    const agent = fakeAgent();
    const session = await agent.open();
    await agent.turn(session, crash);
    const working = agent.handlers[method]!;
    agent.handlers[method] = handler;
    for (let count = 0; count < 2; count++) expect(endOf(await agent.turn(session)).error?.code).toBe(code);
    agent.handlers[method] = working;
    expect(endOf(await agent.turn(session)).status).toBe("completed");
    expect([agent.peers.length, agent.paramsOf("session/new").length]).toEqual([4, 1]);
  });

  it("is given up after maxFailedReconnects in a row", async () => {
    const agent = fakeAgent();
    const session = await agent.open({ backend: { maxFailedReconnects: 2 } });
    const closed: Array<boolean> = [];
    for (const works of [true, false, true, false, false, true]) {
      agent.handlers["session/resume"] = works ? () => ({}) : crash;
      closed.push(endOf(await agent.turn(session, crash)).error?.code === CLOSED);
    }
    expect(closed).toEqual([false, false, false, false, false, true]);
  });

  it("sends the prompt again when a live adapter had lost the session, but only once", async () => {
    const agent = fakeAgent();
    const session = await agent.open();
    await agent.turn(session);
    const healed = await agent.turn(session, () => (agent.peers.length === 1 ? NOT_FOUND : END));
    expect([endOf(healed).status, ofType(healed, "usage").length]).toEqual(["completed", 1]);
    expect(endOf(await agent.turn(session, () => NOT_FOUND)).error?.detail).toBe("crashed");
    expect(agent.paramsOf("session/prompt")).toHaveLength(5);
  });

  it("gives the tool server a new token, and neither token reaches the transcript", async () => {
    const tools: Array<EmbedderTool> = [
      { name: "ping", description: "Pings.", inputSchema: {}, approval: "never", run: () => ({ content: "pong" }) },
    ];
    const agent = fakeAgent();
    const session = await agent.open({ tools });
    const servers = () => agent.frames().flatMap(({ params }) => params?.mcpServers ?? []);
    const tell: Handler = (peer) => peer.update(chunk(JSON.stringify(servers())));
    await agent.turn(session, (...given) => (tell(...given), crash(...given)));
    await agent.turn(session, tell);

    const tokens = servers().map(({ headers }) => headers[0].value.slice("Bearer ".length));
    expect(new Set(tokens).size).toBe(2);
    const stored = JSON.stringify(await collect(session.events()));
    expect(tokens.filter((token) => stored.includes(token))).toEqual([]);
    expect(await callTool(servers()[1], "ping", {})).toMatchObject({ isError: true });
  });
});

describe("steering", () => {
  it.each([
    [true, { outcome: "injected" }, "injected"],
    [true, { outcome: "promptRequired" }, "queued"],
    [true, { error: { code: -32603, message: "No" } }, "queued"],
    [false, { outcome: "injected" }, "queued"],
  ])("with support %s and the reply %j is %s", async (supported, reply, result) => {
    const agent = fakeAgent({
      initialize: greeting({}, { _meta: { steering: { supported } } }),
      "_session/steering": () => reply,
    });
    const session = await agent.open();
    const steered = gate();
    const results: Array<string> = [];
    await agent.turn(
      session,
      (peer) => (peer.update(chunk(".")), steered.opened),
      async ({ type }) => {
        if (type !== "text_delta" || results.length > 0) return;
        results.push(await session.steer("Use tabs."));
        steered.open();
      },
    );
    expect(results).toEqual([result]);
    const rounds = ofType(await collect(session.events()), "text_delta").map(({ round }) => round);
    expect(rounds).toEqual(result === "queued" ? [0, 1] : [0]);
    const prompts = agent.paramsOf("session/prompt").map(({ prompt }) => prompt[0].text);
    expect(prompts).toEqual(result === "queued" ? ["Go.", "Use tabs."] : ["Go."]);
  });
});
