import * as Context from "effect/Context";
import * as DateTime from "effect/DateTime";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { foreignCursor, fromCursor, type Position, unseen } from "../../domain/cursor.ts";
import { type SessionBusyError, type SessionExistsError, type SessionNotFoundError } from "../../domain/errors.ts";
import type { SessionEvent } from "../../domain/events.ts";
import { entriesOf, type LastTurn, type LogEntry, type Standing, standingOf } from "../../domain/log.ts";
import type { Spend } from "../../domain/spend.ts";
import { cap } from "../../domain/text.ts";
import {
  decodeHeader,
  decodeRecords,
  decodeSessionId,
  sessionExists,
  type Tenancy,
  TRANSCRIPT_VERSION,
} from "../../domain/transcript.ts";
import { type ReadError, type StoreError, TranscriptStore } from "../../ports/TranscriptStore.ts";
import type { Journal, JournalOptions } from "./journal.ts";

/** A stored session at a glance. */
export interface SessionSummary extends Spend {
  readonly sessionId: string;
  readonly createdAt: string;
  readonly updatedAt: string;
  /** The kind of its latest backend. */
  readonly backend: string;
  readonly workdir: string | undefined;
  /** The start of its first prompt. */
  readonly title: string | undefined;
  readonly turns: number;
  readonly lastTurn: LastTurn | undefined;
  /** A turn with no end yet: it is running, or a crash cut it short and no resume has followed. */
  readonly unfinishedTurnId: string | undefined;
}

/** A leased log: where it leaves the session, and how to write on. */
export interface OpenLog extends Pick<JournalOptions, "length" | "store"> {
  readonly standing: Standing;
}

interface TranscriptsShape {
  /** The id of every stored session, sorted. */
  readonly list: Effect.Effect<ReadonlyArray<string>, StoreError>;
  readonly describe: (sessionId: string) => Effect.Effect<SessionSummary, ReadError>;
  /** The stored events that follow `after`, with runs of text merged. */
  readonly events: (
    sessionId: string,
    options?: { readonly after?: string | undefined },
  ) => Stream.Stream<SessionEvent, ReadError>;
  readonly delete: (sessionId: string) => Effect.Effect<void, StoreError | SessionNotFoundError | SessionBusyError>;
  /** @internal */
  readonly paths: ReadonlyArray<string>;
  /** @internal Fails if the id is taken. */
  readonly checkFree: (sessionId: string) => Effect.Effect<void, StoreError | SessionExistsError>;
  /** @internal */
  readonly create: (
    sessionId: string,
    backend: string,
    tenancy?: Tenancy,
  ) => Effect.Effect<void, StoreError | SessionExistsError>;
  /** @internal Reads the header alone, where the store can. */
  readonly tenancy: (sessionId: string) => Effect.Effect<Tenancy | undefined, ReadError>;
  /** @internal Fails if the stored log does not reach the cursor. */
  readonly checkCursor: (sessionId: string, cursor: string | undefined) => Effect.Effect<void, ReadError>;
  /** @internal Leases a log for as long as the scope lasts. */
  readonly open: (sessionId: string) => Effect.Effect<OpenLog, ReadError | SessionBusyError, Scope.Scope>;
  /** @internal The events of an open session: from the store as far as it has them, then from the journal. */
  readonly live: (
    sessionId: string,
    journal: Journal,
    options: { readonly after?: string | undefined; readonly follow?: boolean | undefined },
  ) => Stream.Stream<SessionEvent, ReadError>;
}

/** Reads and manages stored sessions. Reading needs no lease and starts no agent. */
export class Transcripts extends Context.Service<Transcripts, TranscriptsShape>()("turnwise/Transcripts") {
  static readonly layer: Layer.Layer<Transcripts, never, TranscriptStore> = Layer.effect(
    Transcripts,
    Effect.suspend(() => make),
  );
}

/** A record number that no log reaches, and that fits any store's integers. */
const PAST_THE_END = 2 ** 31 - 1;

const eventsAfter = (entries: ReadonlyArray<LogEntry>, after: Position): ReadonlyArray<SessionEvent> =>
  entries.flatMap(({ seq, kind, data }) => (kind === "event" ? unseen(data, seq, after) : []));

