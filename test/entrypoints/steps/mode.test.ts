import { expect, it, vi } from "vitest";
import { acpAgentTool, callModel, step } from "../../../src/steps.ts";
import { ScriptedModel } from "../../../src/testing.ts";
import { type AgentTurn, harnessWith, loopbackAgent } from "./rig.ts";

/** An agent with Claude's modes. By default it answers with its mode, and with what became of a command that it asks about. */
function withModes(answer?: (turn: AgentTurn, mode: () => string) => unknown) {
  let mode = "default";
  const availableModes = ["default", "acceptEdits", "bypassPermissions"].map((id) => ({ id, name: id }));
  const report = async ({ ask }: AgentTurn) => `${mode}: ${await ask("execute")}`;
  const set: Array<string> = [];
  const fake = loopbackAgent((turn) => (answer ?? report)(turn, () => mode), {
    newSession: () => ({ sessionId: "session-1", modes: { currentModeId: "default", availableModes } }),
    setSessionMode: ({ modeId }) => void set.push((mode = modeId)),
  });
  return { ...fake, set };
}

const mode = "acceptEdits";
const session = { keepAlive: "harness", reuse: "kept" } as const;

it.for([
  [undefined, "acceptEdits: no"],
  [{ default: "allow" }, "acceptEdits: yes"],
] as const)(
  "takes a mode that skips asking with the permissions %j, which still decide the rest",
  async ([permissions, said]) => {
    expect(await harnessWith().run(step.acpAgent({ id: "a", agent: withModes().agent, mode, permissions }), "go")).toBe(
      said,
    );
  },
);

it.for([
  [{ permissions: { default: "allow", deny: [{ kind: "edit" }] } }, {}],
  [{ permissions: { allow: [{ kind: "read" }] } }, {}],
  [{ permissions: { default: "deny" } }, {}],
  [{ permissions: { default: "ask" } }, {}],
  [{ beforeToolCall: () => true }, {}],
  [{ onPermissionRequest: () => undefined }, {}],
  [{ profile: "ask" }, {}],
  [{}, { profile: "ask" }],
  [{}, { beforeToolCall: () => true }],
] as const)("refuses it where something could be bypassed: %o", async ([own, ofHarness]) => {
  const { agent, prompts } = withModes();
  await expect(harnessWith(ofHarness).run(step.acpAgent({ id: "a", agent, mode, ...own }), "go")).rejects.toMatchObject(
    { detail: "mode" },
  );
  expect(prompts).toEqual([]);
});

it("refuses it to a delegate", async () => {
  const { agent, prompts } = withModes();
  const model = ScriptedModel.layer([{ tool: { name: "helper", input: { prompt: "go" } } }, "Done"]);
  const tools = [acpAgentTool({ agent, name: "helper", mode, approval: "never" })];
  await harnessWith({ services: model, native: { allowUnsandboxed: true } }).run(
    callModel({ id: "a", model: "scripted/model", tools }),
    "go",
  );
  expect(JSON.stringify(model.requests.at(-1)!.messages.at(-1))).toContain("acts without asking");
  expect(prompts).toEqual([]);
});

it("gives it to a kept agent for one step alone", async () => {
  const { agent, opened } = withModes();
  const harness = harnessWith();
  const run = (options: object) => harness.run(step.acpAgent({ id: "a", agent, session, ...options }), "go");
  expect([await run({}), await run({ mode }), await run({}), await run({ mode })]).toEqual([
    "default: no",
    "acceptEdits: no",
    "default: no",
    "acceptEdits: no",
  ]);
  const permissions = { default: "allow", deny: [{ kind: "edit" }] };
  await expect(run({ mode, permissions })).rejects.toMatchObject({ detail: "mode" });
  expect([await run({ permissions }), opened()]).toEqual(["default: yes", 1]);
});

it("switches back an agent that goes on to another such mode", async () => {
  const { agent, set } = withModes(async ({ update }) => {
    await update({ sessionUpdate: "current_mode_update", currentModeId: "bypassPermissions" });
    await vi.waitUntil(() => set.length > 1, { timeout: 10_000, interval: 5 });
    return "ok";
  });
  await harnessWith().run(step.acpAgent({ id: "a", agent, mode }), "go");
  expect(set).toEqual([mode, mode]);
});
