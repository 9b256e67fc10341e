import type { LanguageModelV4CallOptions, LanguageModelV4Message, SharedV4ProviderOptions } from "@ai-sdk/provider";
import type { AssistantPart, ImagePart, ModelMessage } from "../../domain/model/modelMessage.ts";
import type { ModelRequest } from "../../ports/Model.ts";
import type { Dialect } from "./dialect.ts";
import { fromSeal } from "./seals.ts";
import { portableSchema } from "./toolSchema.ts";

const toFile = ({ mimeType, data }: ImagePart) =>
  ({ type: "file", mediaType: mimeType, data: { type: "data", data } }) as const;

const toPart = (part: AssistantPart, dialect: Dialect) => {
  const providerOptions = fromSeal(part.seal, dialect);
  return part.type === "tool_call"
    ? { type: "tool-call" as const, toolCallId: part.callId, toolName: part.name, input: part.input, providerOptions }
    : { type: part.type === "text" ? ("text" as const) : ("reasoning" as const), text: part.text, providerOptions };
};

const toMessage = (message: ModelMessage, dialect: Dialect): LanguageModelV4Message => {
  switch (message.role) {
    case "user":
      return {
        role: "user",
        content: message.content.map((part) =>
          part.type === "text" ? { type: "text", text: part.text } : toFile(part),
        ),
      };
    case "assistant": {
      const details = message.content[0]?.seal?.details;
      return {
        role: "assistant",
        content: message.content.map((part) => toPart(part, dialect)),
        providerOptions: details === undefined ? undefined : dialect.replyOptions?.(details),
      };
    }
    case "tool": {
      const { content: text, images, isError } = message;
      const output = images?.length
        ? { type: "content" as const, value: [{ type: "text" as const, text }, ...images.map(toFile)] }
        : ({ type: isError ? "error-text" : "text", value: text } as const);
      return {
        role: "tool",
        content: [{ type: "tool-result", toolCallId: message.callId, toolName: message.name, output }],
      };
    }
  }
};

/** A request's prompt and tools, as a provider's client takes them. */
export const toPrompt = (
  request: ModelRequest,
  dialect: Dialect,
  cacheMark: SharedV4ProviderOptions | undefined,
): Pick<LanguageModelV4CallOptions, "prompt" | "tools"> => {
  const prompt: Array<LanguageModelV4Message> = /\S/.test(request.system)
    ? [{ role: "system", content: request.system }]
    : [];
  for (const source of request.messages) {
    const message = toMessage(source, dialect);
    const previous = prompt.at(-1);
    // Gemini wants the results of one reply's calls in one message.
    if (message.role === "tool" && previous?.role === "tool") previous.content.push(...message.content);
    // Many chat templates refuse two messages of the user's in a row.
    else if (message.role === "user" && previous?.role === "user") previous.content.push(...message.content);
    else prompt.push(message);
  }

  if (cacheMark && request.purpose === "turn") {
    // The fixed start, this request's end, and the last one's end: a cache is searched for only 20 blocks back.
    const previousEnd = prompt[prompt.findLastIndex((message) => message.role === "assistant") - 1];
    for (const message of [prompt[0], previousEnd, prompt.at(-1)]) {
      if (message) message.providerOptions = cacheMark;
    }
  }

  const tools = request.tools.map((tool) => ({
    type: "function" as const,
    ...tool,
    inputSchema: portableSchema(tool.inputSchema),
  }));
  return { prompt, tools: tools.length > 0 ? tools : undefined };
};
