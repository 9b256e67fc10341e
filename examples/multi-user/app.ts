// A back end on which each user has their own key, their own bill and a cap.
import { BudgetExceededError, createMemoryTranscriptStore, nativeBackend } from "turnwise";
import { createHttpHandler, ForbiddenError } from "turnwise/server";

export interface Account {
  readonly token: string;
  readonly apiKey: string | undefined;
  readonly capUsd: number;
  spentUsd: number;
}

/** `accounts` stands for your database. `baseUrl` is Anthropic's unless it is given. */
export const createApp = (accounts: ReadonlyMap<string, Account>, baseUrl?: string) => {
  const accountOf = (owner: string): Account => {
    const account = accounts.get(owner);
    if (account === undefined) throw new ForbiddenError({ message: "This account was closed." });
    return account;
  };

  return createHttpHandler({
    transcriptStore: createMemoryTranscriptStore(),
    maxOpenSessionsPerOwner: 5,

    authorize: ({ headers }) =>
      [...accounts].find(([, { token }]) => headers.get("authorization") === `Bearer ${token}`)?.[0],

    session: ({ owner }) => {
      const { apiKey } = accountOf(owner);
      if (apiKey === undefined) throw new ForbiddenError({ message: "Add an API key to your account first." });
      const backend = nativeBackend({
        model: "anthropic/claude-sonnet-4-6",
        credentials: { kind: "memory", credentials: { anthropic: { apiKey } } },
        catalogOverrides: [{ provider: "anthropic", baseUrl }],
      });
      // The cap is checked between turns. This bounds a turn that runs away, and refuses a model that has no price.
      return { backend, profile: "none", budget: { maxCostUsd: 5 } };
    },

    onEvent: (event, { owner }) => {
      if (event.type === "usage" && event.costSource !== "unpriced") accountOf(owner).spentUsd += event.costUsd;
    },

    beforeTurn: ({ owner }) => {
      const { spentUsd, capUsd } = accountOf(owner);
      if (spentUsd >= capUsd) throw new BudgetExceededError({ message: `You have used your $${capUsd}.` });
    },
  });
};
