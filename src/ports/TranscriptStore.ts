import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type {
  InvalidOptionsError,
  LeaseLostError,
  SchemaUnsupportedError,
  SessionBusyError,
  SessionExistsError,
  SessionNotFoundError,
  TranscriptCorruptError,
  TranscriptStoreError,
} from "../domain/errors.ts";
import type { SummaryQuery } from "../domain/session/listing.ts";
import type { SessionSummary } from "../domain/session/summary.ts";
import type { Transcript, TranscriptHeader, TranscriptRecord } from "../domain/session/transcript.ts";

/** The exclusive right to append to one session. */
export interface Lease {
  readonly sessionId: string;
  /** Tells this holder from every other, past or future. */
  readonly token: string;
}

/** How any store operation may fail: on a malformed id, or on the medium. */
export type StoreError = InvalidOptionsError | TranscriptStoreError;

/** Why a transcript may not be readable. */
export type ReadError = StoreError | SessionNotFoundError | TranscriptCorruptError | SchemaUnsupportedError;

/** How records are appended. */
export interface AppendOptions {
  readonly sync: boolean;
  /**
   * For a store with `summaries`: the session's summary once these records are in its log, to be stored in the same
   * atomic step. Records that come without one leave the session with none.
   */
  readonly summary?: SessionSummary | undefined;
}

/** What a store knows of the sessions that a query asks for. */
export interface FoundSummaries {
  /** The first `limit` of the stored summaries that fit the query, in any order. */
  readonly found: ReadonlyArray<SessionSummary>;
  /** The id of every session that has no summary, whatever the query. Their logs are read instead. */
  readonly missing: ReadonlyArray<string>;
}

/** The summaries that a store keeps beside its logs. It never gives one that is not that of the whole log. */
export interface StoredSummaries {
  /** `undefined` if the session has none, or does not exist. */
  readonly read: (sessionId: string) => Effect.Effect<SessionSummary | undefined, StoreError>;
  readonly list: (query: SummaryQuery) => Effect.Effect<FoundSummaries, TranscriptStoreError>;
  /** Keeps a summary that was made from a log, if `last` is still that log's last record. It needs no lease. */
  readonly save: (summary: SessionSummary, last: TranscriptRecord) => Effect.Effect<void, StoreError>;
}

/** Keeps each session's header and append-only log. */
export class TranscriptStore extends Context.Service<
  TranscriptStore,
  {
    readonly create: (header: TranscriptHeader) => Effect.Effect<void, StoreError | SessionExistsError>;
    /** Holds the session until the scope closes. A holder that died on this host does not count. */
    readonly lease: (
      sessionId: string,
    ) => Effect.Effect<Lease, StoreError | SessionNotFoundError | SessionBusyError, Scope.Scope>;
    /**
     * Appends all of the records or none. Once it returns they survive the death of the process, and with `sync`
     * a power cut too.
     */
    readonly append: (
      lease: Lease,
      records: ReadonlyArray<TranscriptRecord>,
      options: AppendOptions,
    ) => Effect.Effect<void, TranscriptStoreError | LeaseLostError>;
    /** The header, and the records numbered `from` (1 by default) and up. It needs no lease and changes nothing. */
    readonly read: (
      sessionId: string,
      options?: { readonly from?: number | undefined },
    ) => Effect.Effect<Transcript, ReadError>;
    /** The id of every session, damaged ones included, in no particular order. */
    readonly list: Effect.Effect<ReadonlyArray<string>, TranscriptStoreError>;
    readonly delete: (sessionId: string) => Effect.Effect<void, StoreError | SessionNotFoundError | SessionBusyError>;
    /** Without them, a listing reads every log. */
    readonly summaries?: StoredSummaries | undefined;
    /** Where the store keeps transcripts on this machine. Agents cannot see these paths. */
    readonly paths?: ReadonlyArray<string> | undefined;
  }
>()("turnwise/TranscriptStore") {}

/**
 * Keeps a store's `summaries` out of any copy that is made by spreading it. Such a wrapper may encrypt or filter the
 * records, and the summaries, which hold the start of the first prompt, must not go past it unless it asks for them.
 */
export const guardSummaries = <Store extends { readonly summaries?: unknown }>(store: Store): Store =>
  Object.defineProperty(store, "summaries", { value: store.summaries, enumerable: false });
