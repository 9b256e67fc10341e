import { describe, expect, it } from "vitest";
import { createMemoryTranscriptStore } from "../../../src/index.ts";
import { acpAgentTool, askUserForPermission, callModel } from "../../../src/steps.ts";
import { brokenRule, ScriptedModel } from "../../../src/testing.ts";
import { collect, endOf, ofType } from "../../support/events.ts";
import { deciding, gate, scriptedSession } from "../../support/sessions.ts";
import { all, first, harnessWith, loopbackAgent, tokens } from "./rig.ts";

const call = (prompt = "Edit it") => ({ tool: { name: "delegate_to_fake", input: { prompt } } });
const editor = () => loopbackAgent(({ ask }) => ask("edit", "Write a.ts"));
const allowEdits = { allow: [{ kind: "edit" }] } as const;
const resultsOf = (events) => ofType(events, "tool_result").map(({ preview }) => preview);

it.for(["session", "step"])("a delegate's transcript names the turn of the %s that called it", async (caller) => {
  const transcriptStore = createMemoryTranscriptStore();
  const tools = [acpAgentTool({ agent: loopbackAgent().agent })];
  const ofSession = async () => collect((await scriptedSession([[call()]], { tools, transcriptStore })).send("Go"));
  const ofStep = async () => {
    const services = ScriptedModel.layer([call(), "Done"]);
    const harness = harnessWith({ services, transcriptStore, native: { allowUnsandboxed: true } });
    await harness.execute(callModel({ id: "plan", model: "scripted/model", tools }), "Go");
    return all(harness.getFullStream());
  };
  const { sessionId, turnId } = (await (caller === "step" ? ofStep() : ofSession()))[0]!;
  const others = (await transcriptStore.list()).filter((id) => id !== sessionId);
  expect(others).toHaveLength(1);
  expect((await transcriptStore.read(others[0]!)).header.parent).toEqual({ sessionId, kind: "delegate", turnId });
  expect((await transcriptStore.read(sessionId)).header).not.toHaveProperty("parent");
});

describe("a delegate of a step", () => {
  it("holds a conversation, and lands in the step's log, totals and stream", async () => {
    const fake = loopbackAgent(async ({ say }) => (await say("Edited"), tokens(100, 10)));
    const usage = { inputTokens: 1, outputTokens: 1 };
    const services = ScriptedModel.layer([
      { ...call("First"), usage },
      { ...call("Second"), usage },
      { text: "Done", usage },
    ]);
    const harness = harnessWith({ services, native: { allowUnsandboxed: true } });
    const tools = [acpAgentTool({ agent: fake.agent, session: { reuse: "delegate", keepAlive: "run" } })];
    const { context, result } = await harness.execute(
      callModel({ id: "plan", model: "scripted/model", tools }),
      "Plan it",
    );
    const events = await all(harness.getFullStream());

    expect(await result).toBe("Done");
    expect(fake.prompts).toEqual([expect.stringMatching(/User: Plan it[^]*First$/), "Second"]);
    expect(resultsOf(events)).toEqual(['{"text":"Edited"}', '{"text":"Edited"}']);
    expect(context.itemLog.items).toContainEqual({
      stepId: "delegate_to_fake",
      type: "message",
      role: "assistant",
      text: "Edited",
    });
    expect(context.spent.usage).toMatchObject({ inputTokens: 203, outputTokens: 23 });
    expect(ofType(events, "usage").reduce((sum, { inputTokens }) => sum + inputTokens, 0)).toBe(203);
    expect(context.lastStepMeta).toMatchObject({ stepId: "plan", usage: { inputTokens: 203 } });
    await fake.closed();
  });

  it("reaches the harness's person under its own name", async () => {
    const harness = harnessWith({
      services: ScriptedModel.layer([call(), "Done"]),
      native: { allowUnsandboxed: true },
    });
    const tools = [
      acpAgentTool({ agent: editor().agent, onPermissionRequest: askUserForPermission({ timeout: 45_000 }) }),
    ];
    await harness.execute(callModel({ id: "plan", model: "scripted/model", tools }), "go");
    const prompt = await first(harness.permissionRequests());
    expect(prompt).toMatchObject({ agentId: "fake", stepId: "plan", title: "Write a.ts" });
    expect(Date.parse(prompt.expiresAt) - Date.parse(prompt.at)).toBeCloseTo(45_000, -3);
    harness.resolvePermission({ requestId: prompt.requestId, decision: "allow" });
    expect(resultsOf(await all(harness.getFullStream()))).toContain('{"text":"yes"}');
  });

  it("is checked when it is made", () => {
    expect(() => acpAgentTool({ agent: "claude", permisions: {} } as any)).toThrow("permisions: Unknown key");
    expect(acpAgentTool({ agent: "claude" }).name).toBe("delegate_to_claude-code");
    expect(acpAgentTool({ agent: "codex", name: "coder", description: "For code" })).toMatchObject({
      name: "coder",
      description: "For code",
    });
  });
});

