import * as TextDiff from "effect/TextDiff";

/** Comparisons that one diff may spend. Beyond them it is still correct, though no longer the shortest. */
const WORK = 10_000_000;

const countLines = (text: string): number => {
  let count = 1;
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) count++;
  return count;
};

/** `TextDiff.lines` first numbers the distinct lines. Beyond this many, that costs more than the search that it speeds up. */
const MAX_NUMBERED_LINES = 100_000;

const linesOf = (text: string): ReadonlyArray<string> => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const compareLines = TextDiff.diffWith<string>((a, b) => a === b);

const lineEdits = (before: string, after: string) => {
  const lines = countLines(before) + countLines(after);
  // The search costs lines × maxEdits, which is quadratic for unrelated files unless the cap shrinks as they grow.
  const options = { maxEdits: Math.max(8, Math.floor(WORK / lines)) };
  return lines > MAX_NUMBERED_LINES
    ? compareLines(linesOf(before), linesOf(after), options)
    : TextDiff.lines(before, after, options);
};

/** A name that could be mistaken for more lines of the diff is quoted, as Git does. */
const headerName = (path: string): string => (/[\p{Cc}"]/u.test(path) ? JSON.stringify(path) : path);

/** The change to a file as `diff -u` prints it. Empty when nothing changes. */
export const unifiedDiff = (path: string, before: string, after: string): string =>
  TextDiff.unified(lineEdits(before, after), { fromFile: headerName(path) });

/** How many lines `unifiedDiff` adds and removes. */
export const diffStat = (before: string, after: string): { readonly added: number; readonly removed: number } => {
  let added = 0;
  let removed = 0;
  for (const edit of lineEdits(before, after)) {
    if (edit._tag === "Insert") added += edit.items.length;
    if (edit._tag === "Delete") removed += edit.items.length;
  }
  return { added, removed };
};
