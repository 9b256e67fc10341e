import * as Schema from "effect/Schema";
import type { CostSource, TokenUsage } from "../session/events.ts";

const Rate = Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0));
const rates = { input: Rate, output: Rate, cacheRead: Schema.optional(Rate), cacheWrite: Schema.optional(Rate) };

/** US dollars for a million tokens. A cache rate that is left out is the input rate. */
export const Price = Schema.Struct({
  ...rates,
  /** Rates for the whole of a request whose prompt, cache included, is longer than `above` tokens. */
  tiers: Schema.optional(Schema.Array(Schema.Struct({ above: Rate, ...rates }))),
});
export type Price = typeof Price.Type;

/** The length of a request's prompt, cached or not. */
export const promptTokens = (usage: TokenUsage): number =>
  usage.inputTokens + (usage.cacheRead ?? 0) + (usage.cacheWrite ?? 0);

/** What one request cost. Without a price it is `unpriced`, never free. */
export const costOf = (
  usage: TokenUsage,
  price: Price | undefined,
): { readonly costUsd: number; readonly costSource: CostSource } => {
  if (price === undefined) return { costUsd: 0, costSource: "unpriced" };
  const tier = price.tiers?.toSorted((a, b) => b.above - a.above).find(({ above }) => promptTokens(usage) > above);
  const { input, output, cacheRead = input, cacheWrite = input } = tier ?? price;
  const millionths =
    usage.inputTokens * input +
    usage.outputTokens * output +
    (usage.cacheRead ?? 0) * cacheRead +
    (usage.cacheWrite ?? 0) * cacheWrite;
  return { costUsd: millionths / 1e6, costSource: "computed" };
};
