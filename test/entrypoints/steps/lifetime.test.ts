import { describe, expect, it } from "vitest";
import { step } from "../../../src/steps.ts";
import { gate } from "../../support/sessions.ts";
import { first, harnessWith, loopbackAgent } from "./rig.ts";

const shared = { reuse: "bugfix", keepAlive: "run" } as const;
const warm = { reuse: "assistant", keepAlive: "harness" } as const;

describe("a kept session", () => {
  it("serves each step under its own policy, and closes with the run", async () => {
    const fake = loopbackAgent(({ ask }) => ask("edit"));
    const { agent } = fake;
    const harness = harnessWith();
    const context = harness.createContext();
    const steps = [
      step.acpAgent({
        id: "investigate",
        agent,
        prompt: "Look",
        session: shared,
        permissions: { allow: [{ kind: "read" }] },
      }),
      step.acpAgent({ id: "fix", agent, prompt: "Fix", session: shared, permissions: { allow: [{ kind: "edit" }] } }),
      step.acpAgent({ id: "check", agent, prompt: "Check", session: shared }),
    ];
    await harness.run(step.sequence({ id: "all", steps }), "go", context);

    const answers = context.itemLog.items.flatMap((item) =>
      "role" in item && item.role === "assistant" ? item.text : [],
    );
    expect(answers).toEqual(["no", "yes", "no"]);
    expect(fake.prompts).toEqual(["Look", "Fix", "Check"]);
    expect(fake.opened()).toBe(1);
    await fake.closed();
  });

  it("stays warm across runs until it is closed", async () => {
    const fake = loopbackAgent(async ({ update }) => {
      await update({
        sessionUpdate: "available_commands_update",
        availableCommands: [{ name: "init", description: "Start" }],
      });
      return "ok";
    });
    const harness = harnessWith({
      initialStep: step.acpAgent({ id: "chat", agent: fake.agent, prompt: "", session: warm }),
    });
    await (
      await harness.execute("One")
    ).result;
    await (
      await harness.execute("Two")
    ).result;

    expect([fake.opened(), fake.prompts]).toEqual([1, ["One", "Two"]]);
    expect(harness.listAcpSessions()).toEqual([
      {
        key: "assistant",
        agentId: "fake",
        sessionId: "session-1",
        keepAlive: "harness",
        commands: [{ name: "init", description: "Start" }],
      },
    ]);
    await harness.closeAcpSessions();
    await fake.closed();
    expect(harness.getAcpSession("assistant")).toBeUndefined();

    await (
      await harness.execute("Three")
    ).result;
    expect(fake.prompts[2]).toMatch(/User: One\nAssistant: ok\nUser: Two[^]*Three$/);
  });

  it("survives a cancel of its turn", async () => {
    const fake = loopbackAgent(async ({ prompt, say, cancelled }) =>
      prompt === "Hang" ? (await say("…"), cancelled) : "ok",
    );
    const harness = harnessWith();
    const chat = step.acpAgent({ id: "chat", agent: fake.agent, session: warm });
    const { result } = await harness.execute(chat, "Hang");
    await first(harness.getTextStream());
    await harness.cancelAcpSession("assistant");
    await expect(result).rejects.toMatchObject({ code: "cancelled" });
    expect([await harness.run(chat, "Again"), fake.opened()]).toEqual(["ok", 1]);
  });

  it("takes the mode of the step that joins it", async () => {
    const modes: Array<string> = [];
    const availableModes = ["default", "plan"].map((id) => ({ id, name: id }));
    const { agent } = loopbackAgent(undefined, {
      newSession: () => ({ sessionId: "s", modes: { currentModeId: "default", availableModes } }),
      setSessionMode: ({ modeId }) => void modes.push(modeId),
    });
    const harness = harnessWith();
    await harness.run(step.acpAgent({ id: "a", agent, mode: "plan", session: warm }), "go");
    expect(harness.getAcpSession("assistant")!.mode).toBe("plan");
    await harness.run(step.acpAgent({ id: "b", agent, mode: "default", session: warm }), "go");
    expect(modes).toEqual(["plan", "default"]);
  });

  it("makes parallel steps take turns", async () => {
    const fake = loopbackAgent();
    const steps = ["a", "b", "c"].map((id) => step.acpAgent({ id, agent: fake.agent, prompt: id, session: shared }));
    expect(await harnessWith().run(step.parallel({ id: "all", steps }), "")).toEqual([
      "heard: a",
      "heard: b",
      "heard: c",
    ]);
    expect(fake.opened()).toBe(1);
  });

  it("is not shared by runs that overlap", async () => {
    const held = gate();
    const fake = loopbackAgent(async ({ prompt, say }) =>
      prompt === "Slow" ? (await say("…"), await held.opened, "") : "ok",
    );
    const harness = harnessWith();
    const work = step.acpAgent({ id: "a", agent: fake.agent, session: shared });
    const { result } = await harness.execute(work, "Slow");
    await first(harness.getTextStream());
    expect(await harness.run(work, "Quick")).toBe("ok");
    held.open();
    expect([await result, fake.opened()]).toEqual(["…", 2]);
  });

  it("is opened afresh by the next step if it could not be opened", async () => {
    const { agent } = loopbackAgent();
    const harness = harnessWith();
    await expect(harness.run(step.acpAgent({ id: "a", agent, mode: "plan", session: warm }), "go")).rejects.toThrow(
      "plan",
    );
    expect(await harness.run(step.acpAgent({ id: "b", agent, session: warm }), "go")).toBe("heard: go");
  });

  it.for([
    [{ agent: loopbackAgent(undefined, { agentId: "other" }).agent }, "ACP_SESSION_AGENT_CONFLICT"],
    [{ clientCapabilities: { terminal: true } }, "ACP_SESSION_CAPABILITY_CONFLICT"],
    [{ clientCapabilities: undefined }, "ACP_SESSION_CAPABILITY_CONFLICT"],
    [{ profile: "ask" }, "ACP_SESSION_CAPABILITY_CONFLICT"],
    [{ cwd: ".." }, "ACP_SESSION_CAPABILITY_CONFLICT"],
    [{ instructions: "Be brief" }, "ACP_SESSION_CAPABILITY_CONFLICT"],
    [{ session: { reuse: "assistant" } }, "ACP_REUSE_WITHOUT_KEEPALIVE"],
    [{ permissions: { persist: true } }, "AGENT_SESSION_INVALID_OPTIONS"],
  ] as const)("refuses a step that joins it with %j, and stays open", async ([change, code]) => {
    const fake = loopbackAgent();
    const harness = harnessWith();
    const options = () => ({
      id: "a",
      agent: { ...fake.agent },
      session: warm,
      clientCapabilities: { terminal: false },
    });
    await harness.run(step.acpAgent(options()), "go");
    await expect(harness.run(step.acpAgent({ ...options(), ...change }), "go")).rejects.toMatchObject({ code });
    await harness.run(step.acpAgent(options()), "go");
    expect([fake.opened(), fake.prompts.length]).toEqual([1, 2]);
  });
});

