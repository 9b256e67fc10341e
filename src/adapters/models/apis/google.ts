import type { Dialect, Meter } from "../dialect.ts";
import { amountAt, at } from "../../../domain/json.ts";

/** Each chunk carries a running count. */
const meter: Meter = (chunk) => {
  const counts = at(chunk, "usageMetadata");
  const prompt = amountAt(counts, "promptTokenCount");
  if (prompt === undefined) return undefined;
  const count = (name: string) => amountAt(counts, name) ?? 0;
  const cacheRead = count("cachedContentTokenCount");
  const outputTokens = count("candidatesTokenCount") + count("thoughtsTokenCount");
  return { usage: { inputTokens: prompt - cacheRead, outputTokens, cacheRead } };
};

/** Gemini generateContent. */
export const google: Dialect = {
  namespace: "google",
  seal: [["signature", "thoughtSignature"]],
  options: ({ effort }) => (effort && effort !== "none" ? { thinkingConfig: { includeThoughts: true } } : {}),
  meter: () => meter,
};
