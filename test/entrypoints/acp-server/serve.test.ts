import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import { describe, expect, it, vi } from "vitest";
import { createAcpLoopbackPair } from "../../../src/adapters/acp/loopback.ts";
import { AgentBackend } from "../../../src/effect.ts";
import {
  acpBackend,
  createAgentSession,
  createFileTranscriptStore,
  createMemoryTranscriptStore,
  defineAcpAgent,
  nativeBackend,
  resumeAgentSession,
  SandboxUnavailableError,
} from "../../../src/index.ts";
import { MemoryHost, MemoryStore, scriptedBackend, scriptedModelBackend } from "../../../src/testing.ts";
import { AcpServer, serveAcp } from "../../../src/entrypoints/acp-server/layer.ts";
import { backendOf, closing, gate } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";
import { connect, selected, text } from "./editor.ts";

it("offers version 1 whatever the client asks for, under the name that it was given", async () => {
  const agentInfo = { name: "helper", version: "2.0.0" };
  const editor = await connect(scriptedBackend([]), { agentInfo });
  expect(editor.greeting).toMatchObject({ protocolVersion: 1, agentInfo, agentCapabilities: { loadSession: true } });
  expect(await editor.request("initialize", { protocolVersion: 2 })).toMatchObject({ protocolVersion: 1 });
});

it("answers what it cannot use with an error, prints nothing, and goes on", async () => {
  const printed = vi.spyOn(console, "error");
  const editor = await connect(scriptedBackend(["Fine"]));
  await expect(editor.request("session/teleport", {})).rejects.toMatchObject({ code: -32601 });
  await expect(editor.request("session/new", { cwd: 7 })).rejects.toMatchObject({ code: -32602 });
  await expect(editor.request("authenticate", { methodId: "x" })).rejects.toMatchObject({ code: -32602 });
  editor.send({ method: "session/cancel", params: null });
  editor.write("hello\r\n");
  expect(await editor.next(({ id }) => id === null)).toMatchObject({ error: { code: -32700 } });
  expect(editor.problems.splice(0)).toEqual(["a reply to null, which is not an open request"]);
  expect(await (await editor.open()).prompt()).toMatchObject({ stopReason: "end_turn" });
  expect(printed).not.toHaveBeenCalled();
});

it("disconnects a client whose message is past the limit, and says why", async () => {
  const piece = new Uint8Array(2 ** 20).fill(120);
  const readable = new ReadableStream<Uint8Array>({ pull: (controller) => controller.enqueue(piece) });
  const serving = serveAcp({
    backend: () => scriptedBackend([]),
    profile: "ask",
    transcriptStore: createMemoryTranscriptStore(),
    transport: { readable, writable: new WritableStream() },
  });
  await expect(serving).rejects.toMatchObject({ detail: "frame_too_large" });
});

it.for(["the client leaves", "the signal aborts"])("ends the turn and frees the session when %s", async (how) => {
  const controller = new AbortController();
  const backend = scriptedBackend([[{ tool: { name: "risky" } }]]);
  const editor = await connect(backend, { signal: controller.signal });
  const session = await editor.open();
  void session.prompt();
  await editor.asked();
  if (how === "the signal aborts") controller.abort();
  else void editor.disconnect();
  await editor.served;
  const resumed = await closing(
    resumeAgentSession(session.id, { backend, profile: "none", transcriptStore: editor.store }),
  );
  expect(resumed.lastTurn?.status).toBe("cancelled");
});

it.for([
  [{ backend: scriptedBackend([]) }, "backend: Expected a function"],
  [{ backend: () => nativeBackend({ model: "no-provider" }) }, "nativeBackend options"],
  [{ backend: async () => scriptedBackend([]) }, "result of `backend`"],
  [{ profile: undefined }, "profile"],
  [{ workdir: "/" }, "workdir: Unknown key"],
  [{ root: "/no/such/directory" }, "/no/such/directory"],
  [{ transport: { readable: process.stdin, writable: process.stdout } }, "web streams"],
  [{ transcriptStore: undefined }, "transcriptStore"],
] as const)("refuses bad options before it serves: %$", async ([options, cause]) => {
  const good = {
    backend: () => scriptedBackend([]),
    profile: "ask",
    transcriptStore: createMemoryTranscriptStore(),
    transport: createAcpLoopbackPair().agent,
  };
  await expect(serveAcp({ ...good, ...options } as any)).rejects.toMatchObject({
    code: "AGENT_SESSION_INVALID_OPTIONS",
    message: expect.stringContaining(cause),
  });
});

