import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { collect, ofType } from "../support/events.ts";
import { deciding } from "../support/sessions.ts";
import { agentRig, AGENTS } from "./rig.ts";

const SERVER = fileURLToPath(new URL("../adapters/native/tools/mcp/server.mjs", import.meta.url));

it.for(AGENTS.filter((agent) => agent !== "pi"))(
  "%s's approval of an MCP call names the tool and its input",
  async (agent) => {
    const { model, open, steps } = await agentRig(agent);
    const mcpServers = [{ name: "sums", command: process.execPath, args: [SERVER, "stdio"] }];
    const session = await open({ backend: { mcpServers, allowUnsandboxed: true } });
    model.script(steps.tool("add", { a: 1234, b: 5678 }, "sums"), { text: "Done." });
    const [approval, ...others] = ofType(
      await collect(session.send("Add."), deciding(session, "allow")),
      "approval_requested",
    );
    // Codex calls it a command, and a command that is not given is taken from the title.
    const expected = agent === "codex" ? ["execute", "sums: add"] : ["other", undefined];
    expect([approval?.kind, approval?.command, others]).toEqual([...expected, []]);
    expect(approval!.title).toContain("add");
    // Gemini CLI has the input only in the title.
    if (agent === "gemini") expect(approval!.title).toMatch(/1234.*5678/);
    else expect(approval!.input).toEqual({ a: 1234, b: 5678 });
  },
);
