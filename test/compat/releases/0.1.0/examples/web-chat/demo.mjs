// What runs without --model or --agent: the real loop and tools, on a scripted model and a scratch project.
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createMemoryTranscriptStore } from "turnwise";
import { scriptedModelBackend } from "turnwise/testing";

const CART = `export function total(items, discount = 0) {
  const sum = items.reduce((sum, item) => sum + item.price, 0);
  return sum - discount;
}
`;

const REPLIES = [
  {
    text: "I'll start with how the total is worked out.",
    tool: [
      { name: "Grep", input: { pattern: "function total" } },
      { name: "Read", input: { file_path: "cart.js" } },
    ],
  },
  {
    text: "There are two bugs: the sum ignores each item's quantity, and a large discount makes the total negative. This fixes both.",
    tool: {
      name: "Edit",
      input: {
        file_path: "cart.js",
        old_string: "item.price, 0);\n  return sum - discount;",
        new_string: "item.price * item.quantity, 0);\n  return Math.max(0, sum - discount);",
      },
    },
  },
  "That is the end of the script. Start the server with --model or --agent to talk to a real one.",
];

const reply = ({ messages }) => REPLIES[messages.filter(({ role }) => role === "assistant").length] ?? REPLIES.at(-1);

export function demo() {
  const root = mkdtempSync(join(tmpdir(), "turnwise-web-chat-"));
  process.once("exit", () => rmSync(root, { recursive: true }));
  return {
    // The script runs no command, so it can do without a sandbox.
    backend: scriptedModelBackend(Array(1000).fill(reply), { price: { input: 3, output: 15 }, allowUnsandboxed: true }),
    transcriptStore: createMemoryTranscriptStore(),
    session: ({ sessionId }) => {
      const workdir = join(root, sessionId);
      if (!existsSync(workdir)) {
        mkdirSync(workdir);
        writeFileSync(join(workdir, "cart.js"), CART);
      }
      return { profile: "ask", workdir };
    },
  };
}
