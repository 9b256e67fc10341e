#!/usr/bin/env node
// A small ACP agent. The prompt's last word says what it does.
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const sessionId = "small";
const send = (frame) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);
const update = (update) => send({ method: "session/update", params: { sessionId, update } });
const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

const waiting = new Map();
const next = (key) => new Promise((resolve) => waiting.set(key, resolve));

const acts = {
  whoami: () =>
    say(JSON.stringify({ args: process.argv.slice(2), a: process.env.A, b: process.env.B, c: process.env.C })),
  crash: () => process.exit(3),
  async hang() {
    say(`pid ${process.pid}\n`);
    await next("session/cancel");
    return "cancelled";
  },
  async deaf() {
    say(`pid ${process.pid}\n`);
    await next("nothing");
  },
  async edit() {
    const path = `${process.cwd()}/note.txt`;
    const content = [{ type: "diff", path, oldText: "old\n", newText: "new\n" }];
    const toolCall = { toolCallId: "call", title: "Edit note.txt", kind: "edit", content };
    const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
    update({ sessionUpdate: "tool_call", ...toolCall });
    send({ id: "ask", method: "session/request_permission", params: { sessionId, toolCall, options } });
    const allowed = (await next("ask")).result.outcome.optionId === "allow_once";
    if (allowed) writeFileSync(path, "new\n");
    update({ sessionUpdate: "tool_call_update", toolCallId: "call", status: allowed ? "completed" : "failed" });
    say(allowed ? "Edited." : "Left alone.");
  },
};

const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { sessionCapabilities: { resume: {} } } }),
  "session/new": () => ({ sessionId }),
  "session/resume": () => ({}),
  "session/prompt": async ({ prompt }) => {
    const { text } = prompt.at(-1);
    const act = acts[text.split(/\s/).at(-1)] ?? (() => say(`You said: ${text.split("\n").at(-1)}`));
    return { stopReason: (await act()) === "cancelled" ? "cancelled" : "end_turn" };
  },
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const frame = JSON.parse(line);
  const method = methods[frame.method];
  if (method) send({ id: frame.id, result: await method(frame.params) });
  else waiting.get(frame.method ?? frame.id)?.(frame);
});
