import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, expectTypeOf, it } from "vitest";
import { type BestOfResult, step } from "../../../src/steps.ts";
import { tempDir } from "../../support/temp.ts";
import { all, harnessWith, loopbackAgent, tokens } from "./rig.ts";

/** A step whose agent writes `sum.txt` in the directory that its session was given. */
function writer(id: string, content: string) {
  let cwd = "";
  const { agent, prompts } = loopbackAgent(
    async ({ say }) => {
      writeFileSync(join(cwd, "sum.txt"), content);
      await say(`${id} did it.`);
      return tokens(10, 1);
    },
    { newSession: (params) => ((cwd = params.cwd), { sessionId: id }) },
  );
  return Object.assign(() => step.acpAgent({ id, agent }), { prompts });
}

function rig() {
  const [workdir, copies] = [tempDir({ "sum.txt": "6\n" }), tempDir()];
  const options = {
    id: "race",
    isolate: { dir: copies },
    checkpoints: { dir: tempDir() },
    check: ({ session }) => readFileSync(join(session.workdir, "sum.txt"), "utf8").startsWith("5"),
  };
  const harness = harnessWith({ workdir });
  return { harness, options, workdir, copies, sum: () => readFileSync(join(workdir, "sum.txt"), "utf8") };
}

it("applies the winner, counts every attempt's spend, and tells later steps of the winner alone", async () => {
  const { harness, options, copies, sum } = rig();
  const [wrong, right, long] = [writer("wrong", "7\n"), writer("right", "5\n"), writer("long", "5\nfive\n")];
  const race = step.bestOf({ ...options, steps: [wrong(), right(), long()] });
  const { context, result } = await harness.execute(race, "Fix it");
  const events = await all(harness.getFullStream());
  const best = await result;

  expectTypeOf(best).toEqualTypeOf<BestOfResult<string>>();
  expect(best).toMatchObject({ output: "right did it.", applied: ["sum.txt"], winner: { label: "right", lines: 2 } });
  expect([sum(), readdirSync(copies), wrong.prompts]).toEqual(["5\n", [], ["Fix it"]]);
  expect([context.spent.usage.inputTokens, best.spent.usage.inputTokens]).toEqual([30, 30]);
  expect(new Set(events.map(({ stepId }) => stepId))).toEqual(new Set(["wrong", "right", "long"]));
  expect(context.itemLog.items.map(({ stepId }) => stepId)).toEqual(["right", "right"]);
  expect(context.lastStepMeta?.stepId).toBe("right");
});

it("fails, saying why, where nothing wins", async () => {
  const { harness, options, copies, sum } = rig();
  const refusing = step.acpAgent({ id: "shy", agent: loopbackAgent(() => ({ stopReason: "refusal" })).agent });
  const race = step.bestOf({ ...options, steps: [writer("wrong", "7\n")(), refusing] });
  await expect(harness.run(race, "Fix it")).rejects.toMatchObject({
    code: "step_failed",
    detail: "no_winner",
    message: expect.stringMatching(/wrong did not pass the check\. shy: /),
  });
  expect([sum(), readdirSync(copies)]).toEqual(["6\n", []]);
});

it("fails on a conflict, and keeps both the person's edit and the winner's copy", async () => {
  const { harness, options, workdir, copies, sum } = rig();
  const onAttempt = () => writeFileSync(join(workdir, "sum.txt"), "mine\n");
  const race = step.bestOf({ ...options, onAttempt, steps: [writer("right", "5\n")()] });
  await expect(harness.run(race, "Fix it")).rejects.toMatchObject({ code: "step_failed", detail: "conflict" });
  expect([sum(), readdirSync(copies).length]).toEqual(["mine\n", 1]);
});

it("stops the attempts at the context's budget, or when it is aborted", async () => {
  const { harness, options, copies } = rig();
  let began = () => {};
  const waiting = () => new Promise<void>((resolve) => (began = resolve));
  const slow = step.acpAgent({ id: "slow", agent: loopbackAgent(({ cancelled }) => (began(), cancelled)).agent });

  const started = waiting();
  const costly = loopbackAgent(() => started.then(() => tokens(10, 1)));
  const race = step.bestOf({ ...options, steps: [slow, step.acpAgent({ id: "costly", agent: costly.agent })] });
  const poor = harness.createContext({ budget: { maxTokens: 5 } });
  await expect(harness.run(race, "Fix it", poor)).rejects.toThrow(/slow: 11 tokens spent/);

  const context = harness.createContext();
  void waiting().then(() => context.abort());
  const aborted = harness.run(step.bestOf({ ...options, steps: [slow] }), "Fix it", context);
  await expect(aborted).rejects.toMatchObject({ code: "cancelled" });
  expect(readdirSync(copies)).toEqual([]);
});

it("refuses steps that cannot race, before any runs", async () => {
  const { harness, options } = rig();
  const one = writer("one", "5\n");
  const kept = step.acpAgent({ id: "kept", agent: loopbackAgent().agent, session: { keepAlive: "run" } });
  for (const other of [one(), kept, step.run({ id: "mine", execute: () => "" })]) {
    await expect(harness.run(step.bestOf({ ...options, steps: [one(), other] }), "Fix it")).rejects.toMatchObject({
      code: "AGENT_SESSION_INVALID_OPTIONS",
    });
  }
  expect(one.prompts).toEqual([]);
});
