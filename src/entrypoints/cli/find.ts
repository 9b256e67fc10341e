import * as Effect from "effect/Effect";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import { UsageError } from "./exit.ts";

/** Only a generated id has a short form. Otherwise "job-1", once deleted, would stand for "job-10". */
const GENERATED = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
/** The fewest characters that stand for an id. */
export const SHORTEST = 4;

/** Enough of an id to type. */
export const shortId = (id: string): string => (GENERATED.test(id) ? id.slice(0, 8) : id);

/** The id that was typed, or the one that starts with it. */
export const fullId = Effect.fnUntraced(function* (typed: string) {
  if (typed.length < SHORTEST || GENERATED.test(typed)) return typed;
  const ids = yield* (yield* Transcripts).list;
  const found = ids.includes(typed) ? [] : ids.filter((id) => id.startsWith(typed) && GENERATED.test(id));
  if (found.length <= 1) return found[0] ?? typed;
  const some = found.slice(0, 5).join(", ");
  return yield* new UsageError({
    message: `${found.length} sessions start with "${typed}", such as ${some}. Give more of the id.`,
  });
});
