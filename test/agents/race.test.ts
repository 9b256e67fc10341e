import { execFileSync } from "node:child_process";
import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { acpBackend, bestOf, createFileTranscriptStore, nativeBackend } from "../../src/index.ts";
import { optionsFor } from "../support/models/providers.ts";
import { strictServer } from "../support/models/sessions.ts";
import { tempDir } from "../support/temp.ts";
import { agentRig } from "./rig.ts";

const PROJECT = {
  ".gitignore": "node_modules\n",
  "package.json": JSON.stringify({ type: "module", scripts: { test: "node sum.test.js" } }),
  "lib/sum/index.js": "export const sum = (a, b) => a - b;\n",
  "node_modules/five/index.js": "module.exports = 5;\n",
  "sum.test.js": `import { equal } from "node:assert";
import { writeFileSync } from "node:fs";
import five from "five";
import { sum } from "sum";
writeFileSync("coverage.txt", "100%");
equal(sum(2, 3), five);
`,
};

it("Claude, Codex and the native loop race on a failing test, and only applying the winner touches the source", async () => {
  const [claude, codex, native] = [await agentRig("claude"), await agentRig("codex"), await strictServer()];
  // Outside /tmp, so that the sandboxes can see the source, and have to keep the agents from writing it.
  const [workdir, copies] = [tempDir(PROJECT, "/var/tmp"), tempDir({}, "/var/tmp")];
  // As a workspace's package may be linked: by an absolute path into the source.
  symlinkSync(join(workdir, "lib/sum"), join(workdir, "node_modules/sum"));
  const env = { PATH: process.env.PATH, HOME: claude.home };
  const run = (command: string) => execFileSync("sh", ["-c", command], { cwd: workdir, env, stdio: "pipe" }).toString();
  const commit = "git -c user.name=A -c user.email=a@example.com commit -qam";
  run(`git init -q && git add . && ${commit} First`);
  expect(() => run("node sum.test.js")).toThrow("AssertionError");
  run("rm coverage.txt");
  const state = (path: string) => run(`find ${path} -printf '%p %s %m %C@\\n'`);
  const [before, repository] = [state("."), state(".git")];

  const edit = (operator: string) => `sed -i 's/a - b/a ${operator} b/' node_modules/sum/index.js`;
  const done = { text: "Done." };
  claude.model.script(claude.steps.shell(`${edit("+")} && echo Fixed > NOTES.md; touch ${workdir}/stray`), done);
  codex.model.script(codex.steps.shell(`${edit("+")} && ${commit} Fix && git log --format=%s`), done);
  native.script({ tool: { name: "Bash", input: { command: edit("*") } } }, done);

  const asked = new Set<string>();
  await using race = await bestOf({
    prompt: "Make the test pass.",
    workdir,
    backends: [
      acpBackend(claude.options),
      acpBackend(codex.options),
      nativeBackend(optionsFor("anthropic", native.url)),
    ],
    check: "npm test",
    profile: "ask",
    transcriptStore: createFileTranscriptStore(claude.transcripts),
    isolate: { dir: copies },
    checkpoints: { dir: tempDir() },
    onPermissionRequest: (_request, { label }) => (asked.add(label), { decision: "allow" }),
  });

  const rows = race.attempts.map(({ label, error, check, diff }) => [
    label,
    error?.message,
    check?.passed,
    diff?.files.map(({ path }) => path),
  ]);
  expect(rows).toEqual([
    ["claude", undefined, true, ["NOTES.md", "lib/sum/index.js"]],
    ["codex", undefined, true, ["lib/sum/index.js"]],
    ["native", undefined, false, ["lib/sum/index.js"]],
  ]);
  expect(race.attempts[2]!.check?.output).toContain("6 == 5");
  expect(codex.lastRequest()).toMatch(/Fix\\+nFirst/);
  expect(asked).toEqual(new Set(["claude", "codex", "native"]));
  // Codex reports no cost, so the total is only a floor.
  expect(race.spent.costSource).toBe("unpriced");
  expect(race.spent.costUsd).toBeCloseTo(race.attempts[0]!.spent.costUsd + race.attempts[2]!.spent.costUsd, 10);
  expect(race.spent.costUsd).toBeGreaterThan(0);
  expect(state(".")).toBe(before);

  expect(race.winner?.label).toBe("codex");
  expect(await race.winner?.session.apply()).toEqual({ applied: ["lib/sum/index.js"], conflicts: [], skipped: [] });
  expect(state(".git")).toBe(repository);
  expect(run("git status --short")).toBe(" M lib/sum/index.js\n");
  run("node sum.test.js");
  await race.close();
  expect(readdirSync(copies)).toEqual([]);
});
