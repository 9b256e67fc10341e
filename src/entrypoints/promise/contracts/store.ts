import assert from "node:assert/strict";
import * as ManagedRuntime from "effect/ManagedRuntime";
import type { TranscriptHeader, TranscriptRecord } from "../../../domain/session/transcript.ts";
import { TranscriptStore } from "../../../ports/TranscriptStore.ts";
import { type PromiseLease, type PromiseTranscriptStore, type StoreInput, storeLayer, toPromises } from "../stores.ts";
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
