import * as Result from "effect/Result";
import { decodeExactly, display, type ExactText } from "../../../domain/changes/encoding.ts";
import { describeDifference, findLookalike } from "../../../domain/changes/lookalikes.ts";
import { findSecrets, type Span, unmask, withMasks } from "../../../domain/changes/masks.ts";
import { explainUnwritable, type RewriteOptions, toBytes, withLineEnds } from "../../../domain/changes/rewrite.ts";
import type { Pausable } from "../../../domain/changes/pausable.ts";
import { REDACTED } from "../../../domain/permissions/secrets.ts";
import { TextRun } from "../../../domain/session/textRun.ts";
import { head, tail } from "../../../domain/text.ts";

/** What `Edit` asks for. Both texts are literal. */
export interface Replacement {
  readonly search: string;
  readonly replacement: string;
  readonly all: boolean;
}

/** The largest file that is edited, before and after. */
export const MAX_FILE_BYTES = 16 * 1024 * 1024;

const NO_SECRETS: RewriteOptions = { scrub: (text) => text, hidesSecret: () => false };

/** Maps ascending offsets in `content` without the CR of each CRLF to offsets in `content`. */
const offsetsInto = (content: string): ((offset: number) => number) => {
  let skipped = 0;
  let next = content.indexOf("\r\n");
  return (offset) => {
    while (next >= 0 && next - skipped < offset) {
      skipped += 1;
      next = content.indexOf("\r\n", next + 2);
    }
    return offset + skipped;
  };
};

/** Maps offsets in a masked text to offsets in the text. One inside a mask has no counterpart. */
const offsetsBehind = (secrets: ReadonlyArray<Span>): ((offset: number) => number | undefined) => {
  let shift = 0;
  const masks = secrets.map(({ start, end }) => {
    const at = start - shift;
    shift += end - start - REDACTED.length;
    return { at, shift };
  });
  return (offset) => {
    let [low, high] = [0, masks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((masks[middle]?.at ?? 0) < offset) low = middle + 1;
      else high = middle;
    }
    const last = low > 0 ? masks[low - 1] : undefined;
    if (last === undefined) return offset;
    return offset < last.at + REDACTED.length ? undefined : offset + last.shift;
  };
};

/** Where `search` is in the text as the model sees it. Nothing matches part of a secret, or part of its mask. */
function* occurrences(view: string, search: string, secrets: ReadonlyArray<Span>) {
  const behind = offsetsBehind(secrets);
  for (let at = view.indexOf(search); at >= 0;) {
    const [start, end] = [behind(at), behind(at + search.length)];
    const whole = start !== undefined && end !== undefined;
    if (whole) yield { at, start, end };
    at = view.indexOf(search, at + (whole ? search.length : 1));
  }
}

/** How many occurrences are dealt with between two pauses. */
const STEP = 20_000;

const explainMiss = (shown: string, search: string, file: ExactText): string => {
  if (/^ *\d+\t/.test(search)) return "Leave out the line number and the tab that Read puts before each line.";
  if (file.damaged && search.includes("\ufffd"))
    return "The file has bytes that are not UTF-8; choose text that does not include them.";
  const near = findLookalike(shown, search);
  if (near === undefined) return "Read the file again and copy the text exactly.";

  const above = shown.slice(0, near.start).split("\n");
  const real = shown.slice(near.start, near.end);
  if (real === search) return "It is only part of a secret's mask. Take in all of the mask, or none.";
  const rest = head(shown.slice(near.end), 100).split("\n", 1).join("");
  const lines = tail(above.at(-1) ?? "", 100) + head(real + rest, 4000);
  const difference = describeDifference(real, search);
  const kind = difference === "" ? "different whitespace." : `characters that only look the same. ${difference}`;
  return `The text is at line ${above.length} with ${kind} Copy it from here:\n${lines}`;
};

