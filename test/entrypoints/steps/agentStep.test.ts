import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as Schema from "effect/Schema";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { createMemoryTranscriptStore, RateLimitedError } from "../../../src/index.ts";
import { AcpCapabilityError, AgentHarness, askUserForPermission, ModelParseError, step } from "../../../src/steps.ts";
import { ofType } from "../../support/events.ts";
import { tempDir } from "../../support/temp.ts";
import { all, first, harnessWith, loopbackAgent, tokens } from "./rig.ts";

describe("an agent step", () => {
  it("returns what the agent said, and closes the agent", async () => {
    const fake = loopbackAgent(() => ({ ...tokens(7, 3), stopReason: "end_turn" }));
    const harness = harnessWith();
    const context = harness.createContext();
    const echo = loopbackAgent();

    expect(await harness.run(step.acpAgent({ id: "a", agent: echo.agent, prompt: "Review" }), "go")).toBe(
      "heard: Review",
    );
    await echo.closed();
    expect(harness.listAcpSessions()).toEqual([]);

    const counted = step.acpAgent({ id: "b", agent: fake.agent, prompt: "Count" });
    await harness.run(counted, "", context);
    await harness.run(counted, "", context);
    expect(context.spent.usage).toMatchObject({ inputTokens: 14, outputTokens: 6 });
    expect(context.lastStepMeta).toMatchObject({ stepId: "b", stopReason: "end_turn", agentSessionId: "session-2" });
  });

  it.for([
    ["", "the input", "the input"],
    [undefined, { file: "a.ts" }, '{"file":"a.ts"}'],
    [(input: any, { data }: any) => `${input} for ${data.user}`, "Work", "Work for Ada"],
  ] as const)("makes the prompt %o from its input", async ([prompt, input, sent]) => {
    const { agent, prompts } = loopbackAgent();
    const harness = harnessWith();
    await harness.run(
      step.acpAgent({ id: "a", agent, prompt }),
      input,
      harness.createContext({ data: { user: "Ada" } }),
    );
    expect(prompts).toEqual([sent]);
  });

  it("serves the agent's files from its cwd, and shows each attempt", async () => {
    const workdir = tempDir({ "app/a.txt": "inside", "secret.txt": "outside" });
    const { agent } = loopbackAgent(async ({ connection, sessionId }) => {
      const read = (path: string) =>
        connection.readTextFile({ sessionId, path: join(workdir, path) }).then(
          ({ content }) => content,
          ({ code }) => code,
        );
      await connection.writeTextFile({ sessionId, path: join(workdir, "app/b.txt"), content: "written" });
      return `${await read("app/a.txt")} ${await read("secret.txt")}`;
    });
    const harness = harnessWith({ workdir });
    const events = all(harness.getFullStream());
    const permissions = { allow: [{ kind: "edit" }] } as const;

    expect(await harness.run(step.acpAgent({ id: "a", agent, cwd: "app", permissions }), "go")).toBe("inside -32602");
    expect(readFileSync(join(workdir, "app/b.txt"), "utf8")).toBe("written");
    expect(ofType(await events, "client_activity").map(({ allowed }) => allowed)).toEqual([true, true, false]);
  });

  it("tells the agent which client methods are withdrawn", async () => {
    let offered;
    const { agent } = loopbackAgent(undefined, {
      initialize: ({ protocolVersion, clientCapabilities }) => ((offered = clientCapabilities), { protocolVersion }),
    });
    await harnessWith().run(
      step.acpAgent({ id: "a", agent, clientCapabilities: { writeTextFile: false, terminal: false } }),
      "go",
    );
    expect(offered).toMatchObject({ fs: { readTextFile: true, writeTextFile: false }, terminal: false });
  });

  it.for([
    [{ content: [{ type: "image", data: "aGk=", mimeType: "image/png" }] }, "image"],
    [{ mode: "plan" }, "mode"],
    [{ mcpServers: [{ type: "http", name: "db", url: "http://127.0.0.1:9/", headers: [] }] }, expect.any(String)],
  ] as const)("raises AcpCapabilityError for %j before any prompt", async ([options, capability]) => {
    const { agent, prompts } = loopbackAgent();
    const error = await harnessWith()
      .run(step.acpAgent({ id: "a", agent, ...options }), "go")
      .catch((error) => error);
    expect(error).toBeInstanceOf(AcpCapabilityError);
    expect(error).toMatchObject({ capability });
    expect(prompts).toEqual([]);
  });

  it("keeps its transcript in the harness's store", async () => {
    const transcriptStore = createMemoryTranscriptStore();
    const harness = harnessWith({ transcriptStore });
    const context = harness.createContext();
    await harness.run(step.acpAgent({ id: "a", agent: loopbackAgent().agent }), "go", context);
    expect(await transcriptStore.list()).toEqual([context.lastStepMeta!.sessionId]);
  });

  it("names an unknown option", async () => {
    const { agent } = loopbackAgent();
    await expect(harnessWith().run(step.acpAgent({ id: "a", agent, promt: "x" } as any), "go")).rejects.toMatchObject({
      code: "AGENT_SESSION_INVALID_OPTIONS",
      message: 'Invalid step "a". promt: Unknown key',
    });
    expect(() => new AgentHarness({ workdri: "." } as any)).toThrow("workdri: Unknown key");
    await expect(harnessWith().run(step.acpAgent({ id: "a", agent }), "go", {} as any)).rejects.toThrow(
      "createContext",
    );
  });
});