const make = Effect.gen(function* () {
  const store = yield* TranscriptStore;

  // A store may be the embedder's own, so what it returns is checked here too.
  const load = Effect.fnUntraced(function* (sessionId: string, from = 1) {
    const stored = yield* store.read(yield* decodeSessionId(sessionId), { from });
    const header = yield* decodeHeader(sessionId, stored.header);
    const records = yield* decodeRecords(sessionId, stored.records, from);
    return { header, length: from - 1 + records.length, entries: yield* entriesOf(sessionId, records) };
  });

  const describe = Effect.fnUntraced(function* (sessionId: string) {
    const { header, entries } = yield* load(sessionId);
    const { backend, workdir, lastTurn, unfinished, meter } = standingOf(header.backend, entries);
    const events = entries.flatMap(({ kind, data }) => (kind === "event" ? [data] : []));
    const starts = events.filter((event) => event.type === "turn_start");
    const title = starts[0] && cap(starts[0].prompt, 120);
    const { createdAt } = header;
    const updatedAt = events.at(-1)?.at ?? createdAt;
    return {
      sessionId,
      createdAt,
      updatedAt,
      backend,
      workdir,
      title,
      turns: starts.length,
      lastTurn,
      unfinishedTurnId: unfinished?.turnId,
      ...meter.total,
    };
  });

  return Transcripts.of({
    list: Effect.map(store.list, (ids) => ids.toSorted()),
    describe,
    events: (sessionId, options) =>
      Stream.fromArrayEffect(
        Effect.gen(function* () {
          const after = yield* fromCursor(options?.after);
          return eventsAfter((yield* load(sessionId, Math.max(1, after.seq))).entries, after);
        }),
      ),
    delete: (sessionId) => Effect.flatMap(decodeSessionId(sessionId), store.delete),
    paths: store.paths ?? [],
    checkFree: (sessionId) =>
      store.read(sessionId).pipe(
        Effect.catchTag(["TRANSCRIPT_CORRUPT", "AGENT_SESSION_SCHEMA_UNSUPPORTED"], () => Effect.void),
        Effect.andThen(Effect.fail(sessionExists(sessionId))),
        Effect.catchTag("AGENT_SESSION_NOT_FOUND", () => Effect.void),
      ),
    tenancy: (sessionId) => Effect.map(load(sessionId, PAST_THE_END), ({ header }) => header.tenancy),
    checkCursor: Effect.fnUntraced(function* (sessionId, cursor) {
      const { seq } = yield* fromCursor(cursor);
      if (seq > 0 && (yield* load(sessionId, seq)).length < seq) return yield* foreignCursor();
    }),
    create: (sessionId, backend, tenancy) =>
      Effect.flatMap(DateTime.now, (now) =>
        store.create({
          format: "turnwise",
          version: TRANSCRIPT_VERSION,
          sessionId,
          createdAt: DateTime.formatIso(now),
          backend,
          ...(tenancy && { tenancy }),
        }),
      ),
    open: Effect.fnUntraced(function* (sessionId) {
      const lease = yield* store.lease(sessionId);
      const { header, length, entries } = yield* load(sessionId);
      return {
        length,
        standing: standingOf(header.backend, entries),
        store: (records, sync) => store.append(lease, records, { sync }),
      } satisfies OpenLog;
    }),
    live: (sessionId, journal, options) =>
      Stream.unwrap(
        Effect.gen(function* () {
          const after = yield* fromCursor(options.after);
          if (after.seq > journal.last().seq) return yield* foreignCursor();
          // The seam is fixed before the read, so a record stored meanwhile comes from the journal, once.
          const seam = journal.lastStored();
          const { entries } = after.seq > seam.seq ? { entries: [] } : yield* load(sessionId, Math.max(1, after.seq));
          const stored = eventsAfter(
            entries.filter(({ seq }) => seq <= seam.seq),
            after,
          );
          return Stream.concat(
            Stream.fromArray(stored),
            journal.read(seam, { after, follow: options.follow ?? false }),
          );
        }),
      ),
  });
});
