// A host that plays one scene while a second session takes turn after turn, and prints what came of both.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import {
  acpBackend,
  type AgentSession,
  createAgentSession,
  createFileTranscriptStore,
  createMemoryTranscriptStore,
  nativeBackend,
} from "../../src/index.ts";
import { startHttpServer } from "../../src/server.ts";
import { scriptedBackend, scriptedModelBackend } from "../../src/testing.ts";

const [scene, workdir, ...args] = process.argv.slice(2) as [keyof typeof scenes, string, ...Array<string>];

const open = (backend, profile: "none" | "full" = "full") =>
  createAgentSession({ backend, profile, workdir, transcriptStore: createMemoryTranscriptStore() });

/** How a turn ended, and the results of its calls. */
async function turn(session: AgentSession, text: string) {
  const results: Array<string> = [];
  for await (const event of session.send(text)) {
    if (event.type === "tool_result") results.push(event.preview.slice(0, 100));
    if (event.type === "turn_end") return { status: event.status, error: event.error, results };
  }
  throw new Error("The turn had no end.");
}

const calling = async (...tools: Array<{ name: string; input: Record<string, unknown> }>) =>
  open(scriptedModelBackend([...tools.map((tool) => ({ tool })), "Done"], { allowUnsandboxed: true }));

/** Each prompt, and then one that is answered as usual. */
async function inOrder(session: AgentSession, prompts: Array<string>) {
  const ends = {};
  for (const prompt of [...prompts, "hello"]) ends[prompt] = await turn(session, prompt);
  await session.close();
  return ends;
}

async function serve(script, options = {}) {
  const server = await startHttpServer({
    backend: scriptedBackend(script),
    transcriptStore: createFileTranscriptStore(`${workdir}/store`),
    session: { profile: "none" },
    ...options,
  });
  const headers = { authorization: `Bearer ${server.token}`, "content-type": "application/json" };
  const post = (path: string, body: object) =>
    fetch(server.url + path, { method: "POST", headers, body: JSON.stringify(body) });
  const path = `/sessions/${(await (await post("/sessions", {})).json()).sessionId}`;
  const raw = (request: string, more = "") => {
    const socket = connect(Number(new URL(server.url).port), "127.0.0.1").on("error", () => {});
    socket.write(`${request} HTTP/1.1\r\nHost: localhost\r\nAuthorization: ${headers.authorization}\r\n${more}\r\n`);
    return socket;
  };
  const get = (tail: string) => fetch(server.url + path + tail, { headers });
  return { server, path, post, raw, get };
}

const scenes = {
  async commands() {
    const commands = [
      "cd a;".repeat(2000),
      `find ${"a ".repeat(30_000)}${"-delete ".repeat(8000)}`,
      `find ${"a ".repeat(30_000)}-exec ls ${"{} ".repeat(20_000)}`,
      "$(".repeat(60_000),
    ];
    const session = await calling(...commands.map((command) => ({ name: "Bash", input: { command } })));
    return turn(session, "Go").finally(() => session.close());
  },

  async replace() {
    writeFileSync(`${workdir}/big.txt`, "const a = 1;\n".repeat(1_000_000));
    const input = { file_path: "big.txt", old_string: "const", new_string: "let", replace_all: true };
    const session = await calling({ name: "Edit", input });
    const end = await turn(session, "Go").finally(() => session.close());
    return { ...end, right: readFileSync(`${workdir}/big.txt`, "utf8") === "let a = 1;\n".repeat(1_000_000) };
  },

  async model(baseUrl: string, ...prompts: Array<string>) {
    const catalogOverrides = [{ provider: "local", baseUrl }];
    const backend = nativeBackend({ model: "local/endless", catalogOverrides, retry: { maxAttempts: 1 } });
    return inOrder(await open(backend, "none"), prompts);
  },

  async agent(script: string, prompt: string) {
    const agent = { agentId: "endless", command: process.execPath, args: [script] };
    return inOrder(await open(acpBackend({ agent, allowUnsandboxed: true })), [prompt]);
  },

  async followers() {
    const plan = {
      emit: { type: "plan", entries: [{ content: "x".repeat(1e5), status: "pending", priority: "low" }] },
    };
    const { server, path, post, raw, get } = await serve([Array.from({ length: 200 }, () => plan)]);
    await post(`${path}/turns`, { text: "Go" });
    while ((await (await get("")).json()).running) await setTimeout(50);
    const sockets = Array.from({ length: 80 }, () => raw(`GET ${path}/events`));
    await Promise.all(sockets.map((socket) => once(socket, "readable")));
    const log = await (await get("/events?follow=false")).text();
    for (const socket of sockets) socket.destroy();
    await server.close();
    return { plans: log.split('"type":"plan"').length - 1 };
  },

  async bodies() {
    const { server, path, post, raw } = await serve([], { bodyTimeoutMs: 2000 });
    const slow = raw(`POST ${path}/turns`, "Content-Type: application/json\r\nContent-Length: 100000\r\n");
    const drip = setInterval(() => slow.write(" "), 50);
    const [answer, closed] = [once(slow, "data"), new Promise((resolve) => slow.on("close", resolve))];
    const refusal = async (tail: string, body: object) => {
      const response = await post(path + tail, body);
      return { status: response.status, text: await response.text() };
    };
    const keys = Object.fromEntries(Array.from({ length: 80_000 }, (_, index) => [`k${index}`, 0]));
    const refusals = [
      await refusal("/turns", { text: "Go", ...keys }),
      await refusal("/answers", { requestId: "a", decision: "allow", ...keys }),
      await refusal("/turns", { text: "Go", ["k".repeat(1e6)]: 0 }),
    ];
    await closed;
    clearInterval(drip);
    await server.close();
    return { refusals, trickle: String(await answer) };
  },
};

const bystander = await open(scriptedBackend(() => "Here"));
const playing = { isOver: false };
const played = (scenes[scene] as (...given: Array<string>) => Promise<unknown>)(...args).finally(
  () => (playing.isOver = true),
);
const answers: Array<string> = [];
while (!playing.isOver) answers.push((await Promise.all([turn(bystander, "Still there?"), setTimeout(20)]))[0].status);
await bystander.close();
const peakMb = Math.round(process.resourceUsage().maxRSS / 1024);
console.log(JSON.stringify({ result: await played, answers, peakMb }));
