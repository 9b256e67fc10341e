import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import { InvalidOptionsError, SessionNotFoundError } from "../../domain/errors.ts";
import { isAbsolutePath, isWithinRoots } from "../../domain/permissions/paths.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import type { SessionSummary } from "../../domain/session/summary.ts";
import { titleOf } from "./content.ts";

const invalid = (message: string) => new InvalidOptionsError({ message });

const notFound = (sessionId: string) =>
  new SessionNotFoundError({
    message: `Session "${sessionId}" was not found. Choose one that is listed, or start a new one.`,
    sessionId,
  });

/** The directories and stored sessions that the client can reach: those within `root`, on a backend of this kind. */
export const makeCatalog = Effect.fnUntraced(function* (kind: string, givenRoot: string | undefined) {
  const workspace = yield* Workspace;
  const transcripts = yield* Transcripts;
  const real = (path: string) => Effect.scoped(workspace.open(path));
  const root = givenRoot && (yield* real(givenRoot));
  const reaches = (workdir = ""): boolean => root === undefined || isWithinRoots(workdir, [root]);

  const absolute = (cwd: string) =>
    isAbsolutePath(cwd) ? Effect.succeed(cwd) : Effect.fail(invalid(`cwd must be an absolute path, and is "${cwd}".`));

  const infoOf = ({ sessionId, backend, workdir, title, updatedAt }: SessionSummary) =>
    backend === kind && workdir !== undefined && reaches(workdir)
      ? [{ sessionId, cwd: workdir, title: title && titleOf(title), updatedAt }]
      : [];

  /** Fails for an unknown session, and alike for one that is out of the client's reach. */
  const check = Effect.fnUntraced(function* (sessionId: string) {
    const stored = yield* Effect.catchTag(
      transcripts.describe(sessionId),
      "AGENT_SESSION_NOT_FOUND",
      () => Effect.undefined,
    );
    if (stored === undefined || !reaches(stored.workdir)) return yield* notFound(sessionId);
  });

  return {
    /** The real path of the directory that the client asks for. */
    workdir: (cwd: string) =>
      Effect.tap(Effect.flatMap(absolute(cwd), real), (workdir) =>
        reaches(workdir) ? Effect.void : invalid(`This agent works only in ${root}, and cwd is ${cwd}.`),
      ),

    check,

    /** Fails for a session that is not open, and says whether loading it would help. */
    notOpen: (sessionId: string) =>
      check(sessionId).pipe(
        Effect.catchTag("AGENT_SESSION_INVALID_OPTIONS", () => notFound(sessionId)),
        Effect.andThen(
          new SessionNotFoundError({
            message: `Session "${sessionId}" is not open. Load or resume it first.`,
            sessionId,
          }),
        ),
      ),

    /** All of them at once, the latest first. */
    list: Effect.fnUntraced(function* ({ cwd, cursor }: Acp.ListSessionsRequest) {
      if (cursor) return yield* invalid("This agent gave out no such cursor: its list is one page.");
      // The directory may be gone, and its sessions are still there.
      const wanted = cwd && (yield* Effect.orElseSucceed(real(yield* absolute(cwd)), () => cwd));
      const { sessions, unreadable } = yield* transcripts.page();
      for (const { error } of unreadable) yield* Effect.logWarning(error.message);
      return { sessions: sessions.flatMap(infoOf).filter((info) => !wanted || info.cwd === wanted) };
    }),
  };
});
