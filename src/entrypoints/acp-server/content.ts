import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { ContentBlock } from "../../domain/session/content.ts";
import { mapStrings } from "../../domain/session/display.ts";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { cap, stripControls } from "../../domain/text.ts";
import { describeSchemaError } from "../../domain/validation.ts";

// Unlike options, a block may have fields that we do not know: they are dropped.
const decode = Schema.decodeUnknownEffect(Schema.Array(ContentBlock));

/** What a block adds to the turn's text. */
interface Piece {
  readonly text: string;
  readonly isText: boolean;
}

const pieceOf = (block: ContentBlock): Piece => {
  if (block.type === "text") return { text: block.text, isText: true };
  if (block.type === "resource_link") return { text: `[${block.name}](${block.uri})`, isText: false };
  return { text: block.type === "resource" ? `<${block.resource.uri}>` : "", isText: false };
};

/** What keeps two pieces apart: a blank line between texts, and a space around a mention unless the text has its own. */
const gapBetween = (before: Piece | undefined, after: Piece): string => {
  if (before === undefined) return "";
  if (before.isText && after.isText) return "\n\n";
  return /[\s(]/.test(before.text.slice(-1)) || /^(\s|[,.;:!?)]+(\s|$))/.test(after.text) ? "" : " ";
};

/**
 * An ACP prompt as a turn's text and the blocks that follow it. Editors put a file in the middle of a sentence, so
 * each leaves a mention in its place. That also keeps the sentence whole in the transcript, which stores only text.
 */
export const promptOf = Effect.fnUntraced(function* (prompt: ReadonlyArray<Acp.ContentBlock>) {
  const blocks = yield* Effect.mapError(
    // The SDK turns a malformed hint into `undefined`, which is not JSON. A copy leaves those out.
    decode(mapStrings(prompt, (text) => text)),
    (error) => new InvalidOptionsError({ message: `Invalid prompt. ${describeSchemaError(error)}` }),
  );
  const pieces = blocks.map(pieceOf).filter(({ text }) => text !== "");
  const text = pieces.map((piece, index) => gapBetween(pieces[index - 1], piece) + piece.text).join("");
  return { text, content: blocks.filter(({ type }) => type !== "text") };
});

/** The start of a prompt, on one line. */
export const titleOf = (prompt: string): string => stripControls(cap(prompt, 120)).replace(/\s+/g, " ").trim();

/** The text of a system prompt that the client sent. */
export const instructionsOf = ({ mode, content }: Acp.SystemPrompt): Effect.Effect<string, InvalidOptionsError> =>
  mode === "append" && content.every((block) => block.type === "text")
    ? Effect.succeed(content.map(({ text }) => text).join("\n\n"))
    : Effect.fail(new InvalidOptionsError({ message: 'A system prompt must be text, with the mode "append".' }));
