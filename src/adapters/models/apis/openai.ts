import type { Dialect } from "../dialect.ts";
import { at } from "../../../domain/json.ts";
import { billOf } from "./openAiUsage.ts";

/** OpenAI Responses. */
export const openai: Dialect = {
  namespace: "openai",
  seal: [
    ["signature", "reasoningEncryptedContent"],
    ["itemId", "itemId"],
    ["phase", "phase"],
  ],
  // With nothing stored at OpenAI, reasoning comes back encrypted and a transcript is all that a resume needs.
  // The cache key, of 64 characters at most, sends a session's requests to the same cache.
  options: (_, { sessionId }) => ({ store: false, promptCacheKey: sessionId.slice(-64) }),
  meter: () => (chunk) => billOf(at(chunk, "response", "usage"), "input_tokens", "output_tokens"),
  miscounts: true,
  isIncomplete: (chunk) => at(chunk, "type") === "response.incomplete",
  resultImages: true,
};
