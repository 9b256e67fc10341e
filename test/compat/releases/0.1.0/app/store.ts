// An application's own store, in both styles. It has the six methods of the port and no more.
import { Effect, Layer } from "effect";
import {
  LeaseLostError,
  type PromiseTranscriptStore,
  SessionBusyError,
  SessionExistsError,
  SessionNotFoundError,
  type TranscriptHeader,
  type TranscriptRecord,
} from "turnwise";
import { TranscriptStore } from "turnwise/effect";

interface Row {
  header: TranscriptHeader;
  records: Array<TranscriptRecord>;
  holder?: string;
}

export function promiseStore(): PromiseTranscriptStore {
  const rows = new Map<string, Row>();
  const find = (id: string) => {
    const row = rows.get(id);
    if (row === undefined) throw new SessionNotFoundError({ message: `No session ${id}` });
    return row;
  };
  const free = (id: string) => {
    const row = find(id);
    if (row.holder !== undefined) throw new SessionBusyError({ message: `${id} is open`, detail: "leased" });
    return row;
  };
  return {
    async create(header) {
      if (rows.has(header.sessionId)) throw new SessionExistsError({ message: `${header.sessionId} exists` });
      rows.set(header.sessionId, { header: structuredClone(header), records: [] });
    },
    async lease(sessionId) {
      const row = free(sessionId);
      const token = (row.holder = crypto.randomUUID());
      return { sessionId, token, release: async () => void (row.holder === token && delete row.holder) };
    },
    async append({ sessionId, token }, records) {
      const row = rows.get(sessionId);
      if (row?.holder !== token) throw new LeaseLostError({ message: `${sessionId} is not ours` });
      if (records[0]) row.records.splice(records[0].seq - 1, Infinity, ...structuredClone(records));
    },
    async read(sessionId, options) {
      const { header, records } = find(sessionId);
      return structuredClone({ header, records: records.slice((options?.from ?? 1) - 1) });
    },
    list: async () => [...rows.keys()],
    delete: async (sessionId) => void (free(sessionId) && rows.delete(sessionId)),
  };
}

export function storeLayer(inner = promiseStore()): Layer.Layer<TranscriptStore> {
  const attempt = <A, E>(run: () => Promise<A>, ...known: Array<new (...args: never) => E>) =>
    Effect.tryPromise({ try: run, catch: (error) => error }).pipe(
      Effect.catch((error) =>
        known.some((kind) => error instanceof kind) ? Effect.fail(error as E) : Effect.die(error),
      ),
    );
  const whenFree = <A>(run: () => Promise<A>) =>
    attempt<A, SessionNotFoundError | SessionBusyError>(run, SessionNotFoundError, SessionBusyError);
  return Layer.succeed(TranscriptStore, {
    create: (header) => attempt(() => inner.create(header), SessionExistsError),
    lease: (id) =>
      Effect.acquireRelease(
        whenFree(() => inner.lease(id)),
        (lease) => Effect.promise(() => lease.release()),
      ),
    append: (lease, records, options) => attempt(() => inner.append(lease, records, options), LeaseLostError),
    read: (id, options) => attempt(() => inner.read(id, options), SessionNotFoundError),
    list: Effect.promise(() => inner.list()),
    delete: (id) => whenFree(() => inner.delete(id)),
  });
}
