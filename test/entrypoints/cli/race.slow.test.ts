import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { ModelRequest, Reply } from "../../support/models/server.ts";
import { needs } from "../../support/needs.ts";
import { hasProgram } from "../../support/processes.ts";
import { AGENT, bash, jsonLines, MODEL, useBin, userOf } from "./bin.ts";
import { terminal } from "./terminal.ts";

const bin = useBin();

const [HAIKU, UNPRICED] = ["anthropic/claude-haiku-4-5", "local/qwen"];
const RIGHT = bash("echo 5 > sum.txt");
const WRONG = bash("echo 6 > sum.txt");
const WORDY = bash("echo 5 > sum.txt; echo Fixed > NOTES.md");
const CHECK = ["--check", "cat sum.txt; touch coverage; grep -qx 5 sum.txt"];
const FULL = ["--profile", "full"];

/** A user who races these models. Each opens with its reply, and then says that it is done. */
async function racer(replies: Record<string, Reply | (() => Reply)>) {
  const user = await userOf(bin, [], { "sum.txt": "-1\n" });
  const step = ({ body, toolResult }: ModelRequest): Reply => {
    const [, reply] = Object.entries(replies).find(([model]) => model.endsWith(body.model))!;
    if (toolResult !== undefined) return { text: "Done." };
    return typeof reply === "function" ? reply() : reply;
  };
  user.model.script(...Array.from({ length: 20 }, () => step));
  user.configure({ baseUrls: { anthropic: `${user.model.url}/v1`, local: `${user.model.url}/v1` } });
  const args = ["race", ...Object.keys(replies).flatMap((model) => ["--model", model]), "--allow-unsandboxed", "Fix"];
  const root = join(user.home, ".local/state/turnwise/copies");
  return {
    ...user,
    args,
    race: (...more: Array<string>) => user.run([...args, ...more]),
    sum: () => readFileSync(join(user.workdir, "sum.txt"), "utf8"),
    copies: () => (existsSync(root) ? readdirSync(root).length : 0),
  };
}

test("the table has each attempt, the winner waits in its copy, and a loser's work can still be read", async () => {
  const user = await racer({ [HAIKU]: WRONG, [UNPRICED]: WORDY, [MODEL]: RIGHT });
  const { code, stdout, stderr } = await user.race(...CHECK, ...FULL);
  const rows = stdout
    .trimEnd()
    .split("\n")
    .map((row) => row.trim().split(/ {2,}/));
  const rest = [expect.stringMatching(/^[\d.]+s$/), expect.stringMatching(/^\w{8}$/)];
  expect(rows).toEqual([
    ["ATTEMPT", "TURN", "CHECK", "LINES", "COST", "TIME", "SESSION"],
    [HAIKU, "completed", "failed", "+1 -1 in 1 file", "$0.0028", ...rest],
    [UNPRICED, "completed", "passed", "+2 -1 in 2 files", "unknown", ...rest],
    [`* ${MODEL}`, "completed", "passed", "+1 -1 in 1 file", "$0.0084", ...rest],
  ]);
  expect(stderr).toContain(`[${HAIKU}] ● Bash echo 6 > sum.txt\n`);
  expect(stderr).toContain(`[${HAIKU}] The check failed.\n  │ 6\n`);
  expect(stderr).toContain("In all: over $0.0112");
  expect(stderr).not.toMatch(/[^\P{Cc}\n]|Resume session/u);
  expect([code, user.sum(), user.copies()]).toEqual([0, "-1\n", 1]);

  const loser = rows[1]!.at(-1)!;
  expect((await user.run(["sessions", "diff", loser])).stdout).toMatch(/--1\n\+6\n$/);
  expect((await user.run(["run", "--resume", loser, "Go"])).stderr).toContain("has been removed");
  const resumed = await user.run(["chat", "--continue", "--allow-unsandboxed"], { input: "" });
  expect(resumed.stderr).toContain(`--resume ${rows[3]!.at(-1)}`);
  await user.shell(/Take it: +(.*)/.exec(stderr)![1]!);
  expect([user.sum(), readdirSync(user.workdir)]).toEqual(["5\n", ["sum.txt"]]);
});

test("--apply takes the winner and leaves no copy, and --json never has an unknown cost as zero", async () => {
  const user = await racer({ [HAIKU]: WRONG, [UNPRICED]: RIGHT });
  const { code, stdout } = await user.race(...CHECK, "--allow", "execute", "--apply", "--json");
  const lines = jsonLines(stdout);
  const ends = lines.filter(({ type }) => type === "turn_end");
  expect(ends.map(({ label }) => label)).toEqual(expect.arrayContaining([HAIKU, UNPRICED]));
  expect(lines.at(-1)).toMatchObject({
    type: "race_end",
    winner: UNPRICED,
    costUsd: null,
    applied: ["sum.txt"],
    attempts: [
      { label: HAIKU, check: { passed: false }, costUsd: expect.closeTo(0.0028, 4) },
      { label: UNPRICED, check: { passed: true }, lines: 2, costUsd: null },
    ],
  });
  expect([code, user.sum(), user.copies()]).toEqual([0, "5\n", 0]);
});

