// Runs the examples that need no browser.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { isKnown, report } from "../app/common.ts";

async function linesOf(example: string) {
  const path = fileURLToPath(new URL(`../examples/${example}`, import.meta.url));
  return (await promisify(execFile)(process.execPath, [path])).stdout.trim().split("\n");
}

report({
  "layers.ts runs": (await linesOf("layers.ts")).filter((type) => isKnown({ type })),
  "resume.ts runs": (await linesOf("resume.ts")).filter((line) => isKnown({ type: line.split(": ")[1] ?? "turn_end" })),
  "steps.ts runs": await linesOf("steps.ts"),
  // Whether a sandbox holds the writes depends on the machine.
  "the demo runs": (await linesOf("demo/main.mjs")).filter((line) => /^(==|→|  allow|Turn|greet\.js)/.test(line)),
});