describe("permissions", () => {
  const { agent } = loopbackAgent(async ({ ask }) => [await ask("read"), await ask("execute", "RM -rf x")].join());
  const run = (options: object, harness = harnessWith()) =>
    harness.run(step.acpAgent({ id: "a", agent, ...options }), "go");

  it("denies what nothing allows", async () => expect(await run({})).toBe("no,no"));

  it("puts a deny rule before an allow rule, and picks an always option only under persist", async () => {
    const permissions = { allow: [{ kind: "read" }, { kind: "execute" }], deny: [{ title: "rm -rf" }] };
    expect(await run({ permissions })).toBe("yes,no");
    expect(await run({ permissions: { ...permissions, persist: true } })).toBe("always,no");
  });

  it("lets the harness's hook and the step's each refuse", async () => {
    const harness = harnessWith({ beforeToolCall: ({ kind }) => kind !== "execute" });
    const permissions = { default: "allow" };
    expect(await run({ permissions }, harness)).toBe("yes,no");
    expect(await run({ permissions, beforeToolCall: () => true }, harness)).toBe("yes,no");
    expect(await run({ permissions, beforeToolCall: ({ kind }) => kind !== "read" }, harness)).toBe("no,no");
  });

  it("asks the handler about what the rules leave open", async () => {
    const onPermissionRequest = async ({ toolCall }) => ({ decision: toolCall.title === "read" ? "allow" : "deny" });
    expect(await run({ permissions: { default: "deny" }, onPermissionRequest })).toBe("yes,no");
  });

  it("holds a step to the harness's profile", async () => {
    await expect(run({ profile: "full" }, harnessWith({ profile: "read" }))).rejects.toThrow(/"read"/);
  });

  it("puts a call to a person, even from a step that emits nothing", async () => {
    const harness = harnessWith();
    const context = harness.createContext({ threadId: "thread" });
    const asking = step.acpAgent({ id: "a", agent, emit: false, onPermissionRequest: askUserForPermission() });
    const result = harness.run(asking, "go", context);

    const prompt = await first(harness.permissionRequests());
    expect(prompt).toMatchObject({
      agentId: "fake",
      stepId: "a",
      threadId: "thread",
      kind: "read",
      rawInput: { title: "read" },
    });
    expect(prompt.options.map(({ optionId }) => optionId)).toEqual(["yes", "always", "no"]);
    expect(Date.parse(prompt.expiresAt) - Date.parse(prompt.at)).toBeCloseTo(300_000, -3);
    expect(await first(harness.permissionRequests())).toBe(prompt);

    const { requestId } = prompt;
    expect(() => harness.resolvePermission({ requestId, decision: "allow", optionId: "no" })).toThrow("no option");
    expect(harness.resolvePermission({ requestId, decision: "allow", optionId: "yes" })).toBe("accepted");
    const next = await first(harness.permissionRequests(), ({ kind }) => kind === "execute");
    expect(harness.resolvePermission({ requestId, decision: "allow" })).toBe("unknown");
    harness.resolvePermission({ requestId: next.requestId, decision: "deny" });
    expect(await result).toBe("yes,no");
  });

  it("never turns waiting into approval", async () => {
    const harness = harnessWith();
    const events = all(harness.getFullStream());
    const onPermissionRequest = askUserForPermission({ timeout: 1, onTimeout: { decision: "deny", reason: "Away." } });
    expect(await run({ permissions: { default: "allow" }, onPermissionRequest }, harness)).toBe("no,no");
    expect(ofType(await events, "approval_resolved")[0]).toMatchObject({ decidedBy: "timeout", reason: "Away." });
    expect(() => askUserForPermission({ onTimeout: "allow" } as any)).toThrow("onTimeout");
  });

  it("ends the stream of requests when the harness closes", async () => {
    const harness = harnessWith();
    const requests = all(harness.permissionRequests());
    await run({}, harness);
    await harness.close();
    expect(await requests).toEqual([]);
    await expect(run({}, harness)).rejects.toMatchObject({ code: "AGENT_SESSION_CLOSED" });
  });
});

