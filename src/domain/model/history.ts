import {
  type AssistantMessage,
  type AssistantPart,
  callsOf,
  imagesOf,
  isContent,
  type ModelMessage,
  resultOf,
  type ToolMessage,
  type UserMessage,
  userText,
  withoutImages,
} from "./modelMessage.ts";

const NO_RESULT = "The turn was stopped before this call returned. It may not have run, or have run only in part.";
const IMAGE_TOKENS = 1600;

const isBlank = (text: string) => !/\S/.test(text);

/** `text` in the characters and the length that every provider takes as a name or an id. */
const identifier = (text: string, length: number) => text.replace(/[^\w-]/g, "_").slice(0, length) || "_";

/** `id`, or a variant of it that is not in `used`. The result is added to `used`. */
export const claimId = (id: string, used: Set<string>): string => {
  let unique = id;
  for (let n = used.size; unique === "" || used.has(unique); n++) unique = `${id.slice(0, 30)}_${n}`;
  used.add(unique);
  return unique;
};

/** A reply without its thinking and seals, which is the form that any model accepts. */
export const withoutThinking = (message: AssistantMessage): AssistantMessage => ({
  ...message,
  content: message.content.flatMap((part) => (part.type === "thinking" ? [] : [{ ...part, seal: undefined }])),
});

/** The parts of a reply that can go back to a model. */
const sendable = (parts: ReadonlyArray<AssistantPart>): Array<AssistantPart> => {
  const last = parts.findLastIndex(isContent);
  // OpenAI refuses thinking that nothing follows. Gemini can put its signature on an empty text at the very end.
  return last === -1
    ? []
    : parts.filter((part, index) =>
        part.type === "thinking" ? index < last : isContent(part) || part.seal?.signature !== undefined,
      );
};

/**
 * Makes a conversation that providers accept out of whatever was stored. It starts with the user and never ends with
 * the model; each call has a unique id and is followed by exactly one result, in order; nothing is blank; and
 * thinking goes only to the model that wrote it. It is the same for a longer history, so prompt caches keep hitting.
 */
export const toRequestMessages = (
  history: ReadonlyArray<ModelMessage>,
  target: { readonly model: string; readonly image: boolean },
): Array<ModelMessage> => {
  const messages: Array<ModelMessage> = [];
  const usedIds = new Set<string>();

  const viewable = <M extends ModelMessage>(message: M) => (target.image ? message : withoutImages(message));

  const addUser = (message: UserMessage) => {
    const content = viewable(message).content.filter((part) => part.type === "image" || !isBlank(part.text));
    const previous = messages.at(-1);
    if (previous?.role === "user") messages.splice(-1, 1, { role: "user", content: [...previous.content, ...content] });
    else if (content.length > 0) messages.push({ role: "user", content });
  };

  const prompt = () => {
    if ((messages.at(-1)?.role ?? "assistant") === "assistant") messages.push(userText("Continue."));
  };

  const addAssistant = (message: AssistantMessage, stored: Array<ToolMessage>) => {
    const own = message.model === target.model;
    const results: Array<ToolMessage> = [];
    const content = sendable((own ? message : withoutThinking(message)).content).map((part) => {
      if (part.type !== "tool_call") return part;
      // Some models depend on the form of their own ids, which other providers refuse.
      const callId = claimId(own ? part.callId : identifier(part.callId, 40), usedIds);
      const call = { ...part, callId, name: identifier(part.name, 64) };
      const at = stored.findIndex((result) => result.callId === part.callId);
      const [result = resultOf(call, NO_RESULT, true)] = at === -1 ? [] : stored.splice(at, 1);
      const content = isBlank(result.content) ? "(no output)" : result.content;
      results.push(viewable({ ...result, callId, name: call.name, content }));
      return call;
    });
    if (content.length === 0) return;
    prompt();
    messages.push({ ...message, content }, ...results);
  };

  for (const [index, message] of history.entries()) {
    if (message.role === "user") addUser(message);
    else if (message.role === "assistant") addAssistant(message, resultsAfter(history, index));
  }
  prompt();
  return messages;
};

/** The results between the reply at `index` and the next one. */
const resultsAfter = (history: ReadonlyArray<ModelMessage>, index: number): Array<ToolMessage> => {
  const results: Array<ToolMessage> = [];
  for (let at = index + 1; at < history.length; at++) {
    const message = history[at];
    if (message?.role === "assistant") break;
    if (message?.role === "tool") results.push(message);
  }
  return results;
};

/** The ids of all the calls in a conversation. */
export const callIdsOf = (history: ReadonlyArray<ModelMessage>): Array<string> =>
  history
    .flatMap((message) => (message.role === "assistant" ? callsOf(message.content) : []))
    .map((call) => call.callId);

/** A guess at the tokens in a text. It stands in only until the provider reports a count. */
export const estimateTextTokens = (text: string): number => Math.ceil(text.length / 4);

/** A guess at the tokens in a message. */
export const estimateTokens = (message: ModelMessage): number => {
  if (message.role === "tool") return estimateTextTokens(message.content) + imagesOf(message).length * IMAGE_TOKENS;
  let tokens = 0;
  for (const part of message.content) {
    if (part.type === "image") tokens += IMAGE_TOKENS;
    else tokens += estimateTextTokens(part.type === "tool_call" ? JSON.stringify(part.input) : part.text);
  }
  return tokens;
};
