import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Step } from "../../support/models/server.ts";
import { untilGone } from "../../support/processes.ts";
import { jsonLines, MODEL, useBin, userOf, write } from "./bin.ts";

const bin = useBin();

const model = (id: string, rest?: object) => ({ kind: "call-model", id, model: MODEL, ...rest });
const agent = (id: string, prompt?: string) => ({ kind: "acp-agent", id, agent: "agent.mjs", prompt });
const group = (kind: string, ...steps: Array<object>) => ({ kind, id: kind, steps });

async function withFlow(flow: object | string | Uint8Array, script: Array<Step> = []) {
  const content = typeof flow === "string" || flow instanceof Uint8Array ? flow : JSON.stringify(flow);
  const user = await userOf(bin, script, { "flow.json": content });
  return { ...user, args: ["run", "--workflow", "flow.json", ...user.agent, "--model", MODEL, ...user.baseUrl] };
}

const CLEAN = `${JSON.stringify(group("sequence", model("plan", { prompt: "Plan é" }), agent("do")), undefined, 2)}\n`;

test.for([
  ["a clean file", CLEAN],
  ["a file with a byte-order mark and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
])("%s passes each step's answer to the next, and prints the last", async ([, text]) => {
  const user = await withFlow(text!, [{ text: "the plan" }]);
  const { code, stdout, stderr } = await user.run(user.args);
  expect({ code, stdout }).toEqual({ code: 0, stdout: "You said: the plan\n" });
  expect(stderr).toMatch(/^\[plan\] \$0\.0042 /m);
  expect(JSON.stringify(user.model.turns()[0]!.body.messages)).toContain('"Plan é"');
  expect(jsonLines((await user.run(["sessions", "list", "--json"])).stdout)).toHaveLength(2);
});

test("standard input is the input of steps with no prompt, and a result that is no text is JSON", async () => {
  const user = await withFlow(group("parallel", agent("a"), agent("b", "own")));
  const { stdout } = await user.run(user.args, { input: "piped\n" });
  expect(Object.values(JSON.parse(stdout))).toEqual(["You said: piped", "You said: own"]);
});

test("--json prints each step's events and then the result, and with no terminal approvals are denied", async () => {
  const user = await withFlow(model("only"), [write("a.txt", "a"), { text: "Refused." }]);
  const { stdout, stderr } = await user.run([...user.args, "--json", "Go"]);
  const events = jsonLines(stdout);
  expect(events).toContainEqual(expect.objectContaining({ stepId: "only", decision: "deny", decidedBy: "policy" }));
  expect(events.at(-1)).toEqual({ type: "workflow_end", output: "Refused." });
  expect(stderr).toContain("no terminal");
});

test("no step gets more than --profile, whatever the file says", async () => {
  const wide = model("wide", { prompt: "Go", profile: "full", permissions: { default: "allow" } });
  const user = await withFlow(wide, [write("a.txt", "a"), { text: "Tried." }]);
  expect((await user.run([...user.args, "--profile", "read"])).stdout).toBe("Tried.\n");
  expect(existsSync(join(user.workdir, "a.txt"))).toBe(false);
});

test("--max-cost covers all steps together", async () => {
  const steps = group("sequence", model("a"), model("b"), model("c"));
  const user = await withFlow(steps, [{ text: "More.", repeat: true }]);
  const { code, stdout, stderr } = await user.run([...user.args, "--max-cost", "0.006", "Go"]);
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
  expect(stderr).toMatch(/^AGENT_SESSION_BUDGET_EXCEEDED/m);
  expect(user.model.turns()).toHaveLength(2);
});

test("SIGINT cancels the running step, starts no other, and exits 130", async () => {
  const user = await withFlow(group("sequence", agent("wait", "hang"), model("never")));
  const running = user.start([...user.args, "--json"]);
  const pid = Number(await running.sees(/(?<=pid )\d+/));
  running.child.kill("SIGINT");
  const { code, stdout } = await running.ended;
  expect(code).toBe(130);
  expect(jsonLines(stdout).at(-1)).toMatchObject({ stepId: "wait", status: "cancelled" });
  expect(user.model.turns()).toEqual([]);
  await untilGone(pid);
});

test.for<[string, object | string | Uint8Array, RegExp]>([
  ["broken JSON", '{ "kind": ', /^INVALID_WORKFLOW: .*not JSON/],
  ["an unknown field", group("sequence", model("a"), model("b", { sandbox: {} })), /steps\.1\.sandbox/],
  ["an unknown agent", group("sequence", model("a"), { ...agent("b"), agent: "x" }), /^UNKNOWN_ACP_AGENT_REFERENCE/],
  ["Latin-1", Buffer.from(CLEAN, "latin1"), /flow\.json .*utf-8/i],
  ["too much", " ".repeat(4_000_000), /over 1048576 characters/],
])("a file with %s exits 2 before any step runs", async ([, flow, message]) => {
  const user = await withFlow(flow);
  expect(await user.run([...user.args, "Go"])).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
  expect(user.model.turns()).toEqual([]);
});

test("--base-url is not guessed to be for one of two providers", async () => {
  const user = await withFlow(group("sequence", model("a"), model("b", { model: "local/m" })));
  const { code, stderr } = await user.run(["run", "--workflow", "flow.json", ...user.baseUrl, "Go"]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("--model") });
});