describe("stop reasons", () => {
  const stopping = (stopReason: string) =>
    step.acpAgent({ id: "a", agent: loopbackAgent(async ({ say }) => (await say("So far"), { stopReason })).agent });

  it.for(["end_turn", "max_tokens", "max_turn_requests"])("returns normally on %s", async (stopReason) => {
    const harness = harnessWith();
    const context = harness.createContext();
    expect(await harness.run(stopping(stopReason), "go", context)).toBe("So far");
    expect(context.lastStepMeta).toMatchObject({ stopReason });
  });

  it.for([
    ["refusal", "model_refused"],
    ["cancelled", "cancelled"],
  ])("raises on %s", async ([stopReason, code]) => {
    await expect(harnessWith().run(stopping(stopReason!), "go")).rejects.toMatchObject({ code, _tag: code });
  });

  it("raises a failed turn's error as its own class", async () => {
    const { agent } = loopbackAgent(() => Promise.reject({ code: 429, message: "Slow down" }));
    await expect(harnessWith().run(step.acpAgent({ id: "a", agent }), "go")).rejects.toBeInstanceOf(RateLimitedError);
  });

  it("raises timed_out past turnTimeoutMs", async () => {
    const { agent } = loopbackAgent(({ cancelled }) => cancelled);
    const slow = step.acpAgent({ id: "a", agent, turnTimeoutMs: 50 });
    await expect(harnessWith().run(slow, "go")).rejects.toMatchObject({ code: "timed_out" });
  });

  it("cancels the turn when the context aborts, and counts what it spent", async () => {
    const fake = loopbackAgent(
      async ({ say, cancelled }) => (await say("Working"), { ...(await cancelled), ...tokens(5, 1) }),
    );
    const harness = harnessWith();
    const controller = new AbortController();
    const context = harness.createContext({ signal: controller.signal });
    const events = all(harness.getFullStream());
    const { result } = await harness.execute(step.acpAgent({ id: "a", agent: fake.agent }), "go", context);
    await first(harness.getTextStream());
    controller.abort("Enough");

    await expect(result).rejects.toMatchObject({ code: "cancelled", cause: "Enough" });
    expect((await events).at(-1)).toMatchObject({ type: "turn_end", status: "cancelled" });
    expect(context.spent.usage.inputTokens).toBe(5);
    await fake.closed();
    await expect(harness.run(step.acpAgent({ id: "b", agent: fake.agent }), "go", context)).rejects.toThrow("aborted");
    expect(fake.opened()).toBe(1);
  });
});

