import { expect } from "vitest";
import { BudgetExceededError, nativeBackend, type SessionEvent } from "../../../src/index.ts";
import { endOf } from "../../support/events.ts";
import type { clientOf } from "./client.ts";

export const MODEL = "anthropic/claude-sonnet-4-6";
export const bearer = (request: Request) => request.headers.get("authorization")?.slice("Bearer ".length);

/** A server's options for owners who each have a key for the provider at `url`. Ada's cap lets one turn through. */
export function manyOwners(url: string, spent: Record<string, number> = {}) {
  return {
    authorize: bearer,
    session: ({ owner }: { owner: string }) => ({
      profile: "none" as const,
      backend: nativeBackend({
        model: MODEL,
        credentials: { kind: "memory", credentials: { anthropic: { apiKey: `key-of-${owner}` } } },
        catalogOverrides: [{ provider: "anthropic", baseUrl: `${url}/v1` }],
      }),
    }),
    onEvent: async (event: SessionEvent, { owner }: { owner: string }) => {
      await new Promise((resolve) => setImmediate(resolve));
      if (event.type === "usage") spent[owner] = (spent[owner] ?? 0) + event.costUsd;
    },
    beforeTurn: ({ owner }: { owner: string }) => {
      if (owner === "ada" && spent.ada) throw new BudgetExceededError({ message: "Top up.", detail: "monthly" });
    },
  };
}

export const OVER_CAP = {
  status: 402,
  body: { code: "AGENT_SESSION_BUDGET_EXCEEDED", message: "Top up.", detail: "monthly" },
};

/** Runs a turn to its end, which must be a good one. */
export async function complete(client: ReturnType<typeof clientOf>, path: string, text = "Go") {
  const reader = await client.follow(path, (await client.stored(path)).at(-1)?.cursor);
  expect(await client.call("POST", `${path}/turns`, { text })).toMatchObject({ status: 202 });
  const events = await reader.until("turn_end");
  await reader.leave();
  expect(endOf(events)).toMatchObject({ status: "completed" });
  return events;
}