describe("a delegate of a session", () => {
  it.for([
    ["full", {}, {}, "no", false],
    ["full", {}, { permissions: allowEdits }, "yes", false],
    ["full", {}, { permissions: { ...allowEdits, persist: true } }, "yes", false],
    ["full", { permissions: { deny: [{ title: "a.ts" }] } }, { permissions: allowEdits }, "no", false],
    ["full", { beforeToolCall: ({ delegate }) => delegate !== "fake" }, { permissions: allowEdits }, "no", false],
    ["full", {}, { profile: "ask" }, "yes", true],
    ["ask", {}, {}, "yes", true],
    ["ask", {}, { permissions: { default: "allow" } }, "yes", true],
    ["ask", { permissions: allowEdits }, { permissions: allowEdits }, "yes", false],
    ["ask", {}, { permissions: { default: "deny" } }, "no", false],
  ] as const)("under %s with %j, and with %j of its own, is told %s", async ([profile, parent, own, told, asked]) => {
    const tools = [acpAgentTool({ agent: editor().agent, ...own })];
    const session = await scriptedSession([[call()]], { profile, tools, ...parent });
    const events = await collect(session.send("Go"), deciding(session, "allow"));

    expect(resultsOf(events)).toEqual([JSON.stringify({ text: told })]);
    const { callId } = ofType(events, "tool_call")[0]!;
    const waited = ofType(events, "approval_requested").filter(({ answerable }) => answerable);
    expect(waited).toMatchObject(asked ? [{ delegate: "fake", callId, title: "Write a.ts" }] : []);
    expect(brokenRule(events)).toBeUndefined();
  });

  it("does not run at all where its caller's read profile cannot be enforced", async () => {
    const fake = editor();
    const tools = [acpAgentTool({ agent: fake.agent, profile: "full", permissions: allowEdits })];
    const session = await scriptedSession([[call()]], { profile: "read", tools });
    expect(ofType(await collect(session.send("Go")), "tool_result")).toMatchObject([
      { isError: true, preview: expect.stringContaining('"read"') },
    ]);
    expect(fake.prompts).toEqual([]);
  });

  it("spends from its caller's budget", async () => {
    const fake = loopbackAgent(() => tokens(100, 10));
    const tools = [acpAgentTool({ agent: fake.agent })];
    const session = await scriptedSession([[call(), call()], "Never"], { tools, budget: { maxTokens: 100 } });
    const events = await collect(session.send("Go"));

    expect(fake.prompts).toHaveLength(1);
    expect(resultsOf(events)[1]).toContain("budget.maxTokens");
    expect(endOf(events).usage).toMatchObject({ inputTokens: 100, outputTokens: 10 });
    expect(endOf(await collect(session.send("More"))).error).toMatchObject({ code: "AGENT_SESSION_BUDGET_EXCEEDED" });
  });

  it("is refused under a budget once it has shown that it reports no cost, which leaves the total unpriced", async () => {
    const fake = loopbackAgent();
    const tools = [acpAgentTool({ agent: fake.agent })];
    const session = await scriptedSession([[{ usage: { costUsd: 0.5 } }, call(), call()]], {
      tools,
      budget: { maxCostUsd: 1 },
    });
    const events = await collect(session.send("Go"));

    expect(fake.prompts).toHaveLength(1);
    expect(resultsOf(events)[1]).toContain("budget.maxCostUsd cannot be held");
    expect(session.spent).toMatchObject({ costUsd: 0.5, costSource: "unpriced" });
  });

  it("is cancelled with its caller, whose turn still counts the spend", async () => {
    const working = gate();
    const fake = loopbackAgent(async ({ cancelled }) => (working.open(), { ...(await cancelled), ...tokens(9, 1) }));
    const session = await scriptedSession([[call()]], { tools: [acpAgentTool({ agent: fake.agent })] });
    void working.opened.then(() => session.cancel());
    expect(endOf(await collect(session.send("Go")))).toMatchObject({ status: "cancelled", usage: { inputTokens: 9 } });
    await fake.closed();
  });

  it("is kept until its caller closes", async () => {
    const fake = loopbackAgent();
    const tools = [acpAgentTool({ agent: fake.agent, session: { reuse: "d", keepAlive: "run" } })];
    const session = await scriptedSession([[call()], [call()]], { tools });
    await collect(session.send("One"));
    await collect(session.send("Two"));
    expect([fake.opened(), fake.prompts.length]).toEqual([1, 2]);
    await session.close();
    await fake.closed();
  });
});
