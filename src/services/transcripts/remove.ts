import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import { FileSystem } from "effect/FileSystem";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import {
  decodeRecords,
  decodeSessionId,
  goesWithParent,
  type TranscriptRecord,
} from "../../domain/session/transcript.ts";
import { releaseAgentState } from "../../ports/agentState.ts";
import { Checkpoints } from "../../ports/Checkpoints.ts";
import { Copies } from "../../ports/Copies.ts";
import type { TranscriptStore } from "../../ports/TranscriptStore.ts";
import { inTime, leaseInTime } from "./deadlines.ts";
import { childrenOf } from "./summaries.ts";

const namesFiles = Schema.is(Schema.Struct({ type: Schema.Literals(["snapshots", "copy"]), path: Schema.String }));

/** A log's records. One that is damaged, or of a later version, can still be deleted, and gives none. */
const recordsOf = (store: TranscriptStore["Service"], sessionId: string) =>
  inTime(store.read(sessionId)).pipe(
    Effect.flatMap(({ records }) => decodeRecords(sessionId, records, 1)),
    Effect.catchTag(["TRANSCRIPT_CORRUPT", "AGENT_SESSION_SCHEMA_UNSUPPORTED"], () => Effect.succeed([])),
  );

/** Removes a session's agents' state, snapshots and copy, as far as the host has the services for it. */
const removeFiles = Effect.fnUntraced(function* (
  host: Context.Context<never>,
  sessionId: string,
  records: ReadonlyArray<TranscriptRecord>,
) {
  const fs = Context.getOrUndefined(host, FileSystem);
  if (fs) yield* releaseAgentState(fs, sessionId, records);
  const ports = { snapshots: Context.getOrUndefined(host, Checkpoints), copy: Context.getOrUndefined(host, Copies) };
  for (const { kind, data } of records) {
    if (kind !== "state" || !namesFiles(data)) continue;
    const left = (why: string) => Effect.logWarning(`${data.path}, of session "${sessionId}", was not removed. ${why}`);
    const removing = ports[data.type]?.remove(sessionId, data.path);
    yield* removing
      ? Effect.catch(removing, ({ message }) => left(message))
      : left("Provide a host to Transcripts.layer.");
  }
});

/**
 * Deletes a session with its delegates and subagents, and theirs. All are leased first, so if one is open none goes.
 * Children go before their parents, so a delete that a crash cut short can be repeated. What they keep on the `host` goes too.
 */
export const remove = Effect.fnUntraced(function* (
  store: TranscriptStore["Service"],
  id: string,
  host: Context.Context<never>,
) {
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
    yield* removeFiles(host, sessionId, yield* recordsOf(store, sessionId));
    yield* Scope.close(lease, Exit.void);
    yield* inTime(store.delete(sessionId));
  }
}, Effect.scoped);
