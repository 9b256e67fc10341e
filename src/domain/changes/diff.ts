import * as TextDiff from "effect/TextDiff";
import { atOnce, type Pausable } from "./pausable.ts";

/** Comparisons that one diff may spend. Beyond them it is still correct, though no longer the shortest. */
const WORK = 10_000_000;
/** How many lines of each text are compared at a time. */
const WINDOW = 20_000;
const CONTEXT = 3;

type Edit = TextDiff.Edit<string>;

const countBreaks = (text: string): number => {
  let count = 0;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) === 10) count++;
  return count;
};

/** Up to `count` lines from the start of `text`, each with its line end. */
const firstLines = (text: string, count: number): Array<string> => {
  const lines: Array<string> = [];
  for (let at = 0; at < text.length && lines.length < count;)
    lines.push(text.slice(at, (at = text.indexOf("\n", at) + 1 || text.length)));
  return lines;
};

const lineStart = (text: string, at: number): number => (at > 0 ? text.lastIndexOf("\n", at - 1) + 1 : 0);

/** Two texts without the lines that they start and end with alike, but for those that a diff shows around a change. */
const narrow = (before: string, after: string) => {
  const shorter = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < shorter && before.charCodeAt(start) === after.charCodeAt(start)) start++;
  start = lineStart(before, start);
  while (
    start + end < shorter &&
    before.charCodeAt(before.length - end - 1) === after.charCodeAt(after.length - end - 1)
  )
    end++;
  const startsLine = (text: string) => text.length - end === start || text[text.length - end - 1] === "\n";
  if (!startsLine(before) || !startsLine(after))
    end = before.length - (before.indexOf("\n", before.length - end) + 1 || before.length);
  let shown = start;
  for (let line = 0; line < CONTEXT; line++) shown = lineStart(before, shown - 1);
  return {
    skipped: countBreaks(before.slice(0, shown)),
    above: firstLines(before.slice(shown, start), CONTEXT),
    removed: before.slice(start, before.length - end),
    added: after.slice(start, after.length - end),
    below: firstLines(before.slice(before.length - end), CONTEXT),
  };
};

const compareLines = TextDiff.diffWith<string>((a, b) => a === b);

const lengthOf = (edits: ReadonlyArray<Edit>, without: Edit["_tag"]): number =>
  edits.reduce((sum, { _tag, items }) => (_tag === without ? sum : items.reduce((n, line) => n + line.length, sum)), 0);

/** Hands on the edits from one text to another a window at a time, so that memory does not grow with their lines. */
function* compare(before: string, after: string, take: (edit: Edit) => void): Pausable<void> {
  // The search costs lines × maxEdits, which is quadratic for unrelated files unless the cap shrinks as they grow.
  const maxEdits = Math.max(8, Math.floor(WORK / (countBreaks(before) + countBreaks(after) + 2)));
  for (let [a, b] = [before, after]; a !== "" || b !== "";) {
    const [left, right] = [firstLines(a, WINDOW), firstLines(b, WINDOW)];
    const isLast = left.length < WINDOW && right.length < WINDOW;
    const all = compareLines(left, right, { maxEdits });
    // What follows the last match may match lines beyond the window. It is compared again, unless it is most of it.
    const matched = all.findLastIndex(({ _tag }) => _tag === "Equal") + 1;
    const unmatched = all.slice(matched).reduce((sum, { items }) => sum + items.length, 0);
    const edits = isLast || unmatched >= WINDOW ? all : all.slice(0, matched);
    edits.forEach(take);
    [a, b] = [a.slice(lengthOf(edits, "Insert")), b.slice(lengthOf(edits, "Delete"))];
    if (!isLast) yield;
  }
}

const range = (start: number, count: number): string =>
  count === 1 ? `${start + 1}` : `${count === 0 ? start : start + 1},${count}`;

/** Prints edits as hunks while they come. `TextDiff.unified` needs them all, and several objects for each line. */
const makePrinter = (skipped: number) => {
  let [printed, body] = ["", ""];
  let recent: Array<string> = [];
  /** The numbers of the lines that come next, and of those that the open hunk starts with. */
  const next = { before: skipped, after: skipped };
  let first: typeof next | undefined;
  /** Equal lines that may yet be context. */
  let between: ReadonlyArray<string> = [];

  const print = (sign: " " | "-" | "+", lines: ReadonlyArray<string>): void => {
    for (const line of lines) recent.push(sign, line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`);
    if (recent.length > WINDOW) [body, recent] = [body + recent.join(""), []];
    if (sign !== "+") next.before += lines.length;
    if (sign !== "-") next.after += lines.length;
  };

  const close = (): void => {
    if (first === undefined) return;
    print(" ", between.slice(0, CONTEXT));
    const [from, to] = [range(first.before, next.before - first.before), range(first.after, next.after - first.after)];
    printed += `@@ -${from} +${to} @@\n${body}${recent.join("")}`;
    [first, body, recent, between] = [undefined, "", [], between.slice(CONTEXT)];
  };

  const take = ({ _tag, items }: Edit): void => {
    if (_tag !== "Equal") {
      first ??= { ...next };
      print(" ", between);
      between = [];
      return print(_tag === "Delete" ? "-" : "+", items);
    }
    between = between.concat(items);
    if (between.length > 2 * CONTEXT) close();
    const unshown = first === undefined ? Math.max(0, between.length - CONTEXT) : 0;
    next.before += unshown;
    next.after += unshown;
    between = between.slice(unshown);
  };

  return { take, end: (): string => (close(), printed) };
};

/** A name that could be mistaken for more lines of the diff is quoted, as Git does. */
const headerName = (path: string): string => (/[\p{Cc}"]/u.test(path) ? JSON.stringify(path) : path);

/** The change to a file as `diff -u` prints it. Empty when nothing changes. */
export function* pausableDiff(path: string, before: string, after: string): Pausable<string> {
  if (before === after) return "";
  const { skipped, above, removed, added, below } = narrow(before, after);
  const printer = makePrinter(skipped);
  printer.take({ _tag: "Equal", items: above });
  yield* compare(removed, added, printer.take);
  printer.take({ _tag: "Equal", items: below });
  return `--- ${headerName(path)}\n+++ ${headerName(path)}\n${printer.end()}`;
}

/** `pausableDiff`, for a caller that cannot wait. */
export const unifiedDiff = (path: string, before: string, after: string): string =>
  atOnce(pausableDiff(path, before, after));

/** How many lines `unifiedDiff` adds and removes. */
export const diffStat = (before: string, after: string): { readonly added: number; readonly removed: number } => {
  const lines = { Insert: 0, Delete: 0, Equal: 0 };
  const { removed, added } = narrow(before, after);
  atOnce(compare(removed, added, ({ _tag, items }) => void (lines[_tag] += items.length)));
  return { added: lines.Insert, removed: lines.Delete };
};
