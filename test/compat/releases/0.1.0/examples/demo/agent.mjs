// A whole ACP agent, with no model: it reads greet.js, asks to fix its typo, and does so if it may.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { agent, ndJsonStream } from "@agentclientprotocol/sdk";

const sessionId = "demo";
let path;

async function prompt({ client }) {
  const update = (update) => client.notify("session/update", { sessionId, update });
  const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

  const oldText = await readFile(path, "utf8");
  await update({ sessionUpdate: "tool_call", toolCallId: "1", title: "Read", kind: "read", status: "completed" });

  const newText = oldText.replace("Helo", "Hello");
  const toolCall = {
    toolCallId: "2",
    title: "Edit greet.js",
    kind: "edit",
    content: [{ type: "diff", path, oldText, newText }],
  };
  await update({ sessionUpdate: "tool_call", status: "pending", ...toolCall });
  const options = [
    { optionId: "yes", name: "Allow", kind: "allow_once" },
    { optionId: "no", name: "Deny", kind: "reject_once" },
  ];
  const { outcome } = await client.request("session/request_permission", { sessionId, toolCall, options });
  const allowed = outcome.optionId === "yes";
  if (allowed) await writeFile(path, newText);
  await update({ sessionUpdate: "tool_call_update", toolCallId: "2", status: allowed ? "completed" : "failed" });

  await say(allowed ? "Fixed the typo." : "I left the file alone.");
  return { stopReason: outcome.outcome === "cancelled" ? "cancelled" : "end_turn" };
}

agent({ name: "demo" })
  .onRequest("initialize", () => ({ protocolVersion: 1 }))
  .onRequest("session/new", ({ params }) => {
    path = join(params.cwd, "greet.js");
    return { sessionId };
  })
  .onRequest("session/prompt", prompt)
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
