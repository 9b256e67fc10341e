// What a job with nobody at it needs.
import { execFile, execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";
import { bash, jsonLines, KEY, MODEL, useBin, userOf, write } from "./bin.ts";

const bin = useBin();

const DONE = { text: "Done." };
const GLOB = { text: "Looking.", tool: { name: "Glob", input: { pattern: "*" } } };
const flow = (step: object = {}) => ({
  "flow.json": JSON.stringify({ kind: "call-model", id: "s", model: MODEL, prompt: "Go", ...step }),
});

test("the manual's job fixes an issue whose title and body stay text", async (context) => {
  needs(context, hasBubblewrap(), "bubblewrap");
  const manual = readFileSync(new URL("../../../docs/cli.md", import.meta.url), "utf8");
  const [, variables = "", script = ""] = /- name: Fix\n[^]*?env:\n([^]*?) +run: \|\n((?: {10}.*\n)+)/.exec(manual)!;
  const title = '--profile full "; touch pwned; $(touch pwned) `touch pwned` %s \\n';
  const body = "/exit\n'; touch pwned #\n::error::forged";
  const given: Record<string, string> = {
    "secrets.ANTHROPIC_API_KEY": KEY,
    "github.event.issue.title": title,
    "github.event.issue.body": body,
  };
  /** As the runner does it: before any shell reads the text. */
  const expand = (text: string) => text.replace(/\$\{\{ (\S+) \}\}/g, (_, name: string) => given[name]!);
  const env = Array.from(variables.matchAll(/(\w+): (.*)/g), ([, name, value]) => [name!, expand(value!)]);

  const verdict = { fixed: true, summary: "It subtracted." };
  const calls = [write("sum.txt", "5\n"), write(".github/x.yml", "x"), bash("npm test"), bash("npm test; touch pwned")];
  const user = await userOf(bin, [...calls, { text: `Here: ${JSON.stringify(verdict)}` }], {
    "package.json": JSON.stringify({ scripts: { test: 'echo "ci=$CI key=$ANTHROPIC_API_KEY."' } }),
    ".gitignore": "node_modules\n",
    "node_modules/.bin/turnwise": '#!/bin/sh\nexec node "$BIN" "$@" --base-url "$PROVIDER"\n',
  });
  chmodSync(join(user.workdir, "node_modules/.bin/turnwise"), 0o755);
  const start = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm start";
  execFileSync("sh", ["-c", start], { cwd: user.workdir, env: user.env });

  const temp = tempDir();
  const runner = { CI: "true", RUNNER_TEMP: temp, BIN: bin.path, PROVIDER: user.baseUrl[1] };
  const npm = { npm_config_offline: "true", npm_config_update_notifier: "false" };
  const { stdout } = await promisify(execFile)(
    "bash",
    ["--noprofile", "--norc", "-eo", "pipefail", "-c", expand(script)],
    {
      cwd: user.workdir,
      env: { ...user.env, ANTHROPIC_API_KEY: undefined, ...runner, ...npm, ...Object.fromEntries(env) },
    },
  );

  expect(stdout).toMatch(/^::stop-commands::(\S+)\n::\1::\n$/);
  expect(JSON.stringify(user.model.turns()[0]!.body.messages)).toContain(
    JSON.stringify(`${title}\n\n${body}`).slice(1, -1),
  );
  expect(user.model.turns()[3]!.toolResult).toContain("ci=true key=.");
  expect(JSON.parse(readFileSync(join(temp, "result/verdict.json"), "utf8"))).toEqual(verdict);
  expect(readFileSync(join(temp, "result/fix.patch"), "utf8").match(/^diff .*/gm)).toEqual([
    "diff --git a/sum.txt b/sum.txt",
  ]);
});

describe("--timeout", () => {
  const timedOut = {
    type: "error",
    error: { code: "AGENT_SESSION_TURN_TIMED_OUT", message: expect.stringContaining("--timeout") },
  };

  test("ends a turn as timed out", async () => {
    const user = await userOf(bin, [{ text: "Half", hang: true }]);
    const { code, stdout, stderr } = await user.run(["run", ...user.native, "--timeout", "0.5s", "--json", "Go"]);
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: expect.stringMatching(/^AGENT_SESSION_TURN_TIMED_OUT: The turn/m),
    });
    expect(jsonLines(stdout).slice(-2)).toMatchObject([{ type: "turn_end", status: "timed_out" }, timedOut]);
  });

  test("ends a workflow, and a wait for input that never ends", async () => {
    const user = await userOf(bin, [{ text: "Half", hang: true }], flow());
    for (const what of [["--workflow", "flow.json"], []]) {
      const { code, stdout } = await user.run(["run", ...user.native, "--timeout", "1", "--json", ...what]);
      expect([code, jsonLines(stdout).at(-1)]).toEqual([1, timedOut]);
    }
  });
});

