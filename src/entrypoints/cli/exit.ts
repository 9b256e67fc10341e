import { constants } from "node:os";
import * as Data from "effect/Data";
import { type Line, screen } from "./screen.ts";

/** The exit codes that are not a signal's. */
export const EXIT = { completed: 0, failed: 1, usage: 2 } as const;

/** The code with which a shell reports a program that this signal ended. */
export const exitCodeOf = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/** Ends the command with this code. The reason has been shown. */
export class Quit extends Data.TaggedError("Quit")<{ readonly exitCode: number }> {}

/** The command cannot be run as it was typed. */
export class UsageError extends Data.TaggedError("UsageError")<{ readonly message: string }> {}

/** The library's messages name its options. These are the flags that stand for them. */
const FLAGS = [
  [/allowUnsandboxed(: true)?/g, "--allow-unsandboxed"],
  [/budget\.maxCostUsd/g, "--max-cost"],
  [/its baseUrl in catalogOverrides/g, "--base-url"],
  [/Add one to the credentials; the "env" kind reads/g, "Set"],
] as const;

/** A message of the library's, in the command line's words. */
export const withFlags = (message: string): string =>
  FLAGS.reduce((text, [option, flag]) => text.replace(option, flag), message);

/** Shows a problem that has no code. */
export const complain = (message: string): void => screen.note([["red", "error:"], ` ${message}`]);

/** An error as it is shown. */
export const errorLine = ({ code, message }: { readonly code: string; readonly message: string }): Line => [
  ["red", `${code}:`],
  ` ${withFlags(message)}`,
];
