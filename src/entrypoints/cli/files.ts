import { readFile, stat } from "node:fs/promises";
import * as Effect from "effect/Effect";
import { messageOf } from "../../domain/errors.ts";
import { UsageError } from "./exit.ts";

/** A character takes at most this many bytes of UTF-8, for each of its UTF-16 units. */
const BYTES_PER_UNIT = 3;

/** The text of a user's UTF-8 file, without its byte-order mark. `what` names the file in a message. */
export const readText = (what: string, file: string, maxLength = 2 ** 20): Effect.Effect<string, UsageError> =>
  Effect.tryPromise({
    try: async () => {
      if ((await stat(file)).size > maxLength * BYTES_PER_UNIT)
        throw new Error(`It is over ${maxLength} characters long.`);
      return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(file));
    },
    catch: (cause) => new UsageError({ message: `The ${what} ${file} cannot be read. ${messageOf(cause)}` }),
  });

/** The value in the text of a user's file. */
export const parseJson = (what: string, file: string, text: string): Effect.Effect<unknown, UsageError> =>
  Effect.try({
    try: (): unknown => JSON.parse(text),
    catch: (cause) => new UsageError({ message: `The ${what} ${file} is not valid JSON. ${messageOf(cause)}` }),
  });
