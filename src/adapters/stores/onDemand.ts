import type * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import * as RcRef from "effect/RcRef";
import type * as Scope from "effect/Scope";
import type { TranscriptStoreError } from "../../domain/errors.ts";
import type { StoredSummaries, TranscriptStore } from "../../ports/TranscriptStore.ts";

/** A store that has summaries. */
export type Store = TranscriptStore["Service"] & { readonly summaries: StoredSummaries };

/**
 * A store that is opened on first use, and closed once it has had no lease and no call for `idleTimeToLive`.
 * `disconnect` skips that wait. An opening that fails is tried again by the next call.
 */
export const onDemand = (
  open: Effect.Effect<Store, TranscriptStoreError, Scope.Scope>,
  idleTimeToLive: Duration.Input,
): Effect.Effect<Store & { readonly disconnect: Effect.Effect<void> }, never, Scope.Scope> =>
  Effect.map(RcRef.make({ acquire: open, idleTimeToLive }), (opened) => {
    const use = <A, E>(operation: (store: Store) => Effect.Effect<A, E>) =>
      Effect.scoped(Effect.flatMap(RcRef.get(opened), operation));
    return {
      disconnect: RcRef.invalidate(opened),
      create: (header) => use((store) => store.create(header)),
      lease: (sessionId) => Effect.flatMap(RcRef.get(opened), (store) => store.lease(sessionId)),
      append: (lease, records, options) => use((store) => store.append(lease, records, options)),
      read: (sessionId, options) => use((store) => store.read(sessionId, options)),
      list: use((store) => store.list),
      delete: (sessionId) => use((store) => store.delete(sessionId)),
      summaries: {
        read: (sessionId) => use(({ summaries }) => summaries.read(sessionId)),
        list: (query) => use(({ summaries }) => summaries.list(query)),
        save: (summary, last) => use(({ summaries }) => summaries.save(summary, last)),
      },
    };
  });
