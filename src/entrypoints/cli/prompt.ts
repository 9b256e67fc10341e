import { fstatSync } from "node:fs";
import { text } from "node:stream/consumers";
import * as Effect from "effect/Effect";
import { messageOf } from "../../domain/errors.ts";
import type { FlagsOf } from "./commands.ts";
import { UsageError, warn } from "./exit.ts";
import { withinTimeout } from "./timeout.ts";

/** All of standard input, unless that is a terminal, where waiting would look like a hang. */
const pipedInput: Effect.Effect<string, UsageError> = Effect.tryPromise({
  try: async () => (process.stdin.isTTY ? "" : (await text(process.stdin)).replaceAll("\r\n", "\n").trimEnd()),
  catch: (cause) => new UsageError({ message: `Standard input cannot be read. ${messageOf(cause)}` }),
});

/**
 * Warns of input that a shell has piped or redirected here. To look inside would take it from whoever reads next, as in
 * a `while read` loop. A socket is what a program's children get by default, and says nothing.
 */
export const warnOfInput = (advice: string): Effect.Effect<void> =>
  Effect.try(() => fstatSync(0)).pipe(
    Effect.map((input) => {
      if (input.isFIFO() || (input.isFile() && input.size > 0)) warn(`Standard input is not read${advice}`);
    }),
    Effect.ignore,
  );

/** The prompt. Beside an argument, standard input is read only on request: it may be a pipe that nobody closes. */
export const promptOf = Effect.fnUntraced(function* ({ prompt = "-", stdin, timeout }: FlagsOf<"run" | "race">) {
  const reads = prompt === "-" || stdin;
  if (!reads) yield* warnOfInput(" beside a prompt. Add --stdin to send it too, or </dev/null if there is none.");
  const input = reads ? yield* withinTimeout(pipedInput, "The wait for standard input", timeout) : "";
  const whole = [prompt === "-" ? "" : prompt, input].filter((part) => part.trim() !== "").join("\n\n");
  if (whole !== "") return whole;
  return yield* new UsageError({ message: "There is no prompt. Give one as an argument, or on standard input." });
});
