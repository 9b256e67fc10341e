// npm run demo                                          two scripted runs, with no key
// npm run demo -- --agent claude                        a real ACP agent
// npm run demo -- --model anthropic/claude-sonnet-5-5   a real model, with the provider's usual variable as its key
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { acpBackend, customAcpAgent, nativeBackend } from "turnwise";
import { scriptedModelBackend } from "turnwise/testing";
import { fixTypo, print } from "./app.mjs";

const scratch = await mkdtemp(join(tmpdir(), "turnwise-demo-"));
const stateDir = join(scratch, "state");

/** The scripted runs use a sandbox where one works, and go on without where none does. */
function scriptedRuns() {
  const edit = { file_path: "greet.js", old_string: "Helo", new_string: "Hello" };
  const script = [
    { tool: { name: "Read", input: { file_path: "greet.js" } } },
    { tool: { name: "Edit", input: edit } },
    "Fixed the typo.",
  ];
  const args = [fileURLToPath(new URL("agent.mjs", import.meta.url))];
  const agent = customAcpAgent({ agentId: "demo", command: process.execPath, args });
  const wherePossible = { sandbox: {}, allowUnsandboxed: true };
  return [
    { title: "The native backend, on a scripted model", backend: scriptedModelBackend(script, wherePossible) },
    {
      title: "The ACP backend, on the bundled scripted agent",
      backend: acpBackend({ agent, stateDir, ...wherePossible }),
    },
  ];
}

async function askPerson() {
  if (!process.stdin.isTTY) return "deny";
  const terminal = createInterface(process.stdin, process.stdout);
  const reply = await terminal.question("Allow? [y/N] ").finally(() => terminal.close());
  return /^y/i.test(reply) ? "allow" : "deny";
}

try {
  const { agent, model } = parseArgs({ options: { agent: { type: "string" }, model: { type: "string" } } }).values;
  const real = agent
    ? acpBackend({ agent, model, stateDir })
    : model && nativeBackend({ model, credentials: { kind: "env" } });
  const decide = real ? askPerson : () => "allow";
  const runs = real ? [{ title: agent ?? model, backend: real }] : scriptedRuns();

  for (const [index, { title, backend }] of runs.entries()) {
    const workdir = join(scratch, `project-${index}`);
    await mkdir(workdir);
    await writeFile(join(workdir, "greet.js"), "export const greet = (name) => `Helo, ${name}!`;\n");
    print(`\n== ${title} ==\n`);
    await fixTypo({ backend, workdir, decide });
    print(`greet.js is now: ${await readFile(join(workdir, "greet.js"), "utf8")}`);
  }
} catch (error) {
  print(`${error.message}\n`);
  process.exitCode = 1;
} finally {
  await rm(scratch, { recursive: true, force: true });
}
