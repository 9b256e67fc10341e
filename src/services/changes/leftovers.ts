// What becomes of the attempts' copies when a race closes.
import * as Effect from "effect/Effect";
import type { Attempt, Keep } from "../../domain/changes/race.ts";
import type { Copies } from "../../ports/Copies.ts";
import type { Session } from "../sessions/Session.ts";

/** What a race knows of an open session, to tell at the end whether its copy is still wanted. */
export interface Entry {
  readonly session: Session;
  attempt?: Attempt<unknown>;
  /** The last turn that the race ran or that the caller applied. A later one is the caller's own work. */
  settled?: string | undefined;
  apply?: "wanted" | "done";
  /** The copy's patch as it was when `settled`. */
  patch?: string | undefined;
  /** Whether the copy has changed since, as when a person edits it. */
  isEdited?: boolean;
}

const patchOf = ({ session }: Entry) => Effect.map(session.diff(), ({ patch }) => patch);

/** Looks at a copy while its session is still open. One that cannot be read may hold anything. */
export const inspect = Effect.fnUntraced(function* (entry: Entry) {
  if (entry.patch === undefined) return;
  entry.isEdited = yield* Effect.match(patchOf(entry), {
    onSuccess: (patch) => patch !== entry.patch,
    onFailure: ({ _tag }) => _tag !== "AGENT_SESSION_CLOSED" || entry.isEdited === true,
  });
});

/** The same session, which notes in `entry` how its `apply` went, and what its copy held when it closed. */
export const noting = (entry: Entry): Session => {
  const { session } = entry;
  const apply: Session["apply"] = Effect.fnUntraced(function* (options) {
    if (options?.dryRun) return yield* session.apply(options);
    const settled = session.lastTurn?.turnId;
    entry.apply = "wanted";
    const patch = yield* Effect.orElseSucceed(patchOf(entry), () => undefined);
    const result = yield* session.apply(options);
    if (result.conflicts.length === 0) Object.assign(entry, { apply: "done", settled, patch });
    return result;
  });
  return Object.defineProperties(
    {},
    {
      ...Object.getOwnPropertyDescriptors(session),
      apply: { value: apply, enumerable: true },
      close: { value: Effect.andThen(inspect(entry), session.close), enumerable: true },
    },
  ) as Session;
};

/** The log annotation on the warning about a copy that is kept. It holds the copy's path. */
export const KEPT = "turnwise.kept";

interface Closing {
  readonly keep: Keep;
  readonly winner: Attempt<unknown> | undefined;
  readonly copies: Copies["Service"] | undefined;
}

const hasWork = ({ attempt }: Entry): boolean => (attempt?.diff?.files.length ?? 0) > 0;

/** Removes the copies that hold no work which their caller may come back for, and says what is left. */
export const tidy = Effect.fnUntraced(function* (entries: ReadonlyArray<Entry>, { keep, winner, copies }: Closing) {
  if (keep === "all") return;
  // Applying any attempt overrules the winner.
  const isChosen = entries.some(({ apply }) => apply === "done");
  const isWanted = (entry: Entry): boolean => {
    const { session, attempt, settled, apply, isEdited } = entry;
    if (keep === "none" || attempt === undefined) return false;
    if (apply === "wanted" || isEdited || session.lastTurn?.turnId !== settled) return true;
    return attempt === winner && hasWork(entry) && !isChosen;
  };

  const [kept, removed] = [entries.filter(isWanted), entries.filter((entry) => !isWanted(entry))];
  for (const { attempt, session } of kept) {
    yield* Effect.logWarning(
      `The work of attempt "${attempt?.label}" was not applied, and is kept in ${session.workdir}. Resume session "${session.id}" to apply it, or delete that session.`,
    ).pipe(Effect.annotateLogs(KEPT, session.workdir));
  }
  if (keep === "winner" && winner === undefined && !isChosen && removed.some(hasWork)) {
    yield* Effect.logWarning(
      'The race had no winner, so its attempts\' changes go with their copies. keep: "all" keeps them.',
    );
  }
  yield* Effect.forEach(
    removed,
    ({ session }) => Effect.ignore(copies?.remove(session.id, session.workdir) ?? Effect.void, { log: "Warn" }),
    { concurrency: "unbounded" },
  );
});
