import type { EmbedderTool } from "turnwise";

declare function findTicket(id: string, signal: AbortSignal): Promise<string>;

const ticket: EmbedderTool<{ id: string }> = {
  name: "ticket",
  description: "Reads a ticket from the tracker",
  inputSchema: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
  approval: "never",
  run: async ({ id }, { signal }) => ({ content: await findTicket(id, signal) }),
};
