import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import { messageOf } from "../../../domain/errors.ts";
import { describeDifference, lookalikePattern } from "../../../domain/changes/lookalikes.ts";
import { maskedSlice, type Scrub } from "../../../domain/changes/masks.ts";
import { type Finding, LINE_CHARS } from "./grep/messages.ts";
import { scan } from "./grep/scan.ts";
import { listFiles, type Listing } from "./listing.ts";
import { PAGE_CHARS } from "./read.ts";
import { defineTool, refuse, text, ToolError } from "./tool.ts";
import type { ToolSession } from "./toolSession.ts";

const MAX_FILES = 500;
const MAX_MATCHES = 200;

const SKIPS = "It leaves out what git ignores; to look in an ignored directory, name it.";

/** Finds files by name. */
export const Glob = defineTool({
  name: "Glob",
  kind: "search",
  description: `Lists the files that match a pattern, such as src/**/*.{ts,tsx} or **/package.json, up to ${MAX_FILES} of them.
* stays within one directory and ** crosses any number. ${SKIPS}`,
  parameters: Schema.Struct({ pattern: text("Relative to the working directory, or absolute") }),
  run: Effect.fnUntraced(function* ({ pattern }, call, session) {
    const { files, notes } = yield* listFiles(call, session, pattern, (where) => `Glob ${where}`);
    if (files.length === 0)
      return `No files match.${pattern.includes("**") ? "" : " Use **/ to look in subdirectories."}`;
    const rows = [...files.slice(0, MAX_FILES).map(({ shown }) => shown), ...notes];
    if (files.length > MAX_FILES) rows.push(`[${files.length - MAX_FILES} more files match. Narrow the pattern.]`);
    return rows.join("\n");
  }),
});

const compile = (pattern: string): Effect.Effect<RegExp, ToolError> => {
  if (/\[:[a-z]+:\]/.test(pattern)) return refuse("JavaScript has no POSIX classes. Use \\s, \\w, \\d or a range.");
  const [source, flags] = pattern.startsWith("(?i)") ? [pattern.slice(4), "i"] : [pattern, ""];
  // Unicode mode refuses needless escapes such as \" and \-, which models often write.
  return Effect.try({
    try: () => new RegExp(source, /\\[pPu]\{/.test(source) ? `${flags}u` : flags),
    catch: (error) => new ToolError({ message: `${messageOf(error)}. To match ( [ { * + or ? put \\ before it.` }),
  });
};

const TOO_SLOW =
  "The search was stopped for taking too long. Narrow the path, and avoid nested repetition such as (a+)+ in the pattern.";

const SKIPPED = { large: "being over 64 MiB", binary: "being binary", unreadable: "for lack of permission" };

/** What a pattern finds in the listed files, by the names that they are shown under, and whether it got to the end. */
const search = Effect.fnUntraced(function* (
  { fs, path, virtual }: ToolSession,
  { directory, files }: Listing,
  pattern: RegExp,
  limit: number,
) {
  const names = new Map(files.map(({ file, shown }) => [file, shown]));
  const read = (file: string) => fs.readFile(path.join(directory, file));
  const contents = virtual ? yield* Effect.forEach(names.keys(), read) : undefined;
  const findings: Array<Finding> = [];
  const finished = yield* scan({ directory, files: [...names.keys()], contents, pattern, limit }).pipe(
    Stream.timeoutOrElse({ duration: "5 seconds", orElse: () => Stream.fail("stuck" as const) }),
    Stream.flattenIterable,
    Stream.runForEach((found) => Effect.sync(() => findings.push({ ...found, file: names.get(found.file) ?? "" }))),
    Effect.timeoutOption("60 seconds"),
    Effect.catchIf(
      (error) => error === "stuck",
      () => Effect.succeedNone,
    ),
  );
  return { findings, matches: findings.filter(({ line }) => line !== undefined), finished: Option.isSome(finished) };
});

/** A match as path:line:text. Of a long line it has the part around the match. */
const rowOf = ({ file, line, text: found = "", long }: Finding, scrub: Scrub): string => {
  if (long === undefined) return `${file}:${line}:${scrub(found)}`;
  const left = Math.max(0, long.at - LINE_CHARS / 4);
  const part = maskedSlice(found, left - long.from, left - long.from + LINE_CHARS, scrub);
  const column = long.length > PAGE_CHARS ? ` [column ${long.at + 1}]` : "";
  return `${file}:${line}:${left > 0 ? "…" : ""}${part}${left + LINE_CHARS < long.length ? "…" : ""}${column}`;
};

/** Where a plain phrase that is nowhere occurs with other quotes, dashes, spaces or accents. */
const nearMatches = Effect.fnUntraced(function* (session: ToolSession, listing: Listing, { source, flags }: RegExp) {
  const phrase = source.replace(/\\(\W)/g, "$1");
  if (/[\\^$*+?()[\]{}|]/.test(source.replace(/\\\W/g, "")) || !/[ '"\P{ASCII}-]/u.test(phrase)) return [];
  const pattern = new RegExp(lookalikePattern(phrase.trim() || phrase), flags);
  const rows = (yield* search(session, listing, pattern, 5)).matches.map((match) =>
    rowOf(match, session.context.scrub),
  );
  const difference =
    describeDifference(rows.map((row) => pattern.exec(row)?.[0]).join(""), phrase) || "Its spacing differs.";
  return rows.length === 0 ? [] : [`[This only looks the same. ${difference}]`, ...rows];
});

/** Finds lines by their content. */
export const Grep = defineTool({
  name: "Grep",
  kind: "search",
  description: `Searches text files line by line, and shows up to ${MAX_MATCHES} matches as path:line:text. ${SKIPS}`,
  parameters: Schema.Struct({
    pattern: text("A JavaScript regular expression, without slashes. Start it with (?i) to ignore case"),
    path: Schema.optionalKey(
      Schema.String.annotate({
        description: "A file, a directory or a glob such as src/**/*.py. By default, the working directory",
      }),
    ),
  }),
  run: Effect.fnUntraced(function* ({ pattern: source, path }, call, session) {
    const pattern = yield* compile(source);
    // As with grep's --include, `*.py` means such files at any depth.
    const scope = path?.replace(/^(?=\*[^/]*$)/, "**/") || ".";
    const listing = yield* listFiles(call, session, scope, (where) => `Grep ${source} in ${where}`);
    const { findings, matches, finished } = yield* search(session, listing, pattern, MAX_MATCHES + 1);

    const { scrub } = session.context;
    const rows = matches.slice(0, MAX_MATCHES).map((match) => rowOf(match, scrub));
    if (!finished) return yield* refuse([...rows, TOO_SLOW].join("\n"));
    if (matches.length === 0) {
      const { length } = listing.files;
      rows.push(`No matches in ${length} ${length === 1 ? "file" : "files"}.`);
      rows.push(...(yield* nearMatches(session, listing, pattern)));
    }
    if (matches.length > MAX_MATCHES) rows.push("[There are more matches. Narrow the pattern or the path.]");
    for (const [kind, reason] of Object.entries(SKIPPED)) {
      const skipped = findings.filter((finding) => finding.skipped === kind).map(({ file }) => file);
      if (skipped.length > 0) rows.push(`[Not searched, ${reason}: ${skipped.slice(0, MAX_FILES).join(", ")}]`);
    }
    return [...rows, ...listing.notes].join("\n");
  }),
});