describe("a fresh session", () => {
  it("is told what earlier steps did, unless it loads a history of its own", async () => {
    const loaded: Array<string> = [];
    const { agent, prompts } = loopbackAgent(() => "The bug is in auth.ts", {
      loadSession: ({ sessionId }) => void loaded.push(sessionId),
    });
    const steps = [
      step.acpAgent({ id: "a", agent, prompt: "Find it" }),
      step.acpAgent({ id: "b", agent, prompt: "Fix it" }),
      step.acpAgent({ id: "c", agent, prompt: "Go on", session: { load: "earlier" } }),
    ];
    await harnessWith().run(step.sequence({ id: "all", steps }), "");
    expect(prompts).toEqual([
      "Find it",
      expect.stringMatching(/User: Find it\nAssistant: The bug is in auth.ts[^]*Fix it$/),
      "Go on",
    ]);
    expect(loaded).toEqual(["earlier"]);
  });
});

describe("a kept agent whose first turn fails", () => {
  it.for([
    ["keeps", true, "Again"],
    ["may have dropped", undefined, expect.stringMatching(/Earlier words[^]*Again$/)],
  ] as const)("is told what came before a second time only if it must: it %s the prompt", async ([, keeps, second]) => {
    const fake = loopbackAgent(({ prompt }) => (prompt.endsWith("Again") ? "ok" : Promise.reject(new Error("Down"))));
    const agent = { ...fake.agent, keepsFailedPrompts: keeps };
    const harness = harnessWith();
    const context = harness.createContext();
    await harness.run(step.acpAgent({ id: "before", agent: loopbackAgent().agent }), "Earlier words", context);
    const chat = step.acpAgent({ id: "chat", agent, session: warm });
    await expect(harness.run(chat, "First", context)).rejects.toThrow("Down");
    await harness.run(chat, "Again", context);
    expect(fake.prompts).toEqual([expect.stringContaining("Earlier words"), second]);
  });
});
