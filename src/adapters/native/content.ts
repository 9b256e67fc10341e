import * as Effect from "effect/Effect";
import type { ContentBlock } from "../../domain/session/content.ts";
import { CapabilityUnsupportedError } from "../../domain/errors.ts";
import type { UserMessage } from "../../domain/model/modelMessage.ts";

type Part = UserMessage["content"][number];

const unsupported = (what: string, capability: string) =>
  Effect.fail(
    new CapabilityUnsupportedError({ message: `The native backend takes text and images, not ${what}.`, capability }),
  );

const toPart = (block: ContentBlock): Effect.Effect<Part, CapabilityUnsupportedError> => {
  const text = (value: string) => Effect.succeed<Part>({ type: "text", text: value });
  switch (block.type) {
    case "text":
      return text(block.text);
    case "image":
      return Effect.succeed({ type: "image", mimeType: block.mimeType, data: block.data });
    case "audio":
      return unsupported("audio", "audio");
    case "resource_link":
      return text(`[${block.name}](${block.uri})`);
    case "resource": {
      const { resource } = block;
      if ("text" in resource)
        return text(`<resource uri=${JSON.stringify(resource.uri)}>\n${resource.text}\n</resource>`);
      return resource.mimeType?.startsWith("image/")
        ? Effect.succeed({ type: "image", mimeType: resource.mimeType, data: resource.blob })
        : unsupported(`the binary resource ${resource.uri}`, "embeddedContext");
    }
  }
};

/** A prompt and its blocks as one message, with `scrub` applied to the text. */
export const toUserMessage = (
  prompt: string,
  blocks: ReadonlyArray<ContentBlock>,
  scrub: (text: string) => string,
): Effect.Effect<UserMessage, CapabilityUnsupportedError> =>
  Effect.map(Effect.forEach([{ type: "text", text: prompt } as const, ...blocks], toPart), (parts) => ({
    role: "user",
    content: parts.map((part) => (part.type === "text" ? { ...part, text: scrub(part.text) } : part)),
  }));
