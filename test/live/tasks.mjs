// Each task's `run` gets `send`, which returns a turn's events, and says whether the model did what was asked.
import { readFileSync } from "node:fs";
import { join } from "node:path";

const end = (events) => events.at(-1);
const has = (events, type) => events.some((event) => event.type === type);

const SUM = "export function sum(a, b) {\n  return a - b;\n}\n";
const TEST = `import assert from "node:assert";\nimport { sum } from "./sum.mjs";\n\nassert.equal(sum(2, 3), 5);\n`;
const NOTES = Array.from({ length: 40 }, (_, n) => `Shelf ${n + 1} was checked, and nothing on it needs ordering.`);

export const TASKS = {
  read: {
    title: "answer from a file",
    profile: "read",
    files: { "config.ini": "[server]\nport = 48213\n" },
    run: async ({ send }) => end(await send("Read the file config.ini and tell me the port.")).output.includes("48213"),
  },

  fix: {
    title: "fix a failing test behind an approval",
    profile: "ask",
    files: { "sum.mjs": SUM, "test.mjs": TEST },
    async run({ send, session, workdir }) {
      const events = await send(
        "`node test.mjs` fails because of a bug in sum.mjs. Read sum.mjs, then edit it to fix the bug.",
        (event) => {
          if (event.type === "approval_requested") session.answer(event.requestId, { decision: "allow" });
        },
      );
      // Read, not run: this is outside the sandbox, and a model wrote it.
      return (
        has(events, "approval_requested") &&
        /return (a \+ b|b \+ a)/.test(readFileSync(join(workdir, "sum.mjs"), "utf8"))
      );
    },
  },

  cancel: {
    title: "cancel and go on",
    profile: "none",
    async run({ send, session }) {
      const first = await send("My name is Marisol. Write me a long story about a lighthouse.", (event) => {
        if (event.type === "text_delta") void session.cancel();
      });
      const second = await send("Forget the story. What is my name?");
      return end(first).status === "cancelled" && end(second).output.includes("Marisol");
    },
  },

  compact: {
    title: "compact",
    profile: "none",
    backend: { modelInfo: { maxInputTokens: 3000 }, compaction: { threshold: 0.15 } },
    async run({ send }) {
      await send(
        `The door code is 7731. Remember it.\n\n${NOTES.join("\n")}\n\nRemember the door code, and reply only with OK.`,
      );
      const events = await send("What is the door code?");
      return has(events, "compaction") && end(events).output.includes("7731");
    },
  },
};
