// How a race reads on a terminal. Nothing here does I/O.
import type { Attempt } from "../../domain/changes/race.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { filesIn, statOf } from "./changes.ts";
import { errorLine } from "./exit.ts";
import { shortId } from "./find.ts";
import { brief, costOf, quoted, table } from "./lines.ts";
import type { Line } from "./screen.ts";
import { tailOf } from "./tails.ts";
import { withFlags } from "./wording.ts";

type Ended = Attempt<Session>;

/** A time, as `4.2s` or `3m07s`. */
export const timeOf = (ms: number): string => {
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return seconds < 10 ? `${(ms / 1000).toFixed(1)}s` : `${seconds}s`;
  return `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
};

const turnOf = ({ end }: Ended): string => end?.status.replace("_", " ") ?? "did not start";
const checkOf = ({ check }: Ended): string | undefined => check && (check.passed ? "passed" : "failed");

/** How an attempt came out, in a few words. */
export const outcomeOf = (attempt: Ended): string =>
  [
    turnOf(attempt),
    ...(attempt.diff?.files.length === 0 ? ["changed nothing"] : []),
    ...(attempt.check ? [`check ${checkOf(attempt)}`] : []),
  ].join(", ");

/** The results, with the winner marked. */
export const resultLines = (attempts: ReadonlyArray<Ended>, winner: Ended | undefined): ReadonlyArray<Line> => {
  const rows = attempts.map((attempt) => {
    const { label, session, end, diff, spent, durationMs } = attempt;
    return [
      `${attempt === winner ? "*" : " "} ${brief(label, 60)}`,
      turnOf(attempt),
      checkOf(attempt) ?? "-",
      diff === undefined ? "-" : diff.files.length === 0 ? "none" : `${statOf(diff.files)} in ${filesIn(diff.files)}`,
      end === undefined ? "-" : costOf(spent).replace("cost ", ""),
      end === undefined ? "-" : timeOf(durationMs),
      session === undefined ? "-" : shortId(session.id),
    ];
  });
  return table([["  ATTEMPT", "TURN", "CHECK", "LINES", "COST", "TIME", "SESSION"], ...rows]).map((row) => [
    row.startsWith("*") ? ["green", row] : row,
  ]);
};

/** Why an attempt lost, if it failed or its check did. */
export const troubleLines = ({ label, error, check }: Ended): ReadonlyArray<Line> => {
  const name = ["dim", `[${brief(label, 60)}] `] as const;
  return [
    ...(error ? [[name, ...errorLine(error)]] : []),
    ...(check?.passed === false ? [[name, "The check failed."], ...quoted(tailOf(check.output), () => "dim")] : []),
  ];
};

/** An attempt for `--json`. A cost that is not wholly known is `null`. */
export const attemptJson = ({ label, session, end, check, diff, lines, spent, durationMs, error }: Ended): object => ({
  label,
  sessionId: session?.id,
  status: end?.status,
  check,
  files: diff?.files,
  lines: diff && lines,
  ...spendJson(spent),
  durationMs: end && durationMs,
  error: error && { code: error.code, message: withFlags(error.message) },
});

/** A spend for `--json`. */
export const spendJson = (spent: Ended["spent"]): object => ({
  ...spent,
  costUsd: spent.costSource === "unpriced" ? null : spent.costUsd,
});
