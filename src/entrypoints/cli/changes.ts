// How changes to files read on a terminal. Nothing here does I/O.
import { type Applied, BINARY_PATCH, type FileChange, type Rewound } from "../../domain/changes/checkpoint.ts";
import { quoteName } from "../../domain/changes/patch.ts";
import { cap } from "../../domain/text.ts";
import { type History, shortPoint } from "./history.ts";
import { brief, costOf, DIFF_STYLES, table } from "./lines.ts";
import type { Line, Style } from "./screen.ts";

const IN_A_LINE = 5;
const IN_A_LIST = 20;

/** A name is the agent's text. Quoted as git would, it cannot break its line or pass for two. */
const nameOf = (path: string): string => cap(quoteName(path), 200);

/** `1 file`, `2 files`. */
export const filesIn = ({ length }: ReadonlyArray<unknown>): string => `${length} ${length === 1 ? "file" : "files"}`;

/** The lines that were added and deleted, as `+3 -1`. */
export const statOf = (changes: ReadonlyArray<FileChange>): string => {
  const sum = (field: "additions" | "deletions") => changes.reduce((total, change) => total + change[field], 0);
  return `+${sum("additions")} -${sum("deletions")}`;
};

const describe = (change: FileChange): string => {
  const { path, status, additions, deletions } = change;
  if (status === "deleted") return `${nameOf(path)} (deleted)`;
  if (status === "added") return `${nameOf(path)} (new${additions > 0 ? `, +${additions}` : ""})`;
  return additions + deletions === 0 ? nameOf(path) : `${nameOf(path)} (${statOf([change])})`;
};

/** One line for the files that a turn changed, if it changed any. */
export const changedLine = (changes: ReadonlyArray<FileChange> = []): ReadonlyArray<Line> => {
  if (changes.length === 0) return [];
  const named = changes.slice(0, IN_A_LINE).map(describe).join(", ");
  const more = changes.length > IN_A_LINE ? ` and ${changes.length - IN_A_LINE} more` : "";
  return [[["cyan", changes.length === 1 ? "Changed " : `Changed ${filesIn(changes)}: `], named + more]];
};

/** Paths, one to a line, each after what became of it. */
export const listed = (style: Style, verb: string, paths: ReadonlyArray<string>): ReadonlyArray<Line> => [
  ...paths.slice(0, IN_A_LIST).map((path): Line => [[style, `  ${verb} `], nameOf(path)]),
  ...(paths.length > IN_A_LIST ? [[[style, `  ${verb} `], `… and ${paths.length - IN_A_LIST} more`] as const] : []),
];

/** What a rewind did, or in a dry run would do. `force` is the command that also restores what it skipped. */
export const rewoundLines = (
  { rewindId, restored, skipped, exact }: Rewound,
  force: string | undefined,
  isGone: (path: string) => boolean,
): ReadonlyArray<Line> => {
  const isDry = rewindId === undefined;
  const removed = new Set(isDry ? [] : restored.filter(isGone));
  const why: ReadonlyArray<Line> =
    force === undefined
      ? [[["yellow", "A skipped file is protected or ignored, or has something else in its way."]]]
      : [
          [["yellow", "A skipped file may hold someone else's work, such as yours."]],
          [`To restore it anyway: ${force}`],
        ];
  const afresh = `The agent cannot go back itself, so it ${isDry ? "would start" : "starts"} afresh, from a digest of the turns that remain.`;
  return [
    ...listed(
      "green",
      isDry ? "would put back" : "restored",
      restored.filter((path) => !removed.has(path)),
    ),
    ...listed("green", "removed ", [...removed]),
    ...listed("yellow", isDry ? "would skip    " : "skipped ", skipped),
    ...(skipped.length > 0 ? why : []),
    ...(exact ? [] : [[afresh]]),
  ];
};

/** What an apply did to `source`, or in a dry run would do. `isGone` asks the copy. */
export const appliedLines = (
  { applied, conflicts, skipped }: Applied,
  source: string,
  isGone: (path: string) => boolean,
  isDry = false,
): ReadonlyArray<Line> => {
  if (conflicts.length > 0) {
    const outcome = isDry ? "Nothing could be applied" : "Nothing was applied";
    return [
      [`${outcome}, since the work conflicts with changes in ${source}.`],
      ...listed("red", "conflict", conflicts),
    ];
  }
  if (applied.length + skipped.length === 0) return [[`There is nothing to apply: ${source} has all of the work.`]];
  const removed = new Set(applied.filter(isGone));
  const written = applied.filter((path) => !removed.has(path));
  return [
    [`${isDry ? "This would apply" : "Applied"} ${filesIn(applied)} to ${source}.`],
    ...listed("green", isDry ? "would apply" : "applied", written),
    ...listed("red", isDry ? "would remove" : "removed", [...removed]),
    ...listed("yellow", isDry ? "would skip" : "skipped", skipped),
    ...(skipped.length > 0 ? [[["yellow", "What is protected, ignored or too large is never applied."]] as const] : []),
  ];
};

/** A patch for reading. Only a line feed ends a line of it, so no file's text can pass for a header. */
export const patchLines = (patch: string): ReadonlyArray<Line> =>
  patch.split(/(?<=\n)(?=diff --git )/).flatMap((part) => {
    const lines = part.split("\n").slice(0, -1);
    const start = lines.findIndex((line) => line.startsWith("@@") || line === BINARY_PATCH);
    const [head, body] = start < 0 ? [lines, []] : [lines.slice(0, start), lines.slice(start)];
    return [
      ...head.filter((line) => !line.startsWith("index ")).map((line): Line => [["bold", line]]),
      ...(body[0] === BINARY_PATCH ? ["(binary)"] : body).map((line): Line => {
        const [style, text] = [DIFF_STYLES[line.charAt(0)], line.replace(/\r$/, "␍")];
        return [style === undefined ? text : [style, text]];
      }),
    ];
  });

/** A table of a session's turns and rewinds. */
export const historyLines = (history: History): ReadonlyArray<Line> => {
  const rows = history.map((point) => {
    const id = shortPoint(point.id);
    if (point.type === "rewind")
      return [
        "",
        id,
        "rewind",
        point.restored.length > 0 ? filesIn(point.restored) : "none",
        "",
        `to before ${shortPoint(point.before)}`,
      ];
    const { number, end, prompt } = point;
    const status = number === undefined ? "undone" : (end?.status.replace("_", " ") ?? "unfinished");
    const changes = end?.changes?.length ? `${filesIn(end.changes)}, ${statOf(end.changes)}` : end?.changes && "none";
    return [String(number ?? ""), id, status, changes ?? "unknown", end ? costOf(end) : "", brief(prompt, 50)];
  });
  return table([["TURN", "ID", "STATUS", "CHANGES", "COST", "PROMPT"], ...rows]).map((row) => [row]);
};
