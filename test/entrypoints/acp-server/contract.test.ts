import { describe, expect, it } from "vitest";
import { acpBackend, createMemoryTranscriptStore, defineAcpAgent } from "../../../src/index.ts";
import {
  backendContract,
  type BackendSubject,
  type ModelAction,
  scriptedModelBackend,
  type ScriptedReply,
} from "../../../src/testing.ts";
import { startServer } from "./editor.ts";

const replyTo = (action: ModelAction, tools: ReadonlyArray<{ name: string }>): ScriptedReply => {
  if ("say" in action) return { text: action.say };
  if ("hang" in action) return { text: action.hang, hang: true };
  if ("write" in action)
    return { tool: { name: "Write", input: { file_path: action.write.path, content: action.write.content } } };
  const { name } = tools.find((tool) => tool.name.endsWith(`__${action.call.name}`))!;
  return { tool: { name, input: action.call.input as Record<string, unknown> } };
};

/** Our ACP backend, our server, and behind that the native loop with its real tools. Each connection gets a server. */
function subject(profile: "ask" | "full"): BackendSubject {
  const transcriptStore = createMemoryTranscriptStore();
  const servers: Array<ReturnType<typeof startServer>> = [];
  let script: Array<ModelAction> = [];
  let shown = "";
  const steps = Array.from({ length: 20 }, () => (request: any) => {
    shown = JSON.stringify(request);
    return replyTo(script.shift()!, request.tools);
  });
  const transport = () => {
    const backend = ({ mcpServers }: any) => scriptedModelBackend(steps, { mcpServers, allowUnsandboxed: true });
    servers.push(startServer({ backend, profile, transcriptStore }));
    return servers.at(-1)!.transport;
  };
  return {
    backend: acpBackend({ agent: defineAcpAgent({ agentId: "turnwise", transport }) }),
    script: (actions) => void (script = [...actions]),
    shown: () => shown,
    close: async () => {
      await Promise.all(servers.map(({ served }) => served));
      expect(servers.flatMap(({ problems }) => problems)).toEqual([]);
    },
  };
}

describe.for(["ask", "full"] as const)("our ACP backend against our own server, whose profile is %s", (profile) => {
  for (const { name, run } of backendContract(() => subject(profile))) it(name, run);
});
