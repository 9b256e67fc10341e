// A file's change as a count of lines, and in git's patch format.
import * as Effect from "effect/Effect";
import { BINARY_PATCH, type FileChange } from "./checkpoint.ts";
import { diffStat, pausableDiff } from "./diff.ts";
import { withPauses } from "./pausable.ts";
import { type Delta, type Entry, hasContent } from "./tree.ts";

/** A file or a link, with its content. */
export interface Version extends Entry {
  readonly bytes: Uint8Array;
}

/** A delta that has a file or a link at one end or both. */
export interface FileDelta extends Delta {
  readonly before: Version | undefined;
  readonly after: Version | undefined;
}

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** A patch is a string, which could not carry text in another encoding. That counts as binary. */
const textOf = (version: Version | undefined): string | undefined => {
  try {
    return version?.bytes.includes(0) ? undefined : utf8.decode(version?.bytes);
  } catch {
    return undefined;
  }
};

/** What `turn_end.changes` says of a file. */
export const describeChange = ({ path, before, after }: FileDelta): FileChange => {
  const [from, to] = [textOf(before), textOf(after)];
  const { added, removed } = from === undefined || to === undefined ? { added: 0, removed: 0 } : diffStat(from, to);
  const status = !hasContent(before) ? "added" : hasContent(after) ? "modified" : "deleted";
  return { path, status, additions: added, deletions: removed };
};

const octal = (byte: number): string => `\\${byte.toString(8).padStart(3, "0")}`;

/** A name as git reads it: in quotes, with C's escapes, if it has a space or anything unprintable. */
export const quoteName = (name: string): string =>
  /[\p{Cc}\s"\\]/u.test(name)
    ? `"${name.replace(/[\p{Cc}"\\]/gu, (odd) => Array.from(new TextEncoder().encode(odd), octal).join(""))}"`
    : name;

const BASE_85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/** Deflated, in lines of up to 52 bytes. Each starts with a letter for its length. */
const literal = async (bytes: Uint8Array = new Uint8Array()): Promise<string> => {
  const deflating = new Blob([bytes.slice()]).stream().pipeThrough(new CompressionStream("deflate"));
  const packed = new Uint8Array(await new Response(deflating).arrayBuffer());
  const lines = [`literal ${bytes.length}`];
  for (let start = 0; start < packed.length; start += 52) {
    const end = Math.min(start + 52, packed.length);
    const line = [BASE_85[9 + end - start]];
    for (let at = start; at < end; at += 4) {
      const word = [0, 1, 2, 3].reduce((sum, offset) => sum * 256 + (packed[at + offset] ?? 0), 0);
      for (let unit = 85 ** 4; unit >= 1; unit /= 85) line.push(BASE_85[Math.floor(word / unit) % 85]);
    }
    lines.push(line.join(""));
  }
  return `${lines.join("\n")}\n\n`;
};

const gitMode = ({ kind, mode }: Entry): string => (kind === "link" ? "120000" : mode & 0o100 ? "100755" : "100644");
const NO_ID = "0".repeat(40);

/** One file's part of a patch. It is empty for a change of mode that git cannot express. */
export const patchOf = Effect.fnUntraced(function* (delta: FileDelta): Effect.fn.Return<string> {
  const { path, before, after } = delta;
  if (before && after && before.kind !== after.kind)
    return (yield* patchOf({ ...delta, after: undefined })) + (yield* patchOf({ ...delta, before: undefined }));

  const [a, b] = [quoteName(`a/${path}`), quoteName(`b/${path}`)];
  const [old, mode] = [before && gitMode(before), after && gitMode(after)];
  let header = `diff --git ${a} ${b}\n`;
  if (old === undefined) header += `new file mode ${mode}\n`;
  else if (mode === undefined) header += `deleted file mode ${old}\n`;
  else if (old !== mode) header += `old mode ${old}\nnew mode ${mode}\n`;
  if (before?.id === after?.id) return old === mode ? "" : header;
  header += `index ${before?.id ?? NO_ID}..${after?.id ?? NO_ID}${old === mode ? ` ${mode}` : ""}\n`;

  const [from, to] = [textOf(before), textOf(after)];
  if (from === undefined || to === undefined) {
    const both = yield* Effect.promise(() => Promise.all([literal(after?.bytes), literal(before?.bytes)]));
    return `${header}${BINARY_PATCH}\n${both.join("")}`;
  }
  const names = `--- ${before ? a : "/dev/null"}\n+++ ${after ? b : "/dev/null"}\n`;
  const diff = yield* withPauses(pausableDiff("", from, to));
  return diff === "" ? header : header + names + diff.slice(diff.indexOf("@@"));
});
