// Fills a store with sessions, and is killed with two of them in mid-turn. Each turn has a fruit, by which a later
// request shows what was remembered.
import { mkdirSync, rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { Effect, Layer } from "effect";
import { type AgentSessionOptions, createAgentSession, createFileTranscriptStore, nativeBackend } from "turnwise";
import { type LanguageModel, Model } from "turnwise/effect";
import { createHttpHandler } from "turnwise/server";
import { createPostgresTranscriptStore, createSqliteTranscriptStore } from "turnwise/sql";
import { ScriptedModel, type ScriptedModelStep } from "turnwise/testing";
import { agree, all, clock } from "./common.ts";
import { ACP_WORKDIR, agentBackend, type Prompted } from "./loopback.ts";

// A lease names its host, and a transcript its workdir.
os.hostname = () => "writer";
syncBuiltinESMExports();
const workdir = "/tmp/turnwise-project";
rmSync(workdir, { recursive: true, force: true });
mkdirSync(workdir);

const location = process.argv[2]!;
const transcriptStore = location.startsWith("postgres:")
  ? createPostgresTranscriptStore(location)
  : (location.endsWith(".db") ? createSqliteTranscriptStore : createFileTranscriptStore)(location);

/** Signs its thinking, as providers do. */
const signing = (model: LanguageModel): LanguageModel => ({
  ...model,
  generate: (request, listener) =>
    Effect.map(model.generate(request, listener), (reply) => ({
      ...reply,
      content: reply.content.map((part) =>
        part.type === "thinking" ? { ...part, seal: { signature: "quince" } } : part,
      ),
    })),
});

const native = (...steps: Array<ScriptedModelStep>) =>
  nativeBackend({ model: "scripted/model", allowUnsandboxed: true, retry: { baseDelayMs: 1 } }).pipe(
    Layer.provide(
      Layer.effect(
        Model,
        Model.useSync(({ open }) => Model.of({ open: (name, session) => Effect.map(open(name, session), signing) })),
      ),
    ),
    Layer.provide(ScriptedModel.layer(steps, { price: { input: 3, output: 15 }, contextWindow: 100_000 })),
  );

const open = (sessionId: string, options: Pick<AgentSessionOptions, "backend"> & Partial<AgentSessionOptions>) =>
  createAgentSession({ sessionId, transcriptStore, profile: "ask", workdir, tools: [clock], ...options });
const openAgent = (sessionId: string, act: (prompted: Prompted) => unknown) =>
  open(sessionId, { backend: agentBackend(0.25, act), workdir: ACP_WORKDIR, tools: [] });
const write = (file_path: string) => ({ name: "Write", input: { file_path, content: "banana\n" } });

async function askToRun({ connection, sessionId, update }: Prompted) {
  const toolCall = {
    toolCallId: "run",
    title: "npm test",
    kind: "execute",
    rawInput: { command: "npm test" },
  } as const;
  await update({ sessionUpdate: "tool_call", ...toolCall });
  const options = (["allow_once", "reject_once"] as const).map((kind) => ({ optionId: kind, name: kind, kind }));
  await connection.requestPermission({ sessionId, toolCall, options });
  await update({ sessionUpdate: "tool_call_update", toolCallId: "run", status: "completed", rawOutput: "Passed" });
}

{
  await using session = await open("native", {
    metadata: { ticket: 7, tags: ["é", null] },
    permissions: { deny: [{ title: "ls" }] },
    backend: native(
      { text: "Broken o", error: { reason: "unavailable" } },
      { thinking: "A file, then.", text: ["I will ", "write it."], tool: [write("a.txt"), { name: "clock" }] },
      { tool: [write("b.txt"), { name: "Bash", input: { command: "ls" } }] },
      { tool: { name: "AskUser", input: { question: "Which?", choices: ["cherry", "none"] } } },
      {
        text: "NUL \0, half a pair \ud83d, 🍊, 'quotes';\r\n\u2028",
        usage: { inputTokens: 9, outputTokens: 8, cacheRead: 7 },
      },
      { text: "Half of", hang: true },
      { error: { reason: "rejected" } },
    ),
  });
  const content = [{ type: "image", mimeType: "image/gif", data: "R0lGODlh" }] as const;
  for await (const event of session.send("Write apple", { content })) {
    if (event.type === "question") session.answer(event.requestId, { text: "cherry" });
    if (event.type !== "approval_requested" || !event.answerable) continue;
    const allow = event.title.includes("a.txt");
    if (allow) await session.steer("Mind the damson");
    session.answer(
      event.requestId,
      allow ? { decision: "allow" } : { decision: "deny", reason: "One elderberry is enough" },
    );
  }
  for await (const event of session.send("Stop at fig")) if (event.type === "text_delta") session.cancel();
  await agree(session, "Fail at grape");
  await session.configure({ effort: "high" });
}
{
  const full = { text: "Noted.", usage: { inputTokens: 90_000, outputTokens: 1 } };
  await using session = await open("compacted", { backend: native(full, "A summary: banana.", "Going on.") });
  await agree(session, "Note apple");
  await agree(session, "Note cherry");
}
{
  let prompts = 0;
  await using session = await openAgent("acp", async (prompted) => {
    if (++prompts > 1) return;
    const { connection, sessionId, update } = prompted;
    await update({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text: "Tests first." } });
    await update({ sessionUpdate: "plan", entries: [{ content: "Test", priority: "high", status: "in_progress" }] });
    await update({ sessionUpdate: "session_info_update", title: "Testing" });
    await connection.readTextFile({ sessionId, path: "/elsewhere" }).catch(() => {});
    await session.steer("Mind the banana");
    await askToRun(prompted);
    const properties = { fruit: { type: "string", enum: ["cherry", "none"] } } as never;
    const requestedSchema = { type: "object", properties } as const;
    await connection.createElicitation({ sessionId, mode: "form", message: "Which?", requestedSchema });
  });
  await agree(session, "Test apple");
  await session.configure({ mode: "ask" });
}
{
  await using session = await openAgent("handed-off", () => {});
  await agree(session, "Note apple");
  await session.handOff(native("Taken over."));
  await agree(session, "Note banana");
}
{
  // Its digest has yet to be sent.
  await using session = await open("handed-off-last", { backend: native("Noted."), workdir: ACP_WORKDIR, tools: [] });
  await agree(session, "Note apple");
  await session.handOff(agentBackend(0, () => {}));
}
await (await open("empty", { backend: native() })).close();
{
  await using server = await createHttpHandler({
    backend: native("Served."),
    transcriptStore,
    session: { profile: "ask", workdir },
    authorize: () => "ada",
  });
  const headers = { "content-type": "application/json" };
  const call = (path: string, body?: object) =>
    server.fetch(
      new Request(`http://localhost${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) }),
    );
  const { sessionId } = (await (await call("/sessions", { profile: "read" })).json()) as { sessionId: string };
  await call(`/sessions/${sessionId}/turns`, { text: "Serve apple" });
  for await (const text of (await call(`/sessions/${sessionId}/events`)).body!.pipeThrough(new TextDecoderStream())) {
    if (text.includes('"turn_end"')) break;
  }
}

const killed = await open("killed", { backend: native("Noted.", { text: "Writing.", tool: write("c.txt") }) });
await agree(killed, "Note apple");
const waiting = [killed, await openAgent("killed-acp", askToRun)].map(
  (session) =>
    new Promise((resolve) => {
      void all(session.send("Go on to cherry"));
      void (async () => {
        for await (const { type } of session.events({ follow: true })) if (type === "approval_requested") resolve(type);
      })();
    }),
);
await Promise.all(waiting);
rmSync(workdir, { recursive: true });
process.kill(process.pid, "SIGKILL");
