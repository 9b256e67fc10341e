import { once } from "node:events";
import { onTestFinished } from "vitest";
import { AgentHarness, type AgentHarnessOptions, defineAcpAgent, loopbackTransport } from "../../../src/steps.ts";
import type { LoopbackAgent, LoopbackConnection } from "../../../src/testing.ts";
import { tempDir } from "../../support/temp.ts";

const OPTIONS = [
  { optionId: "yes", kind: "allow_once", name: "Yes" },
  { optionId: "always", kind: "allow_always", name: "Always" },
  { optionId: "no", kind: "reject_once", name: "No" },
] as const;

export interface AgentTurn {
  prompt: string;
  connection: LoopbackConnection;
  sessionId: string;
  update: (update: any) => Promise<void>;
  say: (text: string) => Promise<void>;
  /** Asks permission, and gives the id of the chosen option or "cancelled". */
  ask: (kind: string, title?: string) => Promise<string>;
  /** Resolves, with the reply that the protocol wants, when the client cancels. */
  cancelled: Promise<{ stopReason: "cancelled" }>;
}

/** An ACP agent in this process. A string that `answer` returns is said, and anything else is the prompt's reply. */
export function loopbackAgent(
  answer: (turn: AgentTurn) => unknown = ({ prompt }) => `heard: ${prompt}`,
  { agentId = "fake", ...methods }: Partial<LoopbackAgent> & { agentId?: string } = {},
) {
  const prompts: Array<string> = [];
  const connections: Array<LoopbackConnection> = [];
  const transport = loopbackTransport((connection) => {
    const sessionId = `session-${connections.push(connection)}`;
    let cancel = () => {};
    return {
      initialize: ({ protocolVersion }) => ({ protocolVersion, agentCapabilities: { loadSession: true } }),
      newSession: () => ({ sessionId }),
      cancel: () => cancel(),
      async prompt(params) {
        const prompt = params.prompt.map((block) => (block.type === "text" ? block.text : `<${block.type}>`)).join("");
        prompts.push(prompt);
        const update = (update: any) => connection.sessionUpdate({ sessionId: params.sessionId, update });
        const say = (text: string) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
        const ask = async (kind: any, title: string = kind) => {
          const toolCall = { toolCallId: crypto.randomUUID(), kind, title, rawInput: { title } };
          const { outcome } = await connection.requestPermission({ sessionId, toolCall, options: [...OPTIONS] });
          return outcome.outcome === "selected" ? outcome.optionId : "cancelled";
        };
        const cancelled = new Promise<any>((resolve) => (cancel = () => resolve({ stopReason: "cancelled" })));
        const reply = await answer({ prompt, connection, sessionId, update, say, ask, cancelled });
        if (typeof reply === "string") await say(reply);
        return { stopReason: "end_turn", ...(typeof reply === "object" && reply) };
      },
      ...methods,
    };
  });
  return {
    agent: defineAcpAgent({ agentId, transport }),
    prompts,
    opened: () => connections.length,
    /** Waits until every connection so far is closed. */
    closed: () => Promise.all(connections.flatMap(({ signal }) => (signal.aborted ? [] : once(signal, "abort")))),
  };
}

/** A harness in a new directory, closed when the test ends. */
export function harnessWith(options: AgentHarnessOptions = {}) {
  const harness = new AgentHarness({ name: "test", params: {}, workdir: tempDir(), ...options });
  onTestFinished(() => harness.close());
  return harness;
}

export async function all<A>(stream: AsyncIterable<A>) {
  const values: Array<A> = [];
  for await (const value of stream) values.push(value);
  return values;
}

export async function first<A>(stream: AsyncIterable<A>, matches = (_value: A) => true) {
  for await (const value of stream) if (matches(value)) return value;
  throw new Error("The stream ended without it.");
}

export const tokens = (inputTokens: number, outputTokens: number) => ({
  usage: { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens },
});
