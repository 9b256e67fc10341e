// How work on a copy is merged into its source.
import * as Effect from "effect/Effect";
import * as TextDiff from "effect/TextDiff";
import { type Delta, type Entry, fit, hasContent, isDirectory, isOfFile, isSame, type Tree } from "./tree.ts";

/** Comparisons that one side's diff may spend. Beyond them its hunks grow, which can only add conflicts. */
const WORK = 20_000_000;

/** The lines that take the place of the base's from `start` up to `end`. */
interface Hunk {
  readonly start: number;
  end: number;
  text: string;
}

const linesOf = (text: string): ReadonlyArray<string> => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const compareLines = TextDiff.diffWith<string>((a, b) => a === b);

const hunksOf = (base: ReadonlyArray<string>, side: ReadonlyArray<string>): ReadonlyArray<Hunk> => {
  const maxEdits = Math.max(8, Math.floor(WORK / (base.length + side.length + 1)));
  const hunks: Array<Hunk> = [];
  let at = 0;
  for (const { _tag, items } of compareLines(base, side, { maxEdits })) {
    if (_tag !== "Equal") {
      const last = hunks.at(-1);
      const hunk = last?.end === at ? last : { start: at, end: at, text: "" };
      if (hunk !== last) hunks.push(hunk);
      if (_tag === "Insert") hunk.text += items.join("");
      else hunk.end += items.length;
    }
    if (_tag !== "Insert") at += items.length;
  }
  return hunks;
};

/** Both sides' changes to a text. As in git, they conflict if they overlap or touch, unless they are the same. */
export const mergeText = (base: string, ours: string, theirs: string): string | undefined => {
  const lines = linesOf(base);
  const hunks = [ours, theirs].flatMap((side) => hunksOf(lines, linesOf(side))).toSorted((a, b) => a.start - b.start);
  let merged = "";
  let last: Hunk | undefined;
  for (const hunk of hunks) {
    if (hunk.start === last?.start && hunk.end === last.end && hunk.text === last.text) continue;
    if (last !== undefined && hunk.start <= last.end) return undefined;
    merged += lines.slice(last?.end ?? 0, hunk.start).join("") + hunk.text;
    last = hunk;
  }
  return merged + lines.slice(last?.end ?? 0).join("");
};

/** One character for each byte, so that text in any encoding that extends ASCII comes through whole. */
const spell = (bytes: Uint8Array): string => {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return text;
};

/** Where contents are read and kept, by their ids. */
export interface Contents<E> {
  readonly read: (id: string) => Effect.Effect<Uint8Array, E>;
  readonly keep: (bytes: Uint8Array) => string;
}

/** The value of the side that changed it, unless both did in different ways. */
const pick = <A>(base: A, ours: A, theirs: A): A | undefined =>
  ours === base ? theirs : theirs === base || theirs === ours ? ours : undefined;

const mergeFile = Effect.fnUntraced(function* <E>(base: Entry, ours: Entry, theirs: Entry, contents: Contents<E>) {
  const mode = pick(base.mode, ours.mode, theirs.mode);
  if (mode === undefined || [base, ours, theirs].some(({ kind }) => kind !== "file")) return undefined;
  const id = pick(base.id, ours.id, theirs.id);
  if (id !== undefined) return { ...base, mode, id };

  const text = (entry: Entry) => Effect.map(contents.read(entry.id), spell);
  const texts = yield* Effect.all([text(base), text(ours), text(theirs)]);
  const merged = texts.some((each) => each.includes("\0")) ? undefined : mergeText(...texts);
  if (merged === undefined) return undefined;
  return { ...base, mode, id: contents.keep(new Uint8Array(merged.length).map((_, at) => merged.charCodeAt(at))) };
});

/** The deltas that bring `work` into `source`, and the paths at which the two conflict. */
export const decideMerge = Effect.fnUntraced(function* <E>(
  work: ReadonlyArray<Delta>,
  source: Tree,
  contents: Contents<E>,
): Effect.fn.Return<{ readonly deltas: ReadonlyArray<Delta>; readonly conflicts: ReadonlyArray<string> }, E> {
  const [wanted, conflicts]: [Array<Delta>, Array<Delta>] = [[], []];
  for (const delta of work) {
    const { path, before: base, after: theirs } = delta;
    const ours = source.get(path);
    // Of a directory that one side has removed, only the files can conflict.
    if (isSame(ours, theirs) || (isDirectory(base) && theirs === undefined && !isDirectory(ours))) continue;
    if (isSame(ours, base) || (ours === undefined && (isDirectory(base) || isDirectory(theirs)))) {
      wanted.push({ path, before: ours, after: theirs });
      continue;
    }
    const canMerge = hasContent(base) && hasContent(ours) && hasContent(theirs);
    const after = canMerge ? yield* mergeFile(base, ours, theirs, contents) : undefined;
    if (after === undefined) conflicts.push({ ...delta, before: hasContent(ours) ? ours : base });
    else wanted.push({ path, before: ours, after });
  }
  const { deltas, blocked } = fit(source, wanted);
  const paths = [...conflicts, ...blocked].filter(isOfFile).map(({ path }) => path);
  return { deltas: paths.length > 0 ? [] : deltas, conflicts: paths.toSorted() };
});
