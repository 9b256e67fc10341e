import assert from "node:assert/strict";
import * as ManagedRuntime from "effect/ManagedRuntime";
import type { SummaryQuery } from "../../../domain/session/listing.ts";
import { initialState } from "../../../domain/session/state.ts";
import { type SessionSummary, summaryOf } from "../../../domain/session/summary.ts";
import type { TranscriptHeader, TranscriptRecord } from "../../../domain/session/transcript.ts";
import { TranscriptStore } from "../../../ports/TranscriptStore.ts";
import {
  type PromiseLease,
  type PromiseSummaries,
  type PromiseTranscriptStore,
  type StoreInput,
  storeLayer,
  toPromises,
} from "../stores.ts";
import { casesOf, type ContractCase } from "./case.ts";

const headerOf = (sessionId: string): TranscriptHeader => ({
  format: "turnwise",
  version: 1,
  sessionId,
  createdAt: "2026-01-02T03:04:05.678Z",
  backend: "native",
});

const record = (seq: number, data: unknown = { n: seq }): TranscriptRecord => ({ seq, kind: "state", data });
const SYNC = { sync: true };

/** Data that a store is likely to mangle. */
const AWKWARD = {
  text: "line\nbreak\r\n\u2028 'quote\" \\ é 😀 \0 \ud800 '); DROP TABLE records; --",
  numbers: [0, -1.5, 1e-7, Number.MAX_SAFE_INTEGER],
  nested: { z: null, a: [[], {}] },
  large: "x".repeat(1_000_000),
};

interface Subject {
  /** Has one session, `a`. */
  readonly store: PromiseTranscriptStore;
  /** Leases a session until the case ends. */
  readonly lease: (sessionId: string) => Promise<PromiseLease>;
}

const summaryAt = (second: number, header: TranscriptHeader, title?: string): SessionSummary => ({
  ...summaryOf(initialState(header)),
  updatedAt: `2026-01-02T03:05:0${second}.000Z`,
  title,
});

/** A store may keep a summary as JSON, which has no `undefined`. */
const assertSame = (actual: unknown, expected: unknown): void =>
  assert.deepEqual(JSON.parse(JSON.stringify([actual])), JSON.parse(JSON.stringify([expected])));

interface SummarySubject extends Subject {
  readonly summaries: PromiseSummaries;
  /** Creates a session with one record, and a summary that was last updated in `second`. */
  readonly add: (
    sessionId: string,
    second: number,
    more?: { title?: string } & Pick<TranscriptHeader, "tenancy" | "parent">,
  ) => Promise<void>;
  /** The sorted ids that a query finds, without `a`, which a store may have summarized when it was created. */
  readonly find: (query: SummaryQuery) => Promise<Array<string>>;
}

/** A case for a store with summaries. One without has nothing to get wrong. */
const withSummaries =
  (check: (subject: SummarySubject) => Promise<void>) =>
  async ({ store, lease }: Subject): Promise<void> => {
    const { summaries } = store;
    if (summaries === undefined) return;
    const add: SummarySubject["add"] = async (sessionId, second, { title, ...relations } = {}) => {
      const header = { ...headerOf(sessionId), ...relations };
      await store.create(header);
      await store.append(await lease(sessionId), [record(1)], { ...SYNC, summary: summaryAt(second, header, title) });
    };
    const find: SummarySubject["find"] = async (query) =>
      (await summaries.list(query)).found.flatMap(({ sessionId }) => (sessionId === "a" ? [] : sessionId)).sort();
    await check({ store, lease, summaries, add, find });
  };

