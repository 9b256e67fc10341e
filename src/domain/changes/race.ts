import * as Schema from "effect/Schema";
import type { TurnwiseError } from "../errors.ts";
import { EnvOption } from "../permissions/environment.ts";
import type { TurnEnd } from "../session/result.ts";
import { addUsage, NO_SPEND, type Spend } from "../spend/spend.ts";
import { Milliseconds } from "../validation.ts";
import { BINARY_PATCH, type Diff } from "./checkpoint.ts";

const { optional } = Schema;

const Command = Schema.String.check(
  Schema.isPattern(/^[^\0]*$/, { expected: "a command with no NUL character" }),
  Schema.isPattern(/\S/, { expected: "a command" }),
);

/** A shell command that judges an attempt, in its copy and its sandbox. It passes by exiting with 0. */
export const CheckCommand = Schema.Struct({
  command: Command,
  /** Ten minutes by default. One that runs longer is killed, and has failed. */
  timeoutMs: optional(Milliseconds),
  /** Set over the allowlisted part of the host's environment. */
  env: optional(EnvOption),
  /** Permits running it without a sandbox where none works. */
  allowUnsandboxed: optional(Schema.Boolean),
});
export type CheckCommand = typeof CheckCommand.Type;

/** A `check` that is no function. */
export const CommandOption = Schema.Union([Command, CheckCommand]);

/** What a `check` function may say. */
export const CheckReply = Schema.Union([
  Schema.Boolean,
  Schema.Struct({ passed: Schema.Boolean, output: optional(Schema.String) }),
]);
export type CheckReply = typeof CheckReply.Type;

/** What a check made of an attempt. */
export interface CheckResult {
  readonly passed: boolean;
  readonly output: string;
}

/** Whose copies outlast a race. */
export const Keep = Schema.Literals(["winner", "all", "none"]);
export type Keep = typeof Keep.Type;

/** One backend's try at a race's task. `S` is the type of its session. */
export interface Attempt<S> {
  /** Its key in `backends`, or else the name of its agent. */
  readonly label: string;
  /** It is `undefined` if it could not be opened. */
  readonly session: S | undefined;
  readonly end: TurnEnd | undefined;
  /** What its turn changed, without what the check wrote. */
  readonly diff: Diff | undefined;
  /** It is `undefined` if there is no check, or if the turn failed before it changed anything. */
  readonly check: CheckResult | undefined;
  /** Why it did not open, complete its turn or get checked. A check that did not pass is no error. */
  readonly error: TurnwiseError | undefined;
  /** The lines that it added and deleted. */
  readonly lines: number;
  readonly spent: Spend;
  /** How long its turn took, without the copy and the check. */
  readonly durationMs: number;
}

/** An attempt that can win: its turn has ended, and what it changed is known. */
export interface Candidate<S> extends Attempt<S> {
  readonly session: S;
  readonly end: TurnEnd;
  readonly diff: Diff;
}

export const isCandidate = <S>(attempt: Attempt<S>): attempt is Candidate<S> =>
  attempt.session !== undefined && attempt.end !== undefined && attempt.diff !== undefined;

export const linesOf = (diff: Diff | undefined): number =>
  diff?.files.reduce((sum, { additions, deletions }) => sum + additions + deletions, 0) ?? 0;

/** A binary change has no lines, and would otherwise be the smallest. */
const binariesOf = ({ patch }: Diff): number => patch.split(`\n${BINARY_PATCH}\n`).length - 1;

/** Of those that completed, changed something and passed, the first with the fewest binary files, then lines, then files. */
export const smallestPassing = <S>(candidates: ReadonlyArray<Candidate<S>>): Candidate<S> | undefined =>
  candidates
    .filter(({ error, diff, check }) => error === undefined && diff.files.length > 0 && check?.passed !== false)
    .toSorted(
      (a, b) =>
        binariesOf(a.diff) - binariesOf(b.diff) || a.lines - b.lines || a.diff.files.length - b.diff.files.length,
    )[0];

/** Labels for backends of these kinds. Those that share a name are numbered. */
export const labelsOf = (kinds: ReadonlyArray<string>): ReadonlyArray<string> => {
  const names = kinds.map((kind) => kind.replace(/^acp:/, ""));
  const count = (among: ReadonlyArray<string>, name: string) => among.filter((other) => other === name).length;
  return names.map((name, at) => (count(names, name) > 1 ? `${name}#${count(names.slice(0, at + 1), name)}` : name));
};

/** The sum of several totals. What is known of an unpriced one's cost still counts. */
export const totalOf = (parts: ReadonlyArray<Spend>): Spend => {
  const sum = parts.reduce<Spend | undefined>(
    (total, { usage, costSource }) => addUsage(total, { type: "usage", round: 0, ...usage, costUsd: 0, costSource }),
    undefined,
  );
  return { ...(sum ?? NO_SPEND), costUsd: parts.reduce((cost, { costUsd }) => cost + costUsd, 0) };
};
