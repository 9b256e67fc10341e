import { text } from "node:stream/consumers";
import * as Effect from "effect/Effect";
import { messageOf } from "../../domain/errors.ts";
import type { FlagsOf } from "./commands.ts";
import { UsageError } from "./exit.ts";

/** All of standard input, unless that is a terminal, where waiting would look like a hang. */
const pipedInput: Effect.Effect<string, UsageError> = Effect.tryPromise({
  try: async () => (process.stdin.isTTY ? "" : (await text(process.stdin)).replaceAll("\r\n", "\n").trimEnd()),
  catch: (cause) => new UsageError({ message: `Standard input cannot be read. ${messageOf(cause)}` }),
});

/** The prompt. Beside an argument, standard input is read only on request: it may be a pipe that nobody closes. */
export const promptOf = Effect.fnUntraced(function* ({ prompt = "-", stdin }: FlagsOf<"run">) {
  const parts = prompt === "-" ? [yield* pipedInput] : [prompt, stdin ? yield* pipedInput : ""];
  const whole = parts.filter((part) => part.trim() !== "").join("\n\n");
  if (whole !== "") return whole;
  return yield* new UsageError({ message: "There is no prompt. Give one as an argument, or on standard input." });
});