describe("structured output", () => {
  const schemas = {
    zod: z.object({ verdict: z.enum(["ship", "hold"]) }),
    effect: Schema.Struct({ verdict: Schema.Literals(["ship", "hold"]) }),
  };

  describe.each(Object.entries(schemas))("from %s", (_name, output) => {
    it.for(['{"verdict":"ship"}', 'Here it is:\n```json\n{"verdict":"ship"}\n```', 'I think {"verdict":"ship"}.'])(
      "shows the schema and accepts %j",
      async (answer) => {
        const { agent, prompts } = loopbackAgent(() => answer);
        expect(await harnessWith().run(step.acpAgent({ id: "a", agent, output }), "go")).toEqual({ verdict: "ship" });
        expect(prompts[0]).toContain('["ship","hold"]');
      },
    );

    it.for(["end_turn", "max_tokens"])("keeps the text of a mismatch that ends on %s", async (stopReason) => {
      const { agent } = loopbackAgent(async ({ say }) => (await say('{"verdict":"maybe"}'), { stopReason }));
      const error = await harnessWith()
        .run(step.acpAgent({ id: "a", agent, output }), "go")
        .catch((error) => error);
      expect(error).toBeInstanceOf(ModelParseError);
      expect(error).toMatchObject({ code: "model_parse_error", text: '{"verdict":"maybe"}' });
      expect(error.message).toContain("verdict");
    });
  });
});

describe("streams", () => {
  const { agent } = loopbackAgent(async ({ update, say }) => {
    await update({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text: "Hmm" } });
    await say("Looking");
    await update({
      sessionUpdate: "tool_call",
      toolCallId: "c",
      title: "Read",
      kind: "read",
      status: "completed",
      rawInput: { a: 1 },
    });
    return "Found";
  });
  const look = step.acpAgent({ id: "look", agent });

  it("gives text, reasoning, items and events of an execute that has ended", async () => {
    const harness = harnessWith();
    await (
      await harness.execute(look, "go")
    ).result;

    expect((await all(harness.getTextStream())).join("")).toBe("LookingFound");
    expect(await all(harness.getReasoningStream())).toEqual(["Hmm"]);
    expect(await all(harness.getItemStream())).toMatchObject([
      { stepId: "look", type: "message", role: "user", text: "go" },
      { type: "message", role: "assistant", text: "Looking" },
      { type: "tool_call", callId: "c", input: { a: 1 } },
      { type: "tool_result", callId: "c", isError: false },
      { type: "message", role: "assistant", text: "Found" },
    ]);
    const events = await all(harness.getFullStream());
    expect([events[0]!.type, events.at(-1)!.type]).toEqual(["turn_start", "turn_end"]);
    expect(new Set(events.map(({ stepId }) => stepId))).toEqual(new Set(["look"]));
  });

  it("follows later runs only when asked to", async () => {
    const harness = harnessWith();
    const [one, every] = [all(harness.getReasoningStream()), all(harness.getReasoningStream({ follow: true }))];
    await harness.run(look, "go");
    await harness.run(look, "go");
    await harness.close();
    expect([await one, await every]).toEqual([["Hmm"], ["Hmm", "Hmm"]]);
  });

  it("leaves out a step with emit: false, which still joins the item log", async () => {
    const harness = harnessWith();
    const { context } = await harness.execute(step.acpAgent({ id: "a", agent, emit: false }), "go");
    expect(await all(harness.getFullStream())).toEqual([]);
    expect(context.itemLog.items).toHaveLength(5);
  });

  it("passes on every raw update under rawUpdates", async () => {
    const harness = harnessWith();
    await harness.execute(step.acpAgent({ id: "a", agent, rawUpdates: true }), "go");
    expect(ofType(await all(harness.getFullStream()), "agent_update")).toHaveLength(4);
  });

  it("closes the bracket of a turn that fails, and reports a step that cannot begin", async () => {
    const harness = harnessWith();
    const failing = loopbackAgent(() => Promise.reject(new Error("Boom"))).agent;
    await harness.execute(step.acpAgent({ id: "a", agent: failing }), "go");
    expect((await all(harness.getFullStream())).at(-1)).toMatchObject({ type: "turn_end", status: "errored" });

    await harness.execute(step.acpAgent({ id: "b", agent, mode: "plan" }), "go");
    expect(await all(harness.getFullStream())).toMatchObject([
      { type: "notice", level: "error", stepId: "b", code: "AGENT_SESSION_CAPABILITY_UNSUPPORTED" },
    ]);
  });
});
