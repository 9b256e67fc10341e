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

const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));

let calls = 0;
/** Asks to run a command, in new words each time, and fences its output as Claude's adapter does. */
async function command(input, output) {
  const toolCallId = `command${++calls}`;
  const toolCall = {
    toolCallId,
    title: input.command,
    kind: "execute",
    rawInput: { ...input, description: toolCallId },
  };
  update({ sessionUpdate: "tool_call", ...toolCall });
  send({ id: "ask", method: "session/request_permission", params: { sessionId, toolCall, options } });
  const allowed = (await next("ask")).result.outcome.optionId === "allow_once";
  const content = [{ type: "content", content: { type: "text", text: `\`\`\`console\n${output}\`\`\`` } }];
  update({ sessionUpdate: "tool_call_update", toolCallId, status: allowed ? "completed" : "failed", content });
  say(allowed ? `Ran ${calls}.` : "Not run.");
}

const models = {
  currentModelId: "small",
  availableModels: ["small", "large"].map((modelId) => ({ modelId, name: modelId })),
};
const availableCommands = ["review", "cost"].map((name) => ({ name, description: `The agent's ${name}` }));
/** Like real agents, it lists its commands only after it has answered. */
function opened() {
  setImmediate(() => update({ sessionUpdate: "available_commands_update", availableCommands }));
  return { sessionId, models };
}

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
    update({ sessionUpdate: "tool_call", ...toolCall });
    send({ id: "ask", method: "session/request_permission", params: { sessionId, toolCall, options } });
    const allowed = (await next("ask")).result.outcome.optionId === "allow_once";
    if (allowed) writeFileSync(path, "new\n");
    update({ sessionUpdate: "tool_call_update", toolCallId: "call", status: allowed ? "completed" : "failed" });
    say(allowed ? "Edited." : "Left alone.");
  },
  here: () => command({ command: "make" }, "built\n"),
  there: () => command({ command: "make", cwd: "/elsewhere" }, "built\n"),
  loudly: () => command({ command: "make all" }, Array.from({ length: 2000 }, (_, line) => `line ${line}\n`).join("")),
  which: () => say(models.currentModelId),
  prompt: (text) => say(text),
};

const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { sessionCapabilities: { resume: {} } } }),
  "session/new": opened,
  "session/resume": opened,
  "session/set_model": ({ modelId }) => ((models.currentModelId = modelId), {}),
  "session/prompt": async ({ prompt }) => {
    const { text } = prompt.at(-1);
    const act = acts[text.split(/\s/).at(-1)] ?? (() => say(`You said: ${text.split("\n").at(-1)}`));
    return { stopReason: (await act(text)) === "cancelled" ? "cancelled" : "end_turn" };
  },
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const frame = JSON.parse(line);
  const method = methods[frame.method];
  if (method) send({ id: frame.id, result: await method(frame.params) });
  else waiting.get(frame.method ?? frame.id)?.(frame);
});
