import {
  createFileTranscriptStore,
  createMemoryTranscriptStore,
  type PromiseTranscriptStore,
} from "../../src/index.ts";
import { tempDir } from "./temp.ts";

export const fileOrMemory = [
  ["memory", createMemoryTranscriptStore],
  ["files", () => createFileTranscriptStore(tempDir())],
] as const;

export const withoutSummaries = (store: PromiseTranscriptStore) => ({ ...store, summaries: undefined });

export const headerOf = (sessionId: string, more = {}) =>
  ({
    format: "turnwise",
    version: 1,
    sessionId,
    createdAt: "2026-01-02T03:04:05.678Z",
    backend: "native",
    ...more,
  }) as const;

/** The record of a turn's start. */
export const turnStart = (sessionId: string, seq: number, prompt: unknown = "Hi", second = 0) => ({
  seq,
  kind: "event",
  data: {
    type: "turn_start",
    prompt,
    sessionId,
    turnId: `t${seq}`,
    at: `2026-01-03T00:00:0${second}.000Z`,
    metadata: {},
  },
});

/** Stores a session whose first turn has started, and no summary of it. */
export async function storedSession(
  store: PromiseTranscriptStore,
  sessionId: string,
  options: Record<string, unknown> = {},
) {
  const { prompt, second, ...header } = options;
  await store.create(headerOf(sessionId, header));
  const lease = await store.lease(sessionId);
  await store.append(lease, [turnStart(sessionId, 1, prompt, second as number | undefined)], { sync: false });
  await lease.release();
}
