import * as Result from "effect/Result";
import { REDACTED } from "../permissions/secrets.ts";

/** Masks a session's secrets. */
export type Scrub = (text: string) => string;

/** How much text on each side of a cut is enough to recognise a secret that the cut would split. */
export const SECRET_MARGIN = 16_384;

/** A secret in a text, by its offsets. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Lines up one line with its masked form. If they cannot be lined up, all of the line counts as secret. */
const spansInLine = (line: string, scrub: Scrub): ReadonlyArray<Span> => {
  const [first = "", ...parts] = scrub(line).split(REDACTED);
  const spans: Array<Span> = [];
  let start = first.length;
  for (const [index, next] of parts.entries()) {
    const isMasked = (end: number) => scrub(line.slice(start, end)) === REDACTED;
    let end = index === parts.length - 1 ? line.length - next.length : line.indexOf(next, start + 1);
    const limit = Math.min(line.length, start + SECRET_MARGIN);
    while (end >= 0 && !isMasked(end)) end = end < limit ? line.indexOf(next, end + 1) : -1;
    if (end < 0) return [{ start: 0, end: line.length }];
    if (line.slice(start, end) !== REDACTED) spans.push({ start, end });
    start = end + next.length;
  }
  return spans;
};

/** Most of a large text has no secret, and is passed over this much at a time. */
const BLOCK_CHARS = 4096;

/** Where the secrets in a text are. One with line breaks is found a line at a time, so that lines keep their numbers. */
export const findSecrets = (text: string, scrub: Scrub): ReadonlyArray<Span> => {
  if (scrub(text) === text) return [];
  const spans: Array<Span> = [];
  for (let from = 0; from < text.length;) {
    const block = text.slice(from, text.indexOf("\n", from + BLOCK_CHARS) + 1 || text.length);
    let offset = from;
    for (const line of scrub(block) === block ? [] : block.split("\n")) {
      for (const { start, end } of spansInLine(line, scrub)) spans.push({ start: offset + start, end: offset + end });
      offset += line.length + 1;
    }
    from += block.length;
  }
  return spans;
};

/** A masked part of a line. A secret or a character that a cut would split is masked or left out whole. */
export const maskedSlice = (line: string, from: number, to: number, scrub: Scrub): string => {
  let [start, end] = [from, to];
  for (const span of from > 0 || to < line.length ? findSecrets(line, scrub) : []) {
    if (span.start < from && from < span.end) start = span.start;
    if (span.start < to && to < span.end) end = span.end;
  }
  return scrub(line.slice(start, end).replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, ""));
};

/** A mask, by what stands before it. */
interface MaskPosition {
  /** The last word before it on its line, such as the name of a variable. */
  readonly label: string;
  /** What tells it from others with that label: the last line above that is unlike any other, and how many came since. */
  readonly address: string;
}

/** The lines that occur only once, with their numbers. */
const landmarksOf = (text: string): ReadonlyMap<string, number> => {
  const [landmarks, met] = [new Map<string, number>(), new Set([""])];
  for (const [number, line] of text
    .split("\n")
    .map((padded) => padded.trim())
    .entries()) {
    if (met.has(line)) landmarks.delete(line);
    else landmarks.set(line, number);
    met.add(line);
  }
  return landmarks;
};

const positionsIn = (masked: string, landmarks: ReadonlyMap<string, number>): ReadonlyArray<MaskPosition> => {
  const positions: Array<MaskPosition> = [];
  let [landmark, counts] = [-1, new Map<string, number>()];
  for (const line of masked.split("\n").map((text) => text.trim())) {
    const reached = landmarks.get(line);
    if (reached !== undefined) [landmark, counts] = [reached, new Map()];
    for (const before of line.split(REDACTED).slice(0, -1)) {
      const label =
        before
          .slice(-100)
          .match(/[\w.-]+/g)
          ?.at(-1) ?? "";
      const count = (counts.get(label) ?? 0) + 1;
      counts.set(label, count);
      positions.push({ label, address: `${landmark} ${label} ${count}` });
    }
  }
  return positions;
};

/** Each mask that `text` shows, with what it stands for. Text that was the mask to begin with stands for itself. */
const masksOf = (text: string, secrets: ReadonlyArray<Span>) => {
  const values: Array<string> = [];
  let [masked, kept] = ["", 0];
  for (const { start, end } of [...secrets, { start: text.length, end: text.length }]) {
    const plain = text.slice(kept, start);
    for (let left = plain.split(REDACTED).length - 1; left > 0; left--) values.push(REDACTED);
    if (end > start) values.push(text.slice(start, end));
    masked += plain + (end > start ? REDACTED : "");
    kept = end;
  }
  return { masked, values };
};

/** `text` as the model sees it. */
export const withMasks = (text: string, secrets: ReadonlyArray<Span>): string => masksOf(text, secrets).masked;

/** The labels of the secrets in a text. */
export const labelsOfSecrets = (text: string, scrub: Scrub): ReadonlyArray<string> => {
  const secrets = findSecrets(text, scrub);
  if (secrets.length === 0) return [];
  const { masked, values } = masksOf(text, secrets);
  return positionsIn(masked, new Map()).flatMap(({ label }, index) => (values[index] === REDACTED ? [] : [label]));
};

/** What a session knows about the masks that it has shown. */
export interface Masking {
  readonly scrub: Scrub;
  /** Whether a secret has been shown masked after this word, in any file. */
  readonly hidesSecret: (label: string) => boolean;
}

const lostSecret = (label: string): string =>
  `${REDACTED}${label && ` after ${label}`} stands for a secret that you cannot see, and it is not clear which. ` +
  "Leave each mask where it is and Edit the text beside it. To copy or move a secret use a command, such as cp or sed. " +
  "For a placeholder, write other text.";

/**
 * `after`, which is to replace `before`, with each mask turned back into the secret that it stood for. It fails rather
 * than guess, or write a mask in place of a secret. A mask that stands for nothing is ordinary text.
 */
export const unmask = (before: string, after: string, masking: Masking): Result.Result<string, string> => {
  if (!after.includes(REDACTED)) return Result.succeed(after);
  const { masked, values } = masksOf(before, findSecrets(before, masking.scrub));
  const landmarks = landmarksOf(masked);

  const byLabel = new Map<string, string | undefined>();
  const byAddress = new Map<string, string | undefined>();
  for (const [index, { label, address }] of positionsIn(masked, landmarks).entries()) {
    const value = values[index];
    byLabel.set(label, byLabel.has(label) && byLabel.get(label) !== value ? undefined : value);
    byAddress.set(address, value);
  }

  const positions = positionsIn(after, landmarks);
  const restored = positions.map(({ label, address }) => byLabel.get(label) ?? byAddress.get(address));
  const kept = new Set(restored);
  const dropsSecret = values.some((value) => value !== REDACTED && !kept.has(value));
  const unclear = positions.find(
    ({ label }, index) =>
      restored[index] === undefined && (dropsSecret || byLabel.has(label) || masking.hidesSecret(label)),
  );
  if (unclear !== undefined) return Result.fail(lostSecret(unclear.label));
  let next = 0;
  return Result.succeed(after.replaceAll(REDACTED, () => restored[next++] ?? REDACTED));
};
