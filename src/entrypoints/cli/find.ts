import * as Effect from "effect/Effect";
import { SessionNotFoundError } from "../../domain/errors.ts";
import type { SessionSummary } from "../../domain/session/summary.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import { UsageError } from "./exit.ts";

/** Only a generated id has a short form. Otherwise "job-1", once deleted, would stand for "job-10". */
const GENERATED = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
const SHORTEST = 4;
const PAGE = 100;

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

/** The latest conversation in a directory. A delegate's is its caller's, and a served one is its owner's. */
export const latestIn = Effect.fnUntraced(function* (workdir: string) {
  const transcripts = yield* Transcripts;
  const isOwn = (session: SessionSummary): boolean =>
    session.workdir === workdir && session.turns > 0 && (session.parent ?? session.tenancy) === undefined;
  let after: string | undefined;
  do {
    const { sessions, next } = yield* transcripts.page({ limit: PAGE, after });
    const found = sessions.find(isOwn);
    if (found !== undefined) return found;
    after = next;
  } while (after !== undefined);
  return yield* new SessionNotFoundError({
    message: `There is no session to continue in ${workdir}. turnwise sessions list shows those of other directories.`,
  });
});