it("closes the transport when the signal has aborted before it could start", async () => {
  const { client, agent } = createAcpLoopbackPair();
  const options = { profile: "ask", transcriptStore: createMemoryTranscriptStore(), transport: agent } as const;
  await serveAcp({ ...options, backend: () => scriptedBackend([]), signal: AbortSignal.abort() });
  expect(await client.readable.getReader().read()).toMatchObject({ done: true });
});

it("runs on an Effect application's layers, and our own client gets each turn's true cost", async () => {
  const { client, agent } = createAcpLoopbackPair();
  const usage = { inputTokens: 10, outputTokens: 5, cacheRead: 100 };
  const backend = () => scriptedBackend(() => [{ text: "Hi" }, { usage: { ...usage, costUsd: 0.25 } }]);
  const server = AcpServer.serve({ backend, profile: "ask", transport: agent }).pipe(
    Effect.provide(Layer.merge(MemoryStore.layer, MemoryHost.layer)),
    Effect.runFork,
  );
  const session = await createAgentSession({
    backend: acpBackend({ agent: defineAcpAgent({ agentId: "turnwise", transport: () => client }) }),
    profile: "ask",
    workdir: tempDir(),
    transcriptStore: createMemoryTranscriptStore(),
  });
  for (const prompt of ["One", "Two"]) {
    let end;
    for await (end of session.send(prompt));
    expect(end).toMatchObject({ output: "Hi", usage, costUsd: 0.25 });
  }
  await session.close();
  await Effect.runPromise(Fiber.join(server));
});

const echo = () => scriptedBackend((prompt) => (prompt === "hang" ? [{ text: "Well, " }, { hang: true }] : prompt));
const native = (steps: Parameters<typeof scriptedModelBackend>[0]) =>
  scriptedModelBackend(steps, { allowUnsandboxed: true });
const write = (file_path: string) => ({ tool: { name: "Write", input: { file_path, content: "x\n" } } });
const NOT_FOUND = { code: -32002, data: { code: "AGENT_SESSION_NOT_FOUND" } };
const INVALID = { code: -32602 };

describe("session/new", () => {
  it("adds the client's system prompt to the server's instructions", async () => {
    const backend = native(["Aye"]);
    const editor = await connect(backend, { instructions: "Be brief." });
    await (await editor.open({ systemPrompt: { mode: "append", content: [text("Be a pirate.")] } })).prompt();
    expect(backend.requests[0]!.system).toContain("Be brief.\n\nBe a pirate.");
  });

  it("gives each session a backend with that session's MCP servers", async () => {
    const backend = ({ mcpServers }: any) => scriptedBackend(() => JSON.stringify(mcpServers));
    const editor = await connect(echo(), { backend });
    const stdio = { name: "db", command: "db-mcp", args: ["-v"], env: [{ name: "A", value: "1" }] };
    const http = { type: "http", name: "docs", url: "http://docs.invalid/mcp", headers: [] };
    const sessions = [
      await editor.open({ mcpServers: [{ ...stdio, _meta: {} }] }),
      await editor.open({ mcpServers: [http] }),
    ];
    for (const session of sessions) await session.prompt();
    expect(editor.updates("agent_message_chunk").map(({ content }) => JSON.parse(content.text))).toEqual([
      [stdio],
      [http],
    ]);
  });

  it.for([
    [{ cwd: "." }, "absolute"],
    [{ cwd: "/no/such/directory" }, "/no/such/directory"],
    [{ additionalDirectories: ["/"] }, "additionalDirectories"],
    [{ systemPrompt: { mode: "override", content: [text("x")] } }, "append"],
    [{ mcpServers: [{ name: "", command: "x", args: [], env: [] }] }, "mcpServers"],
  ] as const)("refuses %j and stores nothing", async ([params, cause]) => {
    const editor = await connect(echo());
    await expect(editor.open(params)).rejects.toMatchObject({ ...INVALID, message: expect.stringContaining(cause) });
    expect(await editor.request("session/list", {})).toEqual({ sessions: [] });
  });

  it("passes on what the backend said while opening, after the reply", async () => {
    const notice = { type: "notice", level: "warning", code: "unsandboxed", message: "No sandbox." };
    const editor = await connect(
      backendOf(
        () => Effect.void,
        ({ idle }) => idle.emit(notice),
      ),
    );
    await editor.open();
    expect(await editor.update("notice")).toMatchObject({ severity: "warning", title: "No sandbox." });
    expect(editor.frames.map((frame) => "result" in frame)).toEqual([true, true, false]);
  });
});