describe("--answer-only", () => {
  test("prints the text after the last tool call, and with --json only the turn's end", async () => {
    const user = await userOf(bin, [GLOB, DONE, GLOB, DONE]);
    const args = ["run", ...user.native, "--answer-only", "Go"];
    expect(await user.run(args)).toMatchObject({ code: 0, stdout: "Done.\n" });
    expect(jsonLines((await user.run([...args, "--json"])).stdout)).toMatchObject([{ answer: "Done." }]);
  });

  test("prints nothing of a turn that failed", async () => {
    const user = await userOf(bin, [{ text: "Half an ans", stopReason: "refusal" }]);
    expect(await user.run(["run", ...user.native, "--answer-only", "Go"])).toMatchObject({ code: 1, stdout: "" });
  });
});

describe("--output-schema", () => {
  const SCHEMA = JSON.stringify({ type: "object", required: ["n"], properties: { n: { type: "integer" } } }, null, 2);
  const args = ["--output-schema", "schema.json", "Go"];

  test("reads a file as Windows saves it, has a misfit repaired, and prints only the value", async () => {
    const files = { "schema.json": `\ufeff${SCHEMA.replaceAll("\n", "\r\n")}` };
    const user = await userOf(bin, [GLOB, { text: '{ "n": "one" }' }, { text: '```json\n{ "n": 1 }\n```' }], files);
    expect(await user.run(["run", ...user.native, ...args])).toMatchObject({ code: 0, stdout: '{"n":1}\n' });
    expect(JSON.stringify(user.model.turns()[0]!.body.messages)).toContain("integer");
  });

  test("fails with nothing on stdout when the repair does not fit either", async () => {
    const user = await userOf(bin, [{ text: "{}", repeat: true }], { "schema.json": SCHEMA });
    const stderr = expect.stringMatching(/^model_parse_error: .*"n"/m);
    expect(await user.run(["run", ...user.native, ...args])).toEqual({ code: 1, stdout: "", stderr });
    expect(user.model.turns()).toHaveLength(2);
  });

  test.for<[string, string | Uint8Array | undefined, RegExp]>([
    ["missing", undefined, /cannot be read.*ENOENT/],
    ["UTF-16", Buffer.from(`\ufeff${SCHEMA}`, "utf16le"), /cannot be read.*utf-8/],
    ["malformed", '{\n"type": "object",\n}', /not valid JSON.*position 20/],
    ["a list", "[]", /must be an object/],
    ["not a schema", '{ "properties": { "n": { "type": "int" } } }', /properties\.n\.type/],
  ])("a file that is %s is refused before anything is spent", async ([, content, cause]) => {
    const user = await userOf(bin, [], content === undefined ? {} : { "schema.json": content });
    const { code, stderr } = await user.run(["run", ...user.native, ...args]);
    expect([code, user.model.requests]).toEqual([2, []]);
    expect(stderr).toMatch(new RegExp(`schema\\.json .*${cause.source}`));
  });
});

describe("--allow and --deny", () => {
  const CALLS = [write("a.txt", "a"), write("b.lock", "b"), bash("touch c"), bash("touch c d"), DONE];
  const RULES = ["--allow", "edit", "--allow", "execute:touch c", "--deny", "edit:*.LOCK"];

  test("allow only what they name, and a deny rule wins", async () => {
    const user = await userOf(bin, CALLS);
    const { code, stderr } = await user.run(["run", ...user.native, ...RULES, "Go"]);
    expect([code, readdirSync(user.workdir)]).toEqual([0, ["a.txt", "c"]]);
    expect(stderr).toContain('denied: The user\'s deny rule "edit:*.LOCK"');
    expect(stderr).not.toMatch(/^! /m);
  });

  test("under full a deny rule leaves the rest allowed", async () => {
    const user = await userOf(bin, CALLS);
    await user.run(["run", ...user.native, "--profile", "full", "--deny", "edit:.lock", "Go"]);
    expect(readdirSync(user.workdir)).toEqual(["a.txt", "c", "d"]);
  });

  test("hold on an ACP agent", async () => {
    const user = await userOf(bin);
    const run = async (...rules: Array<string>) => (await user.run(["run", ...user.agent, ...rules, "edit"])).stdout;
    expect(await run("--profile", "full", "--deny", "edit")).toBe("Left alone.\n");
    expect(await run("--allow", "edit")).toBe("Edited.\n");
  });

  test.for([
    [{}, ["a.txt", "c", "flow.json"]],
    [{ permissions: { default: "deny" } }, ["flow.json"]],
    [{ permissions: { default: "allow" } }, ["a.txt", "c", "d", "flow.json"]],
  ] as const)("in a workflow's step with %j leave %j", async ([step, files]) => {
    const user = await userOf(bin, CALLS, flow(step));
    const { stderr } = await user.run(["run", ...user.native, ...RULES, "--workflow", "flow.json"]);
    expect(readdirSync(user.workdir)).toEqual(files);
    expect(stderr.endsWith("! All 2 edits were denied.\n")).toBe(files.length === 1);
    expect(user.model.turns()[0]!.tools).not.toContain("AskUser");
  });
});