test("an agent races itself and a model, and what no rule allows is denied", async () => {
  const user = await racer({ [MODEL]: RIGHT });
  const args = [...user.args.slice(0, -1), "--agent", AGENT, "--agent", AGENT, "--allow", "edit", "edit"];
  const { code, stdout, stderr } = await user.run(args);
  expect(stdout).toMatch(
    /\* agent\.mjs#1 +completed +- +\+1 -0.*\n {2}agent\.mjs#2 .*\n {2}anthropic\S+ +completed +- +none/,
  );
  expect(stderr).toMatch(/\]   denied: There is no terminal[^]*Nothing was checked/);
  expect(code).toBe(0);
});

test("with no winner it exits 1, and applies and keeps nothing", async () => {
  const user = await racer({ [HAIKU]: WRONG, [MODEL]: { status: 401 } });
  const { code, stdout } = await user.race(...CHECK, ...FULL, "--apply", "--json");
  expect(jsonLines(stdout).at(-1)).toMatchObject({
    winner: null,
    error: { code: "RACE_NO_WINNER" },
    attempts: [{ status: "completed" }, { status: "errored", error: { code: expect.any(String) } }],
  });
  expect([code, user.sum(), user.copies()]).toEqual([1, "-1\n", 0]);
});

test("a winner that conflicts with a person's edit exits 3, and its copy is kept", async () => {
  const edit = (): Reply => (writeFileSync(join(user.workdir, "sum.txt"), "mine\n"), RIGHT);
  const user = await racer({ [MODEL]: edit, [HAIKU]: WRONG });
  const { code, stderr } = await user.race(...CHECK, ...FULL, "--apply");
  expect(stderr).toMatch(/conflict sum\.txt[^]*Take it/);
  expect([code, user.sum(), user.copies()]).toEqual([3, "mine\n", 1]);
});

test("--max-cost covers the whole race, and a model with no price does not start under it", async () => {
  // The first reply uses it up, and that has to stop an attempt which has spent nothing.
  const user = await racer({ [MODEL]: RIGHT, [HAIKU]: { text: "Hm", hang: true }, [UNPRICED]: RIGHT });
  const { code, stdout, stderr } = await user.race(...FULL, "--max-cost", "0.004");
  expect(stderr).toContain(`[${HAIKU}] AGENT_SESSION_BUDGET_EXCEEDED`);
  expect(stderr).toContain("--max-cost cannot be held");
  expect(stdout).toMatch(/local\/qwen +did not start( +-){5}\n/);
  expect(code).toBe(1);
});

test("SIGINT stops the race, applies nothing, and keeps the best that had finished", async () => {
  const user = await racer({ [MODEL]: RIGHT, [HAIKU]: { text: "Hm", hang: true } });
  const { child, output, ended } = user.start([...user.args, ...CHECK, ...FULL, "--apply", "--json"]);
  await expect.poll(() => output.stderr, { timeout: 60_000 }).toContain("completed, check passed");
  child.kill("SIGINT");
  const { code, stdout, stderr } = await ended;
  expect(stderr).toMatch(/The race was stopped.*\$0\.0\d+[^]*had finished[^]*Take it/);
  expect(jsonLines(stdout).at(-1)).toMatchObject({ type: "race_end", error: { code: "AGENT_SESSION_TURN_CANCELLED" } });
  expect([code, user.sum(), user.copies()]).toEqual([130, "-1\n", 1]);
});

test("a terminal has a live line for each attempt, is asked by name, and is left clean by Ctrl-C", async (context) => {
  needs(context, hasProgram("tmux"), "tmux");
  const user = await racer({ [MODEL]: RIGHT, [HAIKU]: { text: "Hm", hang: true } });
  const race = terminal(user, [...user.args, ...CHECK]);
  await race.enter(/^\[anthropic\/claude-sonnet-4-6\] \? echo 5 > sum\.txt\n {2}Allow\? .*$/, "y");
  await race.enter(/y\n.*sonnet-4-6 +\$0\.0084 +completed, check passed\n.*haiku-4-5 .*working\n.*Ctrl-C.*$/, "stray");
  race.press("C-c");
  await race.sees(/The race was stopped[^]*\nexit 130$/);
  expect(race.text()).not.toMatch(/working|check passed|stray/);
});

test.for<[Array<string>, string]>([
  [["--model", MODEL, ...FULL], "two or more"],
  [["--model", MODEL, "--model", HAIKU], "Give --allow edit"],
  [["--model", MODEL, "--model", HAIKU, "--profile", "read"], "changes no files"],
  [["--model", MODEL, "--model", HAIKU, ...FULL, "--check", " "], "Invalid --check"],
  [["--model", MODEL, "--agent", "claud", ...FULL], 'Unknown agent "claud"'],
  [["--agent", "claude", "--agent", "codex", "--agent-env", "A=1", ...FULL], "one kind of agent"],
  [["--model", MODEL, "--model", UNPRICED, "--base-url", "http://127.0.0.1:1/v1", ...FULL], "one provider"],
])("%j is refused before anything starts", async ([flags, message]) => {
  const user = await racer({});
  expect(await user.race(...flags)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
  expect([user.model.requests, user.copies()]).toEqual([[], 0]);
});