describe("a stored session", () => {
  it("is replayed by load before the reply, without void text, and goes on", async () => {
    const broken = { text: "Void", error: { reason: "unavailable" } } as const;
    const steps = [broken, { text: "Writing.", ...write("a") }, "Done.", "Yes"];
    const backend = scriptedModelBackend(steps, {
      allowUnsandboxed: true,
      retry: { baseDelayMs: 1 },
      contextWindow: 99_000,
    });
    const first = await connect(backend, { profile: "full" });
    const { id, prompt } = await first.open();
    await prompt("Write a file");
    expect(first.said()).toBe("VoidWriting.Done.");
    await first.disconnect();

    const editor = await connect(backend, { transcriptStore: first.store, cwd: first.cwd });
    expect((await editor.session(id).load()).modes.currentModeId).toBe("ask");
    expect(editor.updates()).toMatchObject([
      { sessionUpdate: "user_message_chunk", content: text("Write a file") },
      { sessionUpdate: "agent_message_chunk", content: text("Writing.") },
      ...first.updates("tool_call"),
      ...first.updates("tool_call_update"),
      { sessionUpdate: "agent_message_chunk", content: text("Done.") },
      first.updates("usage_update").at(-1),
    ]);
    await editor.session(id).prompt("Did you?");
    expect(JSON.stringify(backend.requests.at(-1))).toContain("Write a file");
  });

  it("is replayed without the turns that were rewound", async () => {
    const [backend, transcriptStore, cwd] = [echo(), createMemoryTranscriptStore(), tempDir()];
    const stored = await createAgentSession({ backend, transcriptStore, profile: "ask", workdir: cwd });
    await stored.run("kept");
    await stored.rewind((await stored.run("dropped")).turnId, { files: false });
    await stored.run("later");
    await stored.close();
    const editor = await connect(backend, { transcriptStore, cwd });
    await editor.session(stored.id).load();
    expect(editor.said()).toBe("keptlater");
  });

  it("is resumed with no replay", async () => {
    const editor = await connect(echo());
    const session = await editor.open();
    await session.prompt("one");
    await session.call("close");
    await expect(session.prompt()).rejects.toMatchObject(NOT_FOUND);
    await session.call("resume", { cwd: editor.cwd });
    await session.prompt("two");
    expect(editor.said()).toBe("onetwo");
  });

  it("can be loaded while it is open here, in the mode that it is in, but not from elsewhere", async () => {
    const editor = await connect(echo());
    const session = await editor.open();
    await session.call("set_mode", { modeId: "read" });
    expect((await session.load()).modes.currentModeId).toBe("read");
    const other = (await connect(echo(), { transcriptStore: editor.store })).session(session.id);
    for (const attempt of [() => other.load(), () => other.call("delete")])
      await expect(attempt()).rejects.toMatchObject({ data: { code: "AGENT_SESSION_BUSY" } });
  });

  it("says which session was not found, and tells only of one that is stored to load it", async () => {
    const editor = await connect(echo());
    const nobody = editor.session("nobody");
    const unknown = {
      code: -32002,
      message: expect.stringContaining('"nobody" was not found'),
      data: { code: "AGENT_SESSION_NOT_FOUND", sessionId: "nobody" },
    };
    await expect(nobody.prompt()).rejects.toMatchObject(unknown);
    await expect(nobody.load()).rejects.toMatchObject(unknown);
    await expect(nobody.call("resume", { cwd: editor.cwd })).rejects.toMatchObject(unknown);
    await expect(nobody.call("set_mode", { modeId: "read" })).rejects.toMatchObject(unknown);
    await expect(editor.session("../up").prompt()).rejects.toThrow("was not found");
    const closed = await editor.open();
    await closed.call("close");
    await expect(closed.prompt()).rejects.toThrow("Load or resume it");
  });

  it("is not found under an unknown id, and an id is never a path", async () => {
    const editor = await connect(echo());
    await expect(editor.session("nobody").load()).rejects.toMatchObject(NOT_FOUND);
    await expect(editor.session("../up").load()).rejects.toMatchObject(INVALID);
  });

  it.for(["close", "delete"])("has its turn cancelled by %s, which can be repeated", async (method) => {
    const editor = await connect(echo());
    const session = await editor.open();
    const reply = session.prompt("hang");
    await editor.update("agent_message_chunk");
    expect([await session.call(method), await session.call(method)]).toEqual([{}, {}]);
    expect(await reply).toMatchObject({ stopReason: "cancelled" });
    expect((await editor.request("session/list", {})).sessions).toHaveLength(method === "close" ? 1 : 0);
  });

  it("is listed by directory, latest first, unless it is damaged or on another backend", async () => {
    const directory = tempDir();
    const transcriptStore = createFileTranscriptStore(directory);
    await (await connect(scriptedBackend([], { kind: "other" }), { transcriptStore })).open();
    writeFileSync(join(directory, "damaged.jsonl"), "not json\n\n");
    const editor = await connect(echo(), { transcriptStore });
    const [elsewhere, link] = [tempDir(), join(tempDir(), "link")];
    symlinkSync(editor.cwd, link);
    const [here, there] = [await editor.open(), await editor.open({ cwd: elsewhere })];
    await here.prompt("Fix\nit");

    const list = async (params: object) => (await editor.request("session/list", params)).sessions;
    expect(await list({})).toMatchObject([
      { sessionId: here.id, cwd: editor.cwd, title: "Fix it" },
      { sessionId: there.id, cwd: elsewhere },
    ]);
    expect(await list({ cwd: link })).toMatchObject([{ sessionId: here.id }]);
    await expect(list({ cursor: "2" })).rejects.toMatchObject(INVALID);
  });

  it("is out of reach outside the root, through a link too", async () => {
    const outside = await connect(echo());
    const { id } = await outside.open();
    await outside.disconnect();
    const root = tempDir({ "app/a": "" });
    symlinkSync(outside.cwd, join(root, "link"));
    const editor = await connect(echo(), { root, cwd: join(root, "app"), transcriptStore: outside.store });

    await expect(editor.open({ cwd: join(root, "link") })).rejects.toMatchObject(INVALID);
    await expect(editor.session(id).load()).rejects.toMatchObject(NOT_FOUND);
    await editor.session(id).call("delete");
    const inside = await editor.open();
    expect((await editor.request("session/list", {})).sessions).toMatchObject([{ sessionId: inside.id }]);
    expect(await (outside.store as any).list()).toContain(id);
  });
});

