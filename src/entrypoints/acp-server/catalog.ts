import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { isAbsolutePath, isWithinRoots } from "../../domain/permissions/paths.ts";
import { sessionNotFound } from "../../domain/session/transcript.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import type { SessionSummary } from "../../domain/session/summary.ts";
import { titleOf } from "./content.ts";

const invalid = (message: string) => new InvalidOptionsError({ message });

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

  return {
    /** The real path of the directory that the client asks for. */
    workdir: (cwd: string) =>
      Effect.tap(Effect.flatMap(absolute(cwd), real), (workdir) =>
        reaches(workdir) ? Effect.void : invalid(`This agent works only in ${root}, and cwd is ${cwd}.`),
      ),

    /** Fails for a session that is out of the client's reach, as if there were none. */
    check: Effect.fnUntraced(function* (sessionId: string) {
      if (root === undefined) return;
      if (!reaches((yield* transcripts.describe(sessionId)).workdir)) return yield* sessionNotFound(sessionId);
    }),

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
