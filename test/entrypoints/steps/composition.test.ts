import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { NodeHost } from "../../../src/effect.ts";
import { callModel, Harness, step, Steps } from "../../../src/steps.ts";
import { ScriptedModel } from "../../../src/testing.ts";
import { gate } from "../../support/sessions.ts";
import { all, harnessWith, loopbackAgent } from "./rig.ts";

const model = "scripted/model";
const native = { allowUnsandboxed: true };
const usage = { inputTokens: 1_000_000, outputTokens: 0 };

describe("callModel", () => {
  it("runs on the native backend, and hands its typed output and its items to an agent", async () => {
    const services = ScriptedModel.layer(['{"file":"auth.ts"}']);
    const { agent, prompts } = loopbackAgent(() => "Fixed");
    const steps = [
      callModel({ id: "triage", model, instructions: "Be terse.", output: z.object({ file: z.string() }) }),
      step.acpAgent({ id: "fix", agent, prompt: ({ file }: { file: string }) => `Fix ${file}` }),
    ] as const;
    expect(await harnessWith({ services, native }).run(step.sequence({ id: "all", steps }), "Login fails")).toBe(
      "Fixed",
    );
    expect(services.requests[0]!.system).toContain("Be terse.");
    expect(prompts[0]).toMatch(/User: Login fails\n[^]*Fix auth.ts$/);
  });

  it("denies a write that no rule allows", async () => {
    const services = ScriptedModel.layer([{ tool: { name: "Write", input: { file_path: "a", content: "a" } } }, "Oh."]);
    const harness = harnessWith({ services, native });
    await harness.execute(callModel({ id: "a", model }), "go");
    expect(await all(harness.getItemStream())).toContainEqual(
      expect.objectContaining({ type: "tool_result", isError: true }),
    );
  });

  it.for([
    [undefined, true],
    [({ stepId, text }) => `${stepId}: ${text} Blue.`, false],
  ] as const)("does not wait on a question that only %o could answer", async ([onQuestion, unanswered]) => {
    const services = ScriptedModel.layer([{ tool: { name: "AskUser", input: { question: "Colour?" } } }, "Done."]);
    await harnessWith({ services, native, onQuestion }).run(callModel({ id: "a", model }), "go");
    expect(JSON.stringify(services.requests[1]!.messages).includes("a: Colour? Blue.")).toBe(!unanswered);
  });

  it("stops at the budget of its context, which all steps share", async () => {
    const services = ScriptedModel.layer(
      [1, 2, 3].map(() => ({ text: "ok", usage })),
      { price: { input: 1, output: 1 } },
    );
    const harness = harnessWith({ services, native, budget: { maxCostUsd: 1.5 } });
    const context = harness.createContext();
    const steps = ["a", "b", "c"].map((id) => callModel({ id, model }));
    await expect(harness.run(step.sequence({ id: "all", steps }), "go", context)).rejects.toMatchObject({
      code: "AGENT_SESSION_BUDGET_EXCEEDED",
    });
    expect([context.spent.costUsd, services.requests.length]).toEqual([2, 2]);
  });

  it("refuses a budget that the backend cannot measure", async () => {
    const services = ScriptedModel.layer(["ok"]);
    const harness = harnessWith({ services, native, budget: { maxCostUsd: 1 } });
    await expect(harness.run(callModel({ id: "a", model }), "go")).rejects.toMatchObject({ capability: "cost" });
    expect(services.requests).toEqual([]);
  });
});

describe("composition", () => {
  it("checks every step before it runs the first", async () => {
    const fake = loopbackAgent();
    const steps = [step.acpAgent({ id: "a", agent: fake.agent }), callModel({ id: "b", model: "no-provider" })];
    await expect(harnessWith().run(step.sequence({ id: "all", steps }), "go")).rejects.toThrow(/step "b"\. model/);
    expect(fake.opened()).toBe(0);
  });

  it("runs branches at once, keeps them apart, and merges their items in order", async () => {
    const second = gate();
    const { agent, prompts } = loopbackAgent(async ({ prompt }) =>
      prompt === "A" ? second.opened.then(() => "a") : "b",
    );
    const steps = [
      step.acpAgent({ id: "a", agent, prompt: "A" }),
      step.sequence({
        id: "then",
        steps: [
          step.acpAgent({ id: "b", agent, prompt: "B" }),
          step.run({ id: "open", execute: (b) => (second.open(), b) }),
        ],
      }),
    ];
    const harness = harnessWith();
    const context = harness.createContext();
    expect(await harness.run(step.parallel({ id: "both", steps }), "", context)).toEqual(["a", "b"]);
    expect(prompts.toSorted()).toEqual(["A", "B"]);
    expect(context.itemLog.items.map((item: any) => item.text)).toEqual(["A", "a", "B", "b"]);
  });

  it("cancels the other branches, and closes kept agents, when one fails", async () => {
    const working = gate();
    const fake = loopbackAgent(({ cancelled }) => (working.open(), cancelled));
    const harness = harnessWith();
    const events = all(harness.getFullStream());
    const cause = new Error("Disk full");
    const steps = [
      step.acpAgent({ id: "a", agent: fake.agent, session: { keepAlive: "run" } }),
      step.run({ id: "b", execute: () => working.opened.then(() => Promise.reject(cause)) }),
    ];
    await expect(harness.run(step.parallel({ id: "both", steps }), "go")).rejects.toMatchObject({
      code: "step_failed",
      cause,
    });
    expect((await events).at(-1)).toMatchObject({ type: "turn_end", status: "cancelled" });
    await fake.closed();
  });

  it("lets a function loop over steps within one run", async () => {
    const fake = loopbackAgent();
    const harness = harnessWith();
    const attempt = step.acpAgent({ id: "try", agent: fake.agent, session: { reuse: "loop", keepAlive: "run" } });
    const loop = step.run({
      id: "loop",
      execute: async (_input, context) => [
        await harness.run(attempt, "1", context),
        await harness.run(attempt, "2", context),
      ],
    });
    expect([await harness.run(loop, ""), fake.opened()]).toEqual([["heard: 1", "heard: 2"], 1]);
    await fake.closed();
  });

  it("aborts its runs when the harness closes", async () => {
    const working = gate();
    const fake = loopbackAgent(({ cancelled }) => (working.open(), cancelled));
    const harness = harnessWith();
    const results = [
      harness.run(step.acpAgent({ id: "a", agent: fake.agent }), "go"),
      (await harness.execute(step.acpAgent({ id: "b", agent: fake.agent }), "go")).result,
    ].map((result) => result.catch(({ code }) => code));
    await working.opened;
    await harness.close();
    expect(await Promise.all(results)).toEqual(["cancelled", "cancelled"]);
    await fake.closed();
  });

  it("works as an Effect service", async () => {
    const fake = loopbackAgent();
    const program = Effect.gen(function* () {
      const steps = yield* Steps;
      const text = steps.text();
      const output = yield* steps.run(
        step.acpAgent({ id: "a", agent: fake.agent, session: { keepAlive: "harness" } }),
        "go",
      );
      return [output, yield* Stream.mkString(text), (yield* steps.acpSessions).length];
    });
    const result = await Effect.runPromise(Effect.provide(program, Layer.provide(Harness.layer(), NodeHost.layer)));
    expect(result).toEqual(["heard: go", "heard: go", 1]);
    await fake.closed();
  });
});
