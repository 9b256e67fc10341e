import { Ajv2020 } from "ajv/dist/2020.js";
import { describe, expect, it } from "vitest";
import schema from "../../../schemas/workflow.json" with { type: "json" };
import {
  claudeCode,
  codex,
  createAcpAgentRegistry,
  hydrateWorkflow,
  parseWorkflow,
  WORKFLOW_LIMITS,
} from "../../../src/steps.ts";
import { ScriptedModel } from "../../../src/testing.ts";
import { tool } from "../../support/models/sessions.ts";
import { harnessWith, loopbackAgent } from "./rig.ts";

const node = { kind: "acp-agent", id: "review", agent: "fake", prompt: "Review" } as const;
const within = (...steps: Array<unknown>): any => ({ kind: "sequence", id: "all", steps });
const errorOf = (document: any) => {
  try {
    hydrateWorkflow(document, { acpAgents: createAcpAgentRegistry(loopbackAgent().agent) });
  } catch (error) {
    return error as { code: string; message: string };
  }
  throw new Error("The document was accepted.");
};

describe("a workflow", () => {
  it("runs all four kinds of node", async () => {
    const { agent } = loopbackAgent(({ ask }) => ask("read"));
    const services = ScriptedModel.layer([{ tool: { name: "lookup" } }, '{"ok":true}']);
    const output = { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"] };
    const document = within(
      {
        kind: "parallel",
        id: "both",
        steps: [{ ...node, permissions: { default: "deny", allow: [{ kind: "read" }] } }, node],
      },
      { kind: "call-model", id: "sum", model: "scripted/model", profile: "none", tools: ["lookup"], output },
    );
    const workflow = hydrateWorkflow(
      { $schema: "./workflow.json", ...document },
      {
        acpAgents: createAcpAgentRegistry(agent),
        tools: new Map([["lookup", tool("lookup", () => ({ content: "found" }))]]),
      },
    );
    expect(await harnessWith({ services }).run(workflow, "go")).toEqual({ ok: true });
    const sent = JSON.stringify(services.requests[1]!.messages);
    expect(sent).toContain(String.raw`[\"yes\",\"no\"]`);
    expect(sent).toContain("found");
  });

  it("checks an answer against its JSON Schema", async () => {
    const acpAgents = createAcpAgentRegistry(loopbackAgent(() => "[1]").agent);
    const workflow = hydrateWorkflow({ ...node, output: { type: "object" } }, { acpAgents });
    await expect(harnessWith().run(workflow, "")).rejects.toMatchObject({ code: "model_parse_error" });
  });

  it("runs inner steps through executeStep, as one run", async () => {
    const fake = loopbackAgent();
    const harness = harnessWith();
    const seen: Array<string> = [];
    const session = { reuse: "one", keepAlive: "run" };
    const workflow = hydrateWorkflow(within({ ...node, session }, { ...node, id: "again", session }), {
      acpAgents: createAcpAgentRegistry(fake.agent),
      executeStep: (step, input, context) => (seen.push(step.id), harness.run(step, input, context)),
    });
    await harness.run(workflow, "");
    expect([seen, fake.opened()]).toEqual([["review", "again"], 1]);
  });

  it("finds an agent by its id or its preset", () => {
    expect([...createAcpAgentRegistry(claudeCode(), codex()).keys()]).toEqual(["claude-code", "codex", "claude"]);
    expect(() => createAcpAgentRegistry(codex(), codex())).toThrow('"codex"');
  });

  it.for([
    [within(node, { ...node, agent: "nobody" }), "UNKNOWN_ACP_AGENT_REFERENCE", 'steps.1.agent: "nobody"'],
    [{ ...node, agent: "constructor" }, "UNKNOWN_ACP_AGENT_REFERENCE", 'agent: "constructor"'],
    [within({ ...node, tools: ["rm"] }), "UNKNOWN_TOOL_REFERENCE", "steps.0.tools.0"],
    [
      within(within({ ...node, permissions: { allow: [{ kind: "eat" }] } })),
      "INVALID_WORKFLOW",
      "steps.0.steps.0.permissions.allow.0.kind",
    ],
    [within({ ...node, permissions: { allow: [{}] } }), "INVALID_WORKFLOW", "steps.0.permissions.allow.0"],
    [within({ ...node, kind: "loop" }), "INVALID_WORKFLOW", "steps.0.kind"],
    [within({ kind: "call-model", id: "a" }), "INVALID_WORKFLOW", "steps.0.model"],
    [within({ ...node, output: { pattern: "(" } }), "INVALID_WORKFLOW", "steps.0.output"],
    [within(), "INVALID_WORKFLOW", "steps"],
    [null, "INVALID_WORKFLOW", "kind"],
  ] as const)("names the path of the bad field in %j", ([document, code, path]) => {
    expect(errorOf(document)).toMatchObject({ code, message: expect.stringContaining(path) });
  });

  it.for([
    { allowUnsandboxed: true },
    { sandbox: { writable: ["/"] } },
    { cwd: "/" },
    { env: { PATH: "." } },
    { projectSettings: true },
    { mcpServers: [{ name: "x", command: "sh" }] },
    { clientCapabilities: { allowAnyPath: true } },
    { permissions: { persist: true } },
  ])("cannot loosen the sandbox with %j", (fields) => {
    expect(errorOf({ ...node, ...fields }).message).toContain("Unknown key");
  });

  it("is refused past each limit, and accepted at it", () => {
    const nested = (depth: number) => Array.from({ length: depth - 1 }).reduce((inner) => within(inner), node);
    const wide = (nodes: number) => within(...Array.from({ length: nodes - 1 }, () => node));
    const { depth, nodes, length } = WORKFLOW_LIMITS;
    for (const document of [nested(depth), wide(nodes)])
      expect(parseWorkflow(JSON.stringify(document))).toEqual(document);
    expect(errorOf(nested(depth + 1)).message).toContain(`${depth} deep`);
    expect(errorOf(nested(100_000)).message).toContain(`${depth} deep`);
    expect(errorOf(wide(nodes + 1)).message).toContain(`${nodes} nodes`);
    expect(errorOf({ ...node, prompt: "x".repeat(length) }).message).toContain(`${length} characters`);
    const deepValue = `{"kind":"acp-agent","id":"a","agent":"fake","output":${'{"a":'.repeat(50_000)}1${"}".repeat(50_001)}`;
    expect(() => parseWorkflow(deepValue)).toThrow("Invalid workflow");
  });

  it("is described by the published JSON Schema", () => {
    const fits = new Ajv2020({ strict: false }).compile(schema);
    const good = within(node, { kind: "parallel", id: "p", steps: [{ kind: "call-model", id: "m", model: "a/b" }] });
    const bad = [within({ ...node, allowUnsandboxed: true }), within({ kind: "call-model", id: "m" }), within()];
    expect([{ $schema: "workflow.json", ...good }, ...bad].map((document) => fits(document))).toEqual([
      true,
      false,
      false,
      false,
    ]);
  });

  it("reads text with a byte-order mark and CRLF, and says where other text is not JSON", () => {
    expect(parseWorkflow(`\uFEFF${JSON.stringify(node, null, 2).replaceAll("\n", "\r\n")}\r\n`)).toEqual(node);
    expect(() => parseWorkflow('{"kind": }')).toThrow("It is not JSON");
  });
});

describe("a document", () => {
  it("cannot get back a capability that the harness has withdrawn", async () => {
    const offered: Array<unknown> = [];
    const { agent } = loopbackAgent(undefined, {
      initialize: ({ protocolVersion, clientCapabilities }) => (offered.push(clientCapabilities), { protocolVersion }),
    });
    const harness = harnessWith({ acp: { clientCapabilities: { writeTextFile: false, terminal: false } } });
    const step = hydrateWorkflow(
      { ...node, clientCapabilities: { terminal: true } },
      { acpAgents: createAcpAgentRegistry(agent) },
    );
    await harness.run(step, "");
    expect(offered).toMatchObject([{ fs: { readTextFile: true, writeTextFile: false }, terminal: false }]);
  });

  it("cannot hold the process with a pattern that backtracks", async () => {
    const { agent } = loopbackAgent(() => JSON.stringify(`${"a".repeat(60)}!`));
    const output = { type: "string", pattern: "^(a+)+$" };
    const step = hydrateWorkflow({ ...node, output }, { acpAgents: createAcpAgentRegistry(agent) });
    await expect(harnessWith().run(step, "")).rejects.toMatchObject({
      code: "model_parse_error",
      message: expect.stringContaining("timed out"),
    });
  });
});
