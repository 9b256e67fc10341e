import * as Schema from "effect/Schema";
import { mapStrings } from "../session/display.ts";

const OptionalString = Schema.optional(Schema.String);

/** What a provider attached to a part and wants back unchanged. It means nothing to any other model. */
export const Seal = Schema.Struct({
  /** A signature, or the encrypted form of the thinking. */
  signature: OptionalString,
  /** Thinking that the provider withheld. */
  redacted: OptionalString,
  /** A router's own record of a reply's thinking, as JSON. It is on the reply's first part. */
  details: OptionalString,
  itemId: OptionalString,
  phase: OptionalString,
  /** All that a client of unknown kind attached to the part, as JSON. */
  metadata: OptionalString,
});
export type Seal = typeof Seal.Type;

const seal = Schema.optional(Seal);
const Text = Schema.Struct({ type: Schema.Literal("text"), text: Schema.String, seal });
const Thinking = Schema.Struct({ type: Schema.Literal("thinking"), text: Schema.String, seal });
const Image = Schema.Struct({ type: Schema.Literal("image"), mimeType: Schema.String, data: Schema.String });
export type ImagePart = typeof Image.Type;

/** A model's request to run a tool. */
export const ToolCallPart = Schema.Struct({
  type: Schema.Literal("tool_call"),
  callId: Schema.String,
  name: Schema.String,
  input: Schema.Record(Schema.String, Schema.Unknown),
  /** What the model wrote, if it was not a JSON object. `input` is then empty, and the call is never run. */
  malformed: OptionalString,
  seal,
});
export type ToolCallPart = typeof ToolCallPart.Type;

/** What the person, or the application, said. An image's `data` is base64. */
export const UserMessage = Schema.Struct({
  role: Schema.Literal("user"),
  content: Schema.Array(Schema.Union([Text, Image])),
});
export type UserMessage = typeof UserMessage.Type;

/** One reply of the model that `model` names. */
export const AssistantMessage = Schema.Struct({
  role: Schema.Literal("assistant"),
  model: Schema.String,
  content: Schema.Array(Schema.Union([Text, Thinking, ToolCallPart])),
});
export type AssistantMessage = typeof AssistantMessage.Type;
export type AssistantPart = AssistantMessage["content"][number];

/** The result of one tool call. */
export const ToolMessage = Schema.Struct({
  role: Schema.Literal("tool"),
  callId: Schema.String,
  name: Schema.String,
  content: Schema.String,
  isError: Schema.Boolean,
  images: Schema.optional(Schema.Array(Image)),
});
export type ToolMessage = typeof ToolMessage.Type;

/** An entry of a native session's conversation, as it is stored and as a `Model` receives it. */
export const ModelMessage = Schema.Union([UserMessage, AssistantMessage, ToolMessage]);
export type ModelMessage = typeof ModelMessage.Type;

/** A user message of plain text. */
export const userText = (text: string): UserMessage => ({ role: "user", content: [{ type: "text", text }] });

/** The result of `call`. */
export const resultOf = ({ callId, name }: ToolCallPart, content: string, isError: boolean): ToolMessage => ({
  role: "tool",
  callId,
  name,
  content,
  isError,
});

/** The tool calls in a reply. */
export const callsOf = (parts: ReadonlyArray<AssistantPart>): Array<ToolCallPart> =>
  parts.filter((part) => part.type === "tool_call");

/** The plain text of a message, without its thinking. */
export const textOf = (message: ModelMessage): string =>
  message.role === "tool"
    ? message.content
    : message.content.map((part) => (part.type === "text" ? part.text : "")).join("");

/** Whether a part says or does something. Thinking alone does neither. */
export const isContent = (part: AssistantPart): boolean =>
  part.type === "tool_call" || (part.type === "text" && /\S/.test(part.text));

/** Whether a reply has neither words nor calls. */
export const isBlankReply = (parts: ReadonlyArray<AssistantPart>): boolean => !parts.some(isContent);

/** The images in a message. */
export const imagesOf = (message: ModelMessage): ReadonlyArray<ImagePart> =>
  message.role === "tool" ? (message.images ?? []) : message.content.filter((part) => part.type === "image");

const LEFT_OUT = "[image]";

/** A message with a note in place of each image, or of those that `drop` picks. */
export const withoutImages = <M extends ModelMessage>(
  message: M,
  drop: (image: ImagePart) => boolean = () => true,
): M => {
  if (message.role === "assistant" || !imagesOf(message).some(drop)) return message;
  if (message.role === "user") {
    const content = message.content.map((part) =>
      part.type === "image" && drop(part) ? { type: "text", text: LEFT_OUT } : part,
    );
    return { ...message, content };
  }
  const kept = imagesOf(message).filter((image) => !drop(image));
  return {
    ...message,
    content: `${message.content}\n[An image is left out: the model could not take it.]`,
    images: kept.length > 0 ? kept : undefined,
  };
};

/** A message with all that anyone wrote in it passed through `map`, and its structure as it was. */
export const mapText = (message: ModelMessage, map: (text: string) => string): ModelMessage => {
  if (message.role === "tool") return { ...message, content: map(message.content) };
  if (message.role === "user")
    return {
      ...message,
      content: message.content.map((part) => (part.type === "text" ? { ...part, text: map(part.text) } : part)),
    };
  const content = message.content.map((part): AssistantPart => {
    if (part.type === "tool_call") {
      const input = mapStrings(part.input, map) as ToolCallPart["input"];
      return { ...part, input, malformed: part.malformed && map(part.malformed) };
    }
    // These two hold JSON, which may repeat the thinking in the clear.
    const [details, metadata] = [part.seal?.details, part.seal?.metadata].map((json) => json && map(json));
    return { ...part, text: map(part.text), seal: part.seal && { ...part.seal, details, metadata } };
  });
  return { ...message, content };
};
