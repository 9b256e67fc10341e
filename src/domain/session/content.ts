import * as Schema from "effect/Schema";
import type { EventBody } from "./events.ts";

const extras = {
  annotations: Schema.optional(Schema.NullOr(Schema.JsonObject)),
  _meta: Schema.optional(Schema.NullOr(Schema.JsonObject)),
};
const nullable = Schema.optional(Schema.NullOr(Schema.String));
const media = { data: Schema.NonEmptyString, mimeType: Schema.NonEmptyString, ...extras };

/** A block that follows a prompt's text. The shapes are ACP's, on both backends; `data` and `blob` are base64. */
export const ContentBlock = Schema.Union([
  Schema.Struct({ type: Schema.Literal("text"), text: Schema.String, ...extras }),
  Schema.Struct({ type: Schema.Literal("image"), uri: nullable, ...media }),
  Schema.Struct({ type: Schema.Literal("audio"), ...media }),
  Schema.Struct({
    type: Schema.Literal("resource_link"),
    uri: Schema.NonEmptyString,
    name: Schema.String,
    title: nullable,
    description: nullable,
    mimeType: nullable,
    size: Schema.optional(Schema.NullOr(Schema.Int)),
    ...extras,
  }),
  Schema.Struct({
    type: Schema.Literal("resource"),
    resource: Schema.Union([
      Schema.Struct({ uri: Schema.NonEmptyString, mimeType: nullable, text: Schema.String }),
      Schema.Struct({ uri: Schema.NonEmptyString, mimeType: nullable, blob: Schema.String }),
    ]),
    ...extras,
  }),
]);
export type ContentBlock = typeof ContentBlock.Type;

/** The capability that a backend needs to take each type of block. Text and links need none. */
export const capabilityFor: Partial<Record<ContentBlock["type"], "image" | "audio" | "embeddedContext">> = {
  image: "image",
  audio: "audio",
  resource: "embeddedContext",
};

type Attachment = NonNullable<EventBody<"turn_start">["content"]>[number];

const textBytes = (text: string) => new TextEncoder().encode(text).length;
const base64Bytes = (data: string) => Math.floor((data.replace(/==?$/, "").length * 3) / 4);

/** What the log keeps of a block. */
export const attachmentOf = (block: ContentBlock): Attachment => {
  const { type } = block;
  if (block.type === "text") return { type, size: textBytes(block.text) };
  if (block.type === "resource_link")
    return {
      type,
      mimeType: block.mimeType ?? undefined,
      size: (block.size ?? -1) < 0 ? undefined : Number(block.size),
    };
  if (block.type !== "resource") return { type, mimeType: block.mimeType, size: base64Bytes(block.data) };
  const { resource } = block;
  const size = "text" in resource ? textBytes(resource.text) : base64Bytes(resource.blob);
  return { type, mimeType: resource.mimeType ?? undefined, size };
};
