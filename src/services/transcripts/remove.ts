import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import type { FileSystem } from "effect/FileSystem";
import * as Scope from "effect/Scope";
import { decodeRecords, decodeSessionId, goesWithParent } from "../../domain/session/transcript.ts";
import { releaseAgentState } from "../../ports/agentState.ts";
import type { TranscriptStore } from "../../ports/TranscriptStore.ts";
import { inTime, leaseInTime } from "./deadlines.ts";
import { childrenOf } from "./summaries.ts";

/** A log's records. One that is damaged, or of a later version, can still be deleted, and gives none. */
const recordsOf = (store: TranscriptStore["Service"], sessionId: string) =>
  inTime(store.read(sessionId)).pipe(
    Effect.flatMap(({ records }) => decodeRecords(sessionId, records, 1)),
    Effect.catchTag(["TRANSCRIPT_CORRUPT", "AGENT_SESSION_SCHEMA_UNSUPPORTED"], () => Effect.succeed([])),
  );

/**
 * Deletes a session with its delegates and subagents, and theirs. All are leased first, so if one is open none goes.
 * Children go before their parents, so a delete that a crash cut short can be repeated. Given `fs`, it also removes their
 * agents' private state.
 */
export const remove = Effect.fnUntraced(function* (store: TranscriptStore["Service"], id: string, fs?: FileSystem) {
  const root = yield* decodeSessionId(id);
  const leases = new Map<string, Scope.Closeable>();
  const hold = Effect.fnUntraced(function* (sessionId: string) {
    const scope = yield* Scope.fork(yield* Effect.scope);
    yield* Scope.provide(leaseInTime(store, sessionId), scope);
    leases.set(sessionId, scope);
  });

  yield* hold(root);
  for (let generation = [root]; generation.length > 0;) {
    generation = (yield* childrenOf(store, generation))
      .filter(({ sessionId, parent }) => goesWithParent(parent) && !leases.has(sessionId))
      .map(({ sessionId }) => sessionId);
    for (const child of generation) yield* Effect.catchTag(hold(child), "AGENT_SESSION_NOT_FOUND", () => Effect.void);
  }

  for (const [sessionId, lease] of [...leases].toReversed()) {
    if (fs) yield* releaseAgentState(fs, sessionId, yield* recordsOf(store, sessionId));
    yield* Scope.close(lease, Exit.void);
    yield* inTime(store.delete(sessionId));
  }
}, Effect.scoped);