/** Replaces text in a file's bytes and leaves every other byte as it is. A failure says how to recover. */
export function* replaceText(
  bytes: Uint8Array,
  edit: Replacement,
  options: RewriteOptions = NO_SECRETS,
): Pausable<Result.Result<{ readonly bytes: Uint8Array; readonly count: number }, string>> {
  const { scrub, encoding } = options;
  const file = decodeExactly(bytes, encoding);
  if (file === undefined) return Result.fail("The file is binary, and Edit changes only text.");
  if (edit.search === edit.replacement) return Result.fail("old_string and new_string are the same.");
  if (!edit.search.isWellFormed() || !edit.replacement.isWellFormed()) {
    return Result.fail("old_string or new_string has half of a surrogate pair.");
  }
  const unwritable = explainUnwritable(file, edit.replacement, edit.search);
  if (unwritable !== undefined) return Result.fail(unwritable);

  const { content } = file;
  const search = file.spell(scrub(edit.search));
  const replacement = file.spell(edit.replacement);
  // Read shows no CR, so LF stands for either line end. Search text that spells out a CR is taken at its word.
  const literal = search.includes("\r");
  const view = literal ? content : content.replaceAll("\r\n", "\n");
  const secrets = findSecrets(view, scrub);
  const masked = withMasks(view, secrets);
  let [count, overlaps] = [0, false];
  for (const { at } of occurrences(masked, search, secrets)) {
    if (++count === 1) overlaps = masked.slice(at + 1, at + 2 * search.length - 1).includes(search);
    if (count % STEP === 0) yield;
  }
  if (count === 0) {
    const text = file.damaged ? (display(bytes, encoding) ?? "").replaceAll("\r\n", "\n") : undefined;
    const shown = text === undefined ? masked : withMasks(text, findSecrets(text, scrub));
    return Result.fail(`old_string is not in the file. ${explainMiss(shown, edit.search, file)}`);
  }
  if (!edit.all && (count > 1 || overlaps)) {
    return Result.fail(
      `old_string occurs ${Math.max(count, 2)} times. Add lines around it to single one out, or set replace_all.`,
    );
  }
  if (content.length + count * (replacement.length - search.length) > MAX_FILE_BYTES) {
    return Result.fail("The edit would make the file larger than 16 MiB.");
  }

  const offset = literal ? (at: number) => at : offsetsInto(content);
  const restore = restorer(search, replacement, options);
  const lastBreak = content.lastIndexOf("\n");
  let nextBreak = -1;
  const result = new TextRun();
  let [kept, done] = [0, 0];
  for (const span of occurrences(masked, search, secrets)) {
    if (++done % STEP === 0) yield;
    const [start, end] = [offset(span.start), offset(span.end)];
    const restored = restore(view.slice(span.start, span.end));
    if (Result.isFailure(restored)) return Result.fail(restored.failure);
    if (nextBreak < start) nextBreak = start > lastBreak ? lastBreak : content.indexOf("\n", start);
    const nearest = content[nextBreak - 1] === "\r" ? "\r\n" : "\n";
    result.append(content.slice(kept, start));
    result.append(literal ? restored.success : withLineEnds(restored.success, content.slice(start, end), nearest));
    kept = end;
  }
  return Result.map(toBytes(file, result.slice(0) + content.slice(kept)), (edited) => ({ bytes: edited, count }));
}

/** Gives the replacement for a matched text, with its secrets. One mask in place of one is the same, however it is named. */
const restorer = (search: string, replacement: string, options: RewriteOptions) => {
  const [old, fresh] = [search.split(REDACTED), replacement.split(REDACTED)];
  const [before = "", after = ""] = old;
  const known = new Map<string, Result.Result<string, string>>();
  return (matched: string): Result.Result<string, string> => {
    const restored =
      known.get(matched) ??
      (old.length === 2 && fresh.length === 2
        ? Result.succeed(fresh.join(matched.slice(before.length, matched.length - after.length)))
        : unmask(matched, replacement, options));
    known.set(matched, restored);
    return restored;
  };
};
