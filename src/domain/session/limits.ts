import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { TurnFailedError } from "../errors.ts";
import { Limit, limitOf } from "../validation.ts";

/** The options that bound what a backend may add to the log. */
export const LogLimits = Schema.Struct({
  /** The characters of text and events that one turn may add to the log; 64 million by default. */
  maxTurnChars: Schema.optional(Limit),
});
export type LogLimits = typeof LogLimits.Type;

/** How much one turn may add, and the time between two turns as well. */
export const turnLimitOf = ({ maxTurnChars }: LogLimits): number => limitOf(maxTurnChars, 64_000_000);

/** What a record counts for besides its content, so that a flood of small ones reaches the limit too. */
export const RECORD_CHARS = 256;

/** About as many characters as some JSON has when it is written out, without writing it. */
export const charsOf = (json: unknown): number => {
  if (Predicate.isString(json)) return json.length + 2;
  if (!Predicate.isObjectOrArray(json)) return 4;
  let chars = 2;
  for (const key of Object.keys(json)) chars += key.length + 4 + charsOf((json as Record<string, unknown>)[key]);
  return chars;
};

/** The error of a turn that has reached the limit. */
export const turnTooLarge = (limit: number): TurnFailedError =>
  new TurnFailedError({
    message: `The agent sent more than ${limit} characters in one turn, which is the limit (maxTurnChars), and was stopped.`,
    detail: "turn_too_large",
  });
