// Commands that a person can paste.
import { homedir } from "node:os";
import { sep } from "node:path";
import { shortId } from "./find.ts";
import type { Line } from "./screen.ts";
import { isUrl } from "./store.ts";
import { table } from "./lines.ts";

/** The flags that a later command needs to find the same session. */
export interface Whereabouts {
  readonly store: string | undefined;
}

const shellWord = (text: string): string => (/^[\w./:@+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

/** `turnwise` with these words. A URL may hold a password, so it is not repeated. */
export const commandOf = ({ store }: Whereabouts, ...words: ReadonlyArray<string>): string =>
  ["turnwise", ...words, ...(store === undefined ? [] : ["--store", isUrl(store) ? "URL" : shellWord(store)])].join(
    " ",
  );

/** Commands, each after what it is for. */
export const hints = (rows: ReadonlyArray<readonly [purpose: string, command: string]>): ReadonlyArray<Line> =>
  table(rows).map((row) => [`  ${row}`]);

const fromHome = (path: string): string =>
  path.startsWith(homedir() + sep) ? `~${path.slice(homedir().length)}` : path;

/** What an isolated chat says as it starts. */
export const inCopy = (copy: string): ReadonlyArray<Line> => [
  ["It works in a copy, and your files stay as they are until /apply."],
  [["dim", fromHome(copy)]],
];

/** Where an isolated session's work is, and what can be done with it. */
export const copyHints = (flags: Whereabouts, sessionId: string, copy: string): ReadonlyArray<Line> => [
  [`The work is in a copy: ${fromHome(copy)}`],
  ...hints([
    ["See it:", commandOf(flags, "sessions diff", shortId(sessionId))],
    ["Take it:", commandOf(flags, "sessions apply", shortId(sessionId))],
    ["Drop it:", commandOf(flags, "sessions delete", sessionId)],
  ]),
];

/** What to do about work that conflicts with its source. */
export const conflictHint: Line = [
  "Undo your change to each such file, or merge the two by hand and save that in both places. Then apply again.",
];
