import type { TokenUsage } from "../../domain/session/events.ts";
import type { Preset } from "./agents/Preset.ts";
import type { Ledger } from "./record.ts";
import { readTokens } from "./wire.ts";

/** No tokens. */
export const NO_TOKENS: TokenUsage = { inputTokens: 0, outputTokens: 0 };

const plus = (field: "cacheRead" | "cacheWrite", sum: number | undefined, more: number | undefined) =>
  (sum ?? more) === undefined ? {} : { [field]: (sum ?? 0) + (more ?? 0) };

/** Adds tokens that an agent counted in its own way to a sum in ours. */
export const addTokens = (sum: TokenUsage, reported: unknown, counting: Preset["tokens"]): TokenUsage => {
  const { inputTokens = 0, outputTokens = 0, thoughtTokens = 0, totalTokens, ...cache } = readTokens(reported);
  const cached = (cache.cachedReadTokens ?? 0) + (cache.cachedWriteTokens ?? 0);
  const input = counting.inputIncludesCache ? Math.max(0, inputTokens - cached) : inputTokens;
  // The protocol's total is the sum of all kinds, so one that is complete without the thinking gives an agent away.
  const includesThinking = counting.outputIncludesThinking ?? totalTokens === input + cached + outputTokens;
  return {
    inputTokens: sum.inputTokens + input,
    outputTokens: sum.outputTokens + outputTokens + (includesThinking ? 0 : thoughtTokens),
    ...plus("cacheRead", sum.cacheRead, cache.cachedReadTokens),
    ...plus("cacheWrite", sum.cacheWrite, cache.cachedWriteTokens),
  };
};

/** The ledger of a new session. */
export const EMPTY_LEDGER: Ledger = { total: 0, settled: 0, owed: 0 };

/** Subtraction leaves binary noise in the last digits, which would make a turn that cost nothing cost 1e-18. */
const round = (dollars: number): number => Math.round(dollars * 1e12) / 1e12;

/** Takes in a running total. One that has fallen comes from an agent that started counting afresh. */
export const report = (ledger: Ledger, total: number): Ledger => {
  const growth = ledger.total === null ? 0 : round(total - ledger.total);
  return { ...ledger, total, owed: round(ledger.owed + (growth < 0 ? total : growth)) };
};
