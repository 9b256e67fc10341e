import { acpBackend } from "turnwise";
import { defineAcpAgent } from "turnwise/steps";
import { type LoopbackConnection, loopbackTransport } from "turnwise/testing";

/** An ACP session resumes only where it began, so these are in a directory that every machine has. Nothing touches it. */
export const ACP_WORKDIR = "/usr/share";

type Update = Parameters<LoopbackConnection["sessionUpdate"]>[0]["update"];

export interface Prompted {
  readonly connection: LoopbackConnection;
  readonly sessionId: string;
  readonly update: (update: Update) => Promise<void>;
}

/** An agent whose running cost is `cost` after a turn. `heard` gets what it is asked. */
export const agentBackend = (cost: number, act: (prompted: Prompted) => unknown, heard: Array<unknown> = []) => {
  const modes = { currentModeId: "default", availableModes: ["default", "ask"].map((id) => ({ id, name: id })) };
  const transport = loopbackTransport((connection) => ({
    initialize: ({ protocolVersion }) => ({ protocolVersion, agentCapabilities: { loadSession: true } }),
    newSession: () => ({ sessionId: "the-agent's-own", modes }),
    loadSession: ({ sessionId }) => (heard.push(`load ${sessionId}`), { modes }),
    setSessionMode: ({ modeId }) => void heard.push(`mode ${modeId}`),
    async prompt({ sessionId, prompt }) {
      heard.push(prompt);
      const update = (update: Update) => connection.sessionUpdate({ sessionId, update });
      await act({ connection, sessionId, update });
      await update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Done." } });
      await update({ sessionUpdate: "usage_update", used: 30, size: 1000, cost: { amount: cost, currency: "USD" } });
      return { stopReason: "end_turn", usage: { inputTokens: 20, outputTokens: 10, totalTokens: 30 } };
    },
  }));
  return acpBackend({ agent: defineAcpAgent({ agentId: "loopback", transport }) });
};
