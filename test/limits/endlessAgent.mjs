// An ACP agent that answers a prompt, which names a kind of update, with such updates until it is cancelled.
import { once } from "node:events";
import { createInterface } from "node:readline";

const sessionId = "session-1";
const write = async (frame) =>
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`) || (await once(process.stdout, "drain"));
const text = "word ".repeat(4000);
const updates = {
  text: () => ({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } }),
  plans: () => ({ sessionUpdate: "plan", entries: [{ content: text, status: "pending", priority: "low" }] }),
};
let cancelled = false;

const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: {} }),
  "session/new": () => ({ sessionId }),
  async "session/prompt"({ prompt }) {
    const update = updates[prompt[0].text];
    for (cancelled = false; update !== undefined;) {
      await write({ method: "session/update", params: { sessionId, update: update() } });
      await new Promise(setImmediate);
      if (cancelled) return { stopReason: "cancelled" };
    }
    return { stopReason: "end_turn" };
  },
};

createInterface(process.stdin)
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method === "session/cancel") cancelled = true;
    else if (method in methods) await write({ id, result: await methods[method](params) });
  })
  .on("close", () => process.exit(0));
