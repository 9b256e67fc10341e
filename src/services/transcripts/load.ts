import * as Effect from "effect/Effect";
import { entriesOf } from "../../domain/session/log.ts";
import { decodeHeader, decodeRecords, decodeSessionId, PAST_THE_END } from "../../domain/session/transcript.ts";
import type { TranscriptStore } from "../../ports/TranscriptStore.ts";
import { inTime } from "./deadlines.ts";

/** A log from record `from` on. A store may be the embedder's own, so what it returns is checked here too. */
export const loadLog = Effect.fnUntraced(function* (store: TranscriptStore["Service"], sessionId: string, from = 1) {
  const stored = yield* inTime(store.read(yield* decodeSessionId(sessionId), { from }));
  const header = yield* decodeHeader(sessionId, stored.header);
  const records = yield* decodeRecords(sessionId, stored.records, from);
  const entries = yield* entriesOf(sessionId, records);
  return { header, entries, length: from - 1 + records.length, last: records.at(-1) };
});

/** Reads the header alone, where the store can. */
export const loadHeader = (store: TranscriptStore["Service"], sessionId: string) =>
  Effect.map(loadLog(store, sessionId, PAST_THE_END), ({ header }) => header);
