import type { Dialect, Meter } from "../dialect.ts";
import { at } from "../../../domain/json.ts";
import { billOf } from "./openAiUsage.ts";
import { sizeOfDetails } from "./reasoningDetails.ts";

const meterOf =
  (costInUsd: boolean): Meter =>
  (chunk) => {
    // Groq has a place of its own for it, and Moonshot puts it in the choice.
    const usage = at(chunk, "usage") ?? at(chunk, "x_groq", "usage") ?? at(chunk, "choices", 0, "usage");
    return billOf(usage, "prompt_tokens", "completion_tokens", costInUsd);
  };

/** OpenAI chat completions, as llama.cpp, Ollama, vLLM and most providers serve it. */
export const compatible = {
  namespace: "compatible",
  seal: [["signature", "thoughtSignature"]],
  replyOptions: (details) => ({ openaiCompatible: { reasoning_details: JSON.parse(details) } }),
  meter: () => meterOf(false),
  heldBack: sizeOfDetails,
  miscounts: true,
  openModels: true,
} satisfies Dialect;

/** Chat completions at OpenRouter. */
export const openRouter: Dialect = {
  ...compatible,
  // Anthropic's models cache only when asked, through OpenRouter too.
  options: ({ purpose }, { id }) =>
    purpose === "turn" && /^~?anthropic\//.test(id) ? { cache_control: { type: "ephemeral" } } : {},
  meter: () => meterOf(true),
};
