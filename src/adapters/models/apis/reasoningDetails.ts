import type { MetadataExtractor } from "@ai-sdk/openai-compatible";
import * as Predicate from "effect/Predicate";
import { at } from "../../../domain/json.ts";

type Detail = Readonly<Record<string, unknown>>;

/** The field in which each kind of block streams its words. Any other kind arrives whole. */
const WORDS = new Map<unknown, string>([
  ["reasoning.text", "text"],
  ["reasoning.summary", "summary"],
]);

const wordsOf = (detail: Detail, field: string): string => (Predicate.isString(detail[field]) ? detail[field] : "");

/** Adds a streamed piece to the block that it continues, or as a new block. A signature is a block's last piece. */
const gather = (details: Array<Detail>, piece: Detail): void => {
  const last = details.at(-1);
  const field = WORDS.get(piece.type);
  if (
    last === undefined ||
    field === undefined ||
    last.type !== piece.type ||
    last.index !== piece.index ||
    last.signature
  ) {
    details.push(piece);
    return;
  }
  const given = Object.fromEntries(Object.entries(piece).filter(([, value]) => value !== null));
  details[details.length - 1] = { ...last, ...given, [field]: wordsOf(last, field) + wordsOf(piece, field) };
};

const piecesOf = (chunk: unknown): ReadonlyArray<Detail> => {
  const pieces = at(chunk, "choices", 0, "delta", "reasoning_details");
  return Array.isArray(pieces) ? pieces.filter(Predicate.isObject) : [];
};

/** Each word of thinking comes with its block's type, format and index again, which are kept only once. */
const REPEATED_CHARS = 128;
/** What a piece counts for at least, so that a flood of empty ones reaches the limit too. */
const MIN_CHARS = 16;

/** How much a chunk's details add to a reply. */
export const sizeOfDetails = (chunk: unknown): number =>
  piecesOf(chunk).reduce((size, piece) => size + Math.max(MIN_CHARS, JSON.stringify(piece).length - REPEATED_CHARS), 0);

/**
 * OpenRouter carries signed and encrypted thinking in `reasoning_details`, which the client does not read. This puts
 * the whole blocks, as JSON, in the `details` of the reply's metadata.
 */
export const reasoningDetails = (namespace: string): MetadataExtractor => ({
  extractMetadata: () => Promise.resolve(undefined),
  createStreamExtractor: () => {
    const details: Array<Detail> = [];
    return {
      processChunk: (chunk) => piecesOf(chunk).forEach((piece) => gather(details, piece)),
      buildMetadata: () => (details.length > 0 ? { [namespace]: { details: JSON.stringify(details) } } : undefined),
    };
  },
});