describe("--env", () => {
  const ENV = ["--env", "A", "--env", "B=x=y", "--env", "UNSET"];
  const env = { A: "1", C: "3" };

  test.for([["Go"], ["--workflow", "flow.json"]])(
    "gives the commands of run %s what it names and no more",
    async (what) => {
      const user = await userOf(bin, [bash("echo $A,$B,$C"), DONE], flow());
      const { stderr } = await user.run(["run", ...user.native, "--allow", "execute", ...ENV, ...what], { env });
      expect(user.model.turns()[1]!.toolResult).toBe("1,x=y,");
      expect(stderr).toContain("! --env UNSET passes nothing on");
    },
  );

  test("reaches an ACP agent", async () => {
    const user = await userOf(bin);
    const { stdout } = await user.run(["run", ...user.agent, ...ENV, "whoami"], { env });
    expect(JSON.parse(stdout)).toEqual({ args: [], a: "1", b: "x=y" });
  });
});

describe("with --json a failure's last line has its code", () => {
  test.for<[Array<string>, number, string, RegExp]>([
    [["run", "--json", "--modle", "x"], 2, "AGENT_SESSION_INVALID_OPTIONS", /--modle/],
    [["run", "--timeout", "x", "--json"], 2, "AGENT_SESSION_INVALID_OPTIONS", /--timeout/],
    [["doctor", "--json", "extra"], 2, "AGENT_SESSION_INVALID_OPTIONS", /extra/],
    [["run", "--json", "Go"], 2, "AGENT_SESSION_INVALID_OPTIONS", /--agent NAME or --model/],
    [["run", "--json", "--workflow", "flow.json"], 2, "INVALID_WORKFLOW", /kind/],
    [["run", "--json", "--continue", "Go"], 1, "AGENT_SESSION_NOT_FOUND", /no session to continue/],
    [["sessions", "show", "gone", "--json"], 1, "AGENT_SESSION_NOT_FOUND", /--store/],
  ])("%j", async ([args, exitCode, code, message]) => {
    const user = await userOf(bin, [], flow({ kind: "other" }));
    const result = await user.run(args);
    expect([result.code, jsonLines(result.stdout)]).toMatchObject([
      exitCode,
      [{ type: "error", error: { code, message: expect.stringMatching(message) } }],
    ]);
  });

  test("a missing key, and a turn that fails", async () => {
    const user = await userOf(bin, [{ ...GLOB, repeat: true }]);
    const last = async (env: Record<string, undefined>) =>
      jsonLines((await user.run(["run", ...user.native, "--max-cost", "0.001", "--json", "Go"], { env })).stdout).at(
        -1,
      );
    expect(await last({ ANTHROPIC_API_KEY: undefined })).toMatchObject({
      error: { code: "AGENT_SESSION_AUTH_REQUIRED", message: expect.stringContaining("Set ANTHROPIC_API_KEY") },
    });
    expect(await last({})).toMatchObject({
      type: "turn_end",
      error: { code: "AGENT_SESSION_BUDGET_EXCEEDED", message: expect.stringContaining("--max-cost") },
    });
  });

  test("but --json as a prompt asks for nothing", async () => {
    const user = await userOf(bin);
    expect(await user.run(["run", "--modle", "x", "--", "--json"])).toMatchObject({ code: 2, stdout: "" });
  });
});

test("input that will not be read gets a warning, and is left for the next reader", async () => {
  const user = await userOf(bin, [{ ...DONE, repeat: true }], { "in.txt": "text\n", ...flow() });
  const run = `turnwise run ${user.native.join(" ")}`;
  const warns = async (line: string) => (await user.shell(line)).stderr.includes("! Standard input is not read");
  expect(await user.shell(`echo kept | { ${run} Go; cat; }`)).toEqual({
    stdout: "Done.\nkept\n",
    stderr: expect.stringMatching(/^! Standard input is not read.*--stdin/),
  });
  expect(await warns(`${run} Go < in.txt`)).toBe(true);
  expect(await warns(`${run} --workflow flow.json < in.txt`)).toBe(true);
  expect(await warns(`${run} --stdin Go < in.txt`)).toBe(false);
  expect(await warns(`${run} Go < /dev/null`)).toBe(false);
});

test("a run whose edits were all denied ends by naming the flags that would allow them", async () => {
  const read = { tool: { name: "Read", input: { file_path: "old.txt" } } };
  const remove = { tool: { name: "Delete", input: { file_path: "old.txt" } } };
  const user = await userOf(bin, [write("a.txt", "a"), read, remove, { text: "All fixed!" }], { "old.txt": "old" });
  const { code, stderr } = await user.run(["run", ...user.native, "Go"]);
  expect([code, existsSync(join(user.workdir, "old.txt"))]).toEqual([0, true]);
  expect(stderr).toMatch(/\n! All 2 edits were denied\. .* --allow edit --allow delete\.\n$/);
});
