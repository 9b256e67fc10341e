import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Scope from "effect/Scope";
import { decodeSessionId, goesWithParent } from "../../domain/session/transcript.ts";
import type { TranscriptStore } from "../../ports/TranscriptStore.ts";
import { inTime, leaseInTime } from "./deadlines.ts";
import { childrenOf } from "./summaries.ts";

/**
 * Deletes a session with its delegates and subagents, and theirs. All are leased first, so if one is open none goes.
 * Children go before their parents, so a delete that a crash cut short can be repeated.
 */
export const remove = Effect.fnUntraced(function* (store: TranscriptStore["Service"], id: string) {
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
    yield* Scope.close(lease, Exit.void);
    yield* inTime(store.delete(sessionId));
  }
}, Effect.scoped);
