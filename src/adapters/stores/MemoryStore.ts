import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { select } from "../../domain/session/listing.ts";
import { initialState } from "../../domain/session/state.ts";
import { type SessionSummary, summaryOf } from "../../domain/session/summary.ts";
import {
  decodeSessionId,
  leaseLost,
  sessionExists,
  sessionLeased,
  sessionNotFound,
  type TranscriptHeader,
  type TranscriptRecord,
} from "../../domain/session/transcript.ts";
import { guardSummaries, TranscriptStore } from "../../ports/TranscriptStore.ts";

interface Document {
  readonly header: TranscriptHeader;
  readonly records: Array<TranscriptRecord>;
  summary: SessionSummary | undefined;
  holder: string | undefined;
}

/** A store that lasts as long as you keep it. */
export const make = (): TranscriptStore["Service"] => {
  const documents = new Map<string, Document>();

  const find = Effect.fnUntraced(function* (sessionId: string) {
    return documents.get(yield* decodeSessionId(sessionId)) ?? (yield* sessionNotFound(sessionId));
  });

  const take = Effect.fnUntraced(function* (sessionId: string) {
    const document = yield* find(sessionId);
    if (document.holder !== undefined) return yield* sessionLeased(sessionId, "in this process");
    document.holder = crypto.randomUUID();
    return { document, token: document.holder };
  });

  return {
    create: Effect.fnUntraced(function* (header) {
      if (documents.has(yield* decodeSessionId(header.sessionId))) return yield* sessionExists(header.sessionId);
      documents.set(header.sessionId, {
        header,
        records: [],
        summary: summaryOf(initialState(header)),
        holder: undefined,
      });
    }),
    lease: (sessionId) =>
      Effect.acquireRelease(take(sessionId), ({ document }) => Effect.sync(() => (document.holder = undefined))).pipe(
        Effect.map(({ token }) => ({ sessionId, token })),
      ),
    append: ({ sessionId, token }, records, options) =>
      Effect.suspend(() => {
        const document = documents.get(sessionId);
        if (document?.holder !== token) return leaseLost(sessionId);
        for (const record of records) document.records.push(record);
        if (records.length > 0) document.summary = options.summary;
        return Effect.void;
      }),
    read: (sessionId, options) =>
      Effect.map(find(sessionId), ({ header, records }) =>
        structuredClone({ header, records: records.slice((options?.from ?? 1) - 1) }),
      ),
    list: Effect.sync(() => [...documents.keys()]),
    delete: (sessionId) => Effect.map(take(sessionId), () => void documents.delete(sessionId)),
    summaries: {
      read: (sessionId) => Effect.sync(() => structuredClone(documents.get(sessionId)?.summary)),
      list: (query) =>
        Effect.sync(() => {
          const all = [...documents.values()];
          return {
            found: structuredClone(
              select(
                all.flatMap(({ summary }) => summary ?? []),
                query,
              ),
            ),
            missing: all.flatMap(({ header, summary }) => (summary ? [] : header.sessionId)),
          };
        }),
      save: (summary, last) =>
        Effect.sync(() => {
          const document = documents.get(summary.sessionId);
          if (document && JSON.stringify(document.records.at(-1)) === JSON.stringify(last)) {
            document.summary = structuredClone(summary);
          }
        }),
    },
  };
};

/** An empty store in memory. */
export const layer: Layer.Layer<TranscriptStore> = Layer.sync(TranscriptStore, () => guardSummaries(make()));
