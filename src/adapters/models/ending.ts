import type { LanguageModelV4FinishReason } from "@ai-sdk/provider";
import { ModelError } from "../../domain/model/model.ts";
import type { ModelReply } from "../../ports/Model.ts";

type Ending = ModelReply["stopReason"] | "overflow";

const UNIFIED: Partial<Record<LanguageModelV4FinishReason["unified"], Ending>> = {
  stop: "end_turn",
  "tool-calls": "end_turn",
  length: "max_tokens",
  "content-filter": "refusal",
};

/** Providers' own words, where the clients do not know them or fold them into another. */
const OWN_WORDS: ReadonlyArray<readonly [RegExp, Ending]> = [
  // Together, TGI, and gateways that pass on another API's word
  [/^(stop|eos|eos_token|end|end_turn|stop_sequence|complete|tool_calls?|tool_use)$/i, "end_turn"],
  [/^(max_tokens|max_length|model_length)$/i, "max_tokens"],
  // Anthropic, Bedrock and GLM, when the window filled up during the reply
  [/^model_context_window_exceeded$/, "overflow"],
  // GLM, then Gemini
  [/^(sensitive|refusal|safety|recitation|language|model_armor|(image_)?prohibited_content)$/i, "refusal"],
];

/** Why a reply ended. It throws for any ending that is not known to be a good one, so that none of its calls is run. */
export const stopReasonOf = (
  finish: LanguageModelV4FinishReason | undefined,
  incomplete: boolean,
): ModelReply["stopReason"] => {
  const { unified = "interrupted", raw = "" } = finish ?? {};
  const ending = OWN_WORDS.find(([words]) => words.test(raw))?.[1] ?? UNIFIED[unified];
  if (ending === "overflow")
    throw new ModelError({ reason: ending, message: "The context window filled up during the reply" });
  if (ending !== undefined && !(incomplete && ending === "end_turn")) return ending;
  throw raw === ""
    ? new ModelError({ reason: "unavailable", message: "The reply ended before it was complete" })
    : new ModelError({
        reason: "bad_reply",
        message: `The reply ended with the reason ${JSON.stringify(raw.slice(0, 100))}`,
      });
};