const behaviours: Record<string, (subject: Subject) => Promise<void>> = {
  "reads back a new session as its header and no records": async ({ store }) => {
    assert.deepEqual(await store.read("a"), { header: headerOf("a"), records: [] });
  },

  "keeps all of a header, the session's owner included": async ({ store }) => {
    const header: TranscriptHeader = { ...headerOf("b"), tenancy: { owner: AWKWARD.text, profile: "read" } };
    await store.create(header);
    assert.deepEqual((await store.read("b")).header, header);
  },

  "refuses to create a session twice, and keeps the first": async ({ store }) => {
    await assert.rejects(store.create({ ...headerOf("a"), backend: "other" }), { code: "AGENT_SESSION_EXISTS" });
    assert.equal((await store.read("a")).header.backend, "native");
  },

  "reads back appended records exactly, in order, unknown kinds included": async ({ store, lease }) => {
    const held = await lease("a");
    const records = [record(1, AWKWARD), { seq: 2, kind: "from-the-future", data: null }, record(3, "text")];
    await store.append(held, records.slice(0, 2), { sync: false });
    await store.append(held, [], SYNC);
    await store.append(held, records.slice(2), SYNC);
    assert.equal(JSON.stringify((await store.read("a")).records), JSON.stringify(records));
  },

  "reads from a given record": async ({ store, lease }) => {
    await store.append(await lease("a"), [record(1), record(2), record(3)], SYNC);
    assert.deepEqual((await store.read("a", { from: 2 })).records, [record(2), record(3)]);
    assert.deepEqual((await store.read("a", { from: 4 })).records, []);
    assert.deepEqual(await store.read("a", { from: 2 ** 31 - 1 }), { header: headerOf("a"), records: [] });
  },

  "keeps sessions apart, and lists them": async ({ store, lease }) => {
    await store.create(headerOf("a.b"));
    await store.append(await lease("a.b"), [record(1)], SYNC);
    assert.deepEqual((await store.read("a")).records, []);
    assert.deepEqual((await store.list()).toSorted(), ["a", "a.b"]);
  },

  "reports a session that it does not have": async ({ store }) => {
    const notFound = { code: "AGENT_SESSION_NOT_FOUND" };
    await assert.rejects(store.read("b"), notFound);
    await assert.rejects(store.lease("b"), notFound);
    await assert.rejects(store.delete("b"), notFound);
  },

  "lets one holder lease a session at a time": async ({ store, lease }) => {
    const first = await lease("a");
    await assert.rejects(store.lease("a"), { code: "AGENT_SESSION_BUSY" });
    await store.append(first, [record(1)], SYNC);
    await first.release();
    await store.append(await lease("a"), [record(2)], SYNC);
    assert.deepEqual((await store.read("a")).records, [record(1), record(2)]);
  },

  "gives a contested lease to exactly one": async ({ lease }) => {
    const results = await Promise.allSettled(Array.from({ length: 8 }, () => lease("a")));
    assert.equal(results.filter(({ status }) => status === "fulfilled").length, 1);
  },

  "refuses an append from a holder that no longer has the lease": async ({ store, lease }) => {
    const stale = await lease("a");
    await stale.release();
    await lease("a");
    await assert.rejects(store.append(stale, [record(1)], SYNC), { code: "TRANSCRIPT_LEASE_LOST" });
    assert.deepEqual((await store.read("a")).records, []);
  },

  "keeps the lease with its holder when an earlier one releases again": async ({ store, lease }) => {
    const stale = await lease("a");
    await stale.release();
    const held = await lease("a");
    await stale.release();
    await assert.rejects(store.lease("a"), { code: "AGENT_SESSION_BUSY" });
    await store.append(held, [record(1)], SYNC);
  },

  "deletes a session only when it is not leased, and frees its id": async ({ store, lease }) => {
    const held = await lease("a");
    await store.append(held, [record(1)], SYNC);
    await assert.rejects(store.delete("a"), { code: "AGENT_SESSION_BUSY" });
    await held.release();
    await store.delete("a");
    assert.deepEqual(await store.list(), []);
    await store.create(headerOf("a"));
    assert.deepEqual((await store.read("a")).records, []);
  },

  "if it has summaries, gives back the latest exactly, and keeps it out of the records": withSummaries(
    async ({ store, lease, summaries }) => {
      const held = await lease("a");
      const summary = { ...summaryAt(2, headerOf("a"), AWKWARD.text), costUsd: 0.1 + 0.2 };
      await store.append(held, [record(1)], { ...SYNC, summary: summaryAt(1, headerOf("a")) });
      await store.append(held, [record(2), record(3)], { sync: false, summary });
      await store.append(held, [], SYNC);
      assertSame(await summaries.read("a"), summary);
      assertSame(await summaries.list({}), { found: [summary], missing: [] });
      assert.deepEqual((await store.read("a")).records, [record(1), record(2), record(3)]);
      assert.equal(await summaries.read("b"), undefined);
    },
  ),

  "if it has summaries, misses one after records that came without": withSummaries(
    async ({ store, lease, summaries }) => {
      const held = await lease("a");
      const summary = summaryAt(1, headerOf("a"));
      await store.append(held, [record(1)], { ...SYNC, summary });
      await store.append(held, [record(2, { n: 2, summary })], SYNC);
      assert.equal(await summaries.read("a"), undefined);
      assert.deepEqual(await summaries.list({ search: "other", limit: 1 }), { found: [], missing: ["a"] });
    },
  ),

  "if it has summaries, saves one only for the log as it is": withSummaries(async ({ store, lease, summaries }) => {
    const held = await lease("a");
    const summary = summaryAt(1, headerOf("a"));
    await store.append(held, [record(1), record(2)], SYNC);
    await summaries.save(summary, record(1));
    await summaries.save(summary, record(2, "replaced since"));
    assert.equal(await summaries.read("a"), undefined);
    await summaries.save(summary, record(2));
    assertSame(await summaries.list({}), { found: [summary], missing: [] });
    await store.append(held, [record(3)], SYNC);
    assert.equal(await summaries.read("a"), undefined);
  }),

  "if it has summaries, keeps none from a refused append or a deleted session": withSummaries(
    async ({ store, lease, summaries }) => {
      const stale = await lease("a");
      const summary = summaryAt(1, headerOf("a"), "Kept");
      await store.append(stale, [record(1)], { ...SYNC, summary });
      await stale.release();
      await assert.rejects(store.append(stale, [record(2)], { ...SYNC, summary: { ...summary, title: "Refused" } }));
      assertSame(await summaries.read("a"), summary);
      await store.delete("a");
      assert.deepEqual(await summaries.list({}), { found: [], missing: [] });
      await store.create(headerOf("a"));
      assert.equal((await summaries.read("a"))?.title, undefined);
    },
  ),

  "if it has summaries, pages by the last update and then by the bytes of the id": withSummaries(
    async ({ add, find }) => {
      for (const [sessionId, second] of Object.entries({ old: 1, b: 2, C: 2, "b-2": 2, new: 3 }))
        await add(sessionId, second);
      assert.deepEqual(await find({ limit: 2 }), ["C", "new"]);
      assert.deepEqual(await find({ limit: 2, after: summaryAt(2, headerOf("C")) }), ["b", "b-2"]);
      assert.deepEqual(await find({ after: summaryAt(2, headerOf("b-2")) }), ["old"]);
    },
  ),

  "if it has summaries, searches titles for literal text in either case": withSummaries(async ({ add, find }) => {
    await add("b", 1, { title: "Café 100% a_b" });
    await add("c", 2, { title: "1000 axb" });
    await add("d", 3, { title: AWKWARD.text });
    await add("e", 4);
    for (const search of ["CAFÉ", "0%", "a_b"]) assert.deepEqual(await find({ search, limit: 1 }), ["b"]);
    for (const search of ["\\", "\0", "😀", "'); drop"]) assert.deepEqual(await find({ search }), ["d"]);
    assert.deepEqual(await find({ search: "u0000" }), []);
    assert.deepEqual(await find({ search: "" }), ["b", "c", "d", "e"]);
  }),

  "if it has summaries, finds sessions by owner and by parent": withSummaries(async ({ add, find }) => {
    await add("b", 1, { tenancy: { owner: AWKWARD.text, profile: "read" } });
    await add("c", 2, {
      tenancy: { owner: "ada", profile: "read" },
      parent: { sessionId: "a", kind: "fork", turnId: "t" },
    });
    await add("d", 3, { parent: { sessionId: "b", kind: "delegate", turnId: "t" } });
    assert.deepEqual(await find({ owner: AWKWARD.text, limit: 1 }), ["b"]);
    assert.deepEqual(await find({ owner: "Ada" }), []);
    assert.deepEqual(await find({ parents: ["a"] }), ["c"]);
    assert.deepEqual(await find({ parents: ["a", "b"] }), ["c", "d"]);
  }),
};

/** What every transcript store must do. `make` is called once a case, and returns an empty store in either style. */
export const storeContract = (make: () => StoreInput | Promise<StoreInput>): ReadonlyArray<ContractCase> =>
  casesOf(async (defer): Promise<Subject> => {
    const runtime = ManagedRuntime.make(storeLayer(await make()));
    defer(() => runtime.dispose());
    const store = toPromises(await runtime.runPromise(TranscriptStore));
    await store.create(headerOf("a"));
    const lease = async (sessionId: string): Promise<PromiseLease> => {
      const held = await store.lease(sessionId);
      defer(() => held.release());
      return held;
    };
    return { store, lease };
  }, behaviours);