describe("modes", () => {
  it("are the profiles up to the server's, by either method", async () => {
    const session = await (await connect(echo())).open();
    expect(session.opened.modes).toMatchObject({
      currentModeId: "ask",
      availableModes: [{ id: "none" }, { id: "read" }, { id: "ask" }],
    });
    await expect(session.call("set_mode", { modeId: "full" })).rejects.toMatchObject(INVALID);
    await expect(session.call("set_config_option", { configId: "mode", value: "full" })).rejects.toMatchObject(INVALID);
    const { configOptions } = await session.call("set_config_option", { configId: "mode", value: "none" });
    expect(configOptions).toMatchObject([{ id: "mode", category: "mode", currentValue: "none" }]);
  });

  it("hold for a prompt that is sent straight after, and keep the conversation", async () => {
    const backend = native([write("a"), "One", write("b"), "Two", write("c"), "Three"]);
    const editor = await connect(backend, { profile: "full" });
    const session = await editor.open();
    await session.prompt("Remember marzipan");
    await Promise.all([session.call("set_mode", { modeId: "read" }), session.prompt()]);
    const asked = Promise.all([session.call("set_mode", { modeId: "ask" }), session.prompt()]);
    (await editor.asked()).reply(selected("allow"));
    await asked;
    expect(["a", "b", "c"].map((name) => existsSync(join(editor.cwd, name)))).toEqual([true, false, true]);
    expect(editor.updates("current_mode_update")).toMatchObject([{ currentModeId: "read" }, { currentModeId: "ask" }]);
    expect(JSON.stringify(backend.requests.at(-1))).toContain("marzipan");
  });

  it("do not let the client approve what the server's rules deny", async () => {
    const editor = await connect(native([write("a"), "Done"]), {
      profile: "full",
      permissions: { allow: [{ kind: "read" }] },
    });
    const session = await editor.open();
    await session.call("set_mode", { modeId: "ask" });
    await session.prompt();
    expect(editor.updates("tool_call_update").at(-1).status).toBe("failed");
    expect(existsSync(join(editor.cwd, "a"))).toBe(false);
  });

  it("cancel a turn that runs wider, even one that has yet to start", async () => {
    const editor = await connect(echo(), { profile: "full" });
    const session = await editor.open();
    const running = session.prompt("hang");
    await editor.update("agent_message_chunk");
    const mode = (modeId: string) => session.call("set_mode", { modeId });
    const replies = await Promise.all([running, mode("read"), mode("full"), session.prompt("hang"), mode("ask")]);
    expect(replies.flatMap(({ stopReason }) => stopReason ?? [])).toEqual(["cancelled", "cancelled"]);
  });

  it("wait for a turn that runs narrower", async () => {
    const held = gate();
    const editor = await connect(scriptedBackend([[held.step]]));
    const session = await editor.open();
    await session.call("set_mode", { modeId: "read" });
    const [reply, widened] = [session.prompt(), session.call("set_mode", { modeId: "ask" })];
    await editor.request("session/list", {});
    expect(editor.updates("current_mode_update")).toHaveLength(1);
    held.open();
    expect(await Promise.all([reply, widened])).toMatchObject([{ stopReason: "end_turn" }, {}]);
  });

  it("stay as they were when the session cannot open in the new one", async () => {
    const refusal = new SandboxUnavailableError({ message: "read needs a sandbox." });
    const picky = Layer.effect(
      AgentBackend,
      AgentBackend.useSync(({ kind, open }) => ({
        kind,
        open: (context) => (context.profile === "read" ? Effect.fail(refusal) : open(context)),
      })),
    );
    const session = await (await connect(Layer.provide(picky, echo()))).open();
    await expect(session.call("set_mode", { modeId: "read" })).rejects.toMatchObject({ message: refusal.message });
    expect(await session.prompt()).toMatchObject({ stopReason: "end_turn" });
  });
});

it("lets the client choose among the server's models, and keeps the choice", async () => {
  const editor = await connect(native([]), { models: ["scripted/large"] });
  const session = await editor.open();
  const choose = (value: string, configId = "model") => session.call("set_config_option", { configId, value });
  const options = [{ value: "scripted/model" }, { value: "scripted/large" }];
  expect(session.opened.configOptions[1]).toMatchObject({ category: "model", currentValue: "scripted/model", options });
  await expect(choose("scripted/dear")).rejects.toMatchObject(INVALID);
  await expect(choose("high", "effort")).rejects.toMatchObject(INVALID);
  await choose("scripted/large");
  expect((await choose("read", "mode")).configOptions[1]).toMatchObject({ currentValue: "scripted/large", options });
});
