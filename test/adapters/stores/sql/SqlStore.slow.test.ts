import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import * as PgClient from "@effect/sql-pg/PgClient";
import * as Effect from "effect/Effect";
import * as Redacted from "effect/Redacted";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import {
  createAgentSession,
  deleteAgentSession,
  listAgentSessions,
  readAgentSession,
  resumeAgentSession,
  setAgentLogger,
} from "../../../../src/index.ts";
import { createPostgresTranscriptStore, createSqliteTranscriptStore, PostgresStore } from "../../../../src/sql.ts";
import { brokenRule, storeContract } from "../../../../src/testing.ts";
import { bundle } from "../../../support/bundle.ts";
import { collect, endOf, ofType, textOf } from "../../../support/events.ts";
import { needs } from "../../../support/needs.ts";
import { psql, query, usePostgres } from "../../../support/postgres.ts";
import { hasBubblewrap } from "../../../support/processes.ts";
import { closing, scriptedOptions } from "../../../support/sessions.ts";
import { storedSession, turnStart } from "../../../support/stores.ts";
import { tempDir } from "../../../support/temp.ts";
import { closingStore, header, leased, record, sqlite, SYNC } from "./databases.ts";

const PATIENCE = { timeout: 20_000, interval: 20 };
const BUSY = { code: "AGENT_SESSION_BUSY" };
const RELEASED = new URL("../../../compat/releases/0.1.0/stored/", import.meta.url);

/** The statement with which version 0.1.0 stores a record. */
const insertionOf = (stored: { seq: number }) =>
  `INSERT INTO turnwise_records (session_id, seq, record) VALUES ('a', ${stored.seq}, '${JSON.stringify(stored)}')`;

/** The warnings that reach the installed logger until the test ends. */
function warnings() {
  const warn = vi.fn();
  setAgentLogger({ debug() {}, info() {}, warn, error() {} });
  onTestFinished(() => setAgentLogger(null));
  return () => warn.mock.calls.map(([message]) => message);
}

/** Checks that every session is listed as its log says, and returns the list. */
async function listedTruly(transcriptStore) {
  const { sessions, unreadable } = await listAgentSessions({ transcriptStore });
  expect(unreadable).toEqual([]);
  for (const summary of sessions) {
    expect(summary).toStrictEqual((await readAgentSession(summary.sessionId, { transcriptStore })).summary);
  }
  return sessions;
}

/** Starts a host of its own, and waits until its second turn asks for an approval. */
async function host(place: string, leaseMs: number) {
  const program = bundle(new URL("host.ts", import.meta.url));
  const child = spawn(process.execPath, ["--no-warnings", program, place, String(leaseMs)], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "close");
  const kill = () => (child.kill("SIGKILL"), exited);
  onTestFinished(kill);
  const events = [];
  createInterface(child.stdout).on("line", (line) => events.push(JSON.parse(line)));
  await vi.waitUntil(() => events.at(-1)?.answerable, PATIENCE);
  return { child, events, exited, kill };
}

/** What holds in either database. `execute` reaches it behind the store's back, and `releasedPlace` is one that 0.1.0 wrote. */
function behaviours(newPlace, create, execute, releasedPlace) {
  async function database() {
    const place = await newPlace();
    const connect = (options?) => closingStore(create(place, options));
    const store = connect();
    const options = scriptedOptions(() => "A\0B \ud800", { sessionId: "a", transcriptStore: store });
    const resume = () => closing(resumeAgentSession("a", options));
    return { place, store, connect, options, resume, sql: (text: string) => execute(place, text) };
  }

  it("resumes a session with its text exact, NUL and a lone surrogate included", async () => {
    const { options, resume } = await database();
    const first = await createAgentSession(options);
    const events = await collect(first.send("\0 \udc00"));
    await first.close();
    expect(textOf(events)).toBe("A\0B \ud800");
    expect(await collect((await resume()).events())).toEqual(events);
  });

  it("creates its tables once when several stores start together", async () => {
    const { connect, sql } = await database();
    await Promise.all(["a", "b", "c", "d"].map((id) => connect().create(header(id))));
    expect(await sql("SELECT migration_id FROM turnwise_migrations")).toEqual([{ migration_id: 1 }]);
  });

  it("adds summaries to the tables of version 0.1.0, which can still open them", async () => {
    const place = await releasedPlace();
    const stores = [1, 2, 3].map(() => closingStore(create(place)));
    const warned = warnings();
    const [first] = await Promise.all(stores.map(listedTruly));
    expect(first.length).toBeGreaterThan(5);
    expect(await stores[0].summaries.list({})).toMatchObject({ missing: [] });
    expect(await listedTruly(stores[0])).toEqual(first);
    expect(await execute(place, "SELECT migration_id FROM turnwise_migrations")).toEqual([{ migration_id: 1 }]);
    expect(warned()).toEqual([]);
  });

  it.for([
    ["an append", insertionOf(turnStart("a", 5)), { turns: 2 }],
    ["a replaced record", `UPDATE turnwise_records SET record = replace(record, '"One"', '"Two"')`, { title: "Two" }],
    ["a removed record", "DELETE FROM turnwise_records WHERE seq = 4", { lastTurn: undefined }],
    ["a changed header", "UPDATE turnwise_sessions SET header = replace(header, 'scripted', 'x')", { backend: "x" }],
    ["a damaged summary", "UPDATE turnwise_sessions SET summary = '{}'", { title: "One" }],
  ])("lists what the log says after %s from a holder that knows no summaries", async ([, change, expected]) => {
    const { store, options, sql } = await database();
    const session = await createAgentSession(options);
    await collect(session.send("One"));
    await session.close();
    expect(await store.summaries.read("a")).toMatchObject({ title: "One", turns: 1 });
    await sql("UPDATE turnwise_sessions SET lease_token = 'released'");
    await sql(change);
    expect(await listedTruly(store)).toMatchObject([expected]);
    expect(await store.summaries.read("a")).toMatchObject(expected);
  });

  it("deletes a session with its delegate, and not its fork", async () => {
    const { store } = await database();
    await storedSession(store, "a");
    for (const kind of ["delegate", "fork"])
      await storedSession(store, kind, { parent: { sessionId: "a", kind, turnId: "t" } });
    await listedTruly(store);
    await deleteAgentSession("a", { transcriptStore: store });
    expect(await store.list()).toEqual(["fork"]);
  });

  it("tells the installed logger of a lease that it could not give back, which this process can take at once", async () => {
    const { store, connect, sql } = await database();
    const warned = warnings();
    await store.create(header("a"));
    const lease = await store.lease("a");
    await sql("ALTER TABLE turnwise_sessions RENAME COLUMN lease_holder TO away");
    await lease.release();
    await sql("ALTER TABLE turnwise_sessions RENAME COLUMN away TO lease_holder");
    expect(warned()).toEqual([expect.stringContaining("left to expire")]);
    await leased(connect());
    await expect(store.lease("a")).rejects.toMatchObject(BUSY);
  });

  it("refuses tables that a newer release has changed", async () => {
    const { store, connect, sql } = await database();
    await store.list();
    await sql("INSERT INTO turnwise_migrations (migration_id, name) VALUES (99, 'future')");
    await expect(connect().list()).rejects.toMatchObject({ message: expect.stringMatching(/version 99.*Upgrade/) });
  });

  it("stores a record of 20 MiB, and 40,000 records at once", async () => {
    const { store } = await database();
    await store.create(header("a"));
    const records = [record(1, "x".repeat(20 * 2 ** 20)), ...Array.from({ length: 40_000 }, (_, i) => record(i + 2))];
    await store.append(await leased(store), records, SYNC);
    expect(JSON.stringify((await store.read("a")).records) === JSON.stringify(records)).toBe(true);
  });

  it("stores none of an append that fails part of the way", async () => {
    const { store, sql } = await database();
    await store.create(header("a"));
    await sql("ALTER TABLE turnwise_records ADD COLUMN full_up INTEGER CHECK (seq < 3)");
    const appending = store.append(await leased(store), [record(1), record(2), record(3)], SYNC);
    await expect(appending).rejects.toMatchObject({ code: "TRANSCRIPT_STORE_FAILED" });
    expect((await store.read("a")).records).toEqual([]);
  });

  it("takes an append again whose confirmation was lost", async () => {
    const { store } = await database();
    await store.create(header("a"));
    const lease = await leased(store);
    await store.append(lease, [record(1), record(2, "completed")], SYNC);
    const again = [record(1), record(2, "errored"), record(3)];
    await store.append(lease, again, SYNC);
    expect((await store.read("a")).records).toEqual(again);
  });

  it.for([
    ["DELETE FROM turnwise_records WHERE seq = 1", "TRANSCRIPT_CORRUPT"],
    ["UPDATE turnwise_records SET record = '{' WHERE seq = 2", "TRANSCRIPT_CORRUPT"],
    ["UPDATE turnwise_sessions SET header = ''", "TRANSCRIPT_CORRUPT"],
    [`UPDATE turnwise_sessions SET header = '{"version":2}'`, "AGENT_SESSION_SCHEMA_UNSUPPORTED"],
  ])("after %s reports %s, and can still list and delete the session", async ([damage, code]) => {
    const { store, sql } = await database();
    await store.create(header("a"));
    const lease = await store.lease("a");
    await store.append(lease, [record(1), record(2)], SYNC);
    await lease.release();
    await sql(damage);
    await expect(store.read("a")).rejects.toMatchObject({ code });
    expect(await store.list()).toEqual(["a"]);
    await store.delete("a");
    expect(await sql("SELECT seq FROM turnwise_records")).toEqual([]);
  });

  it("renews the leases of idle sessions", async () => {
    const { connect, sql } = await database();
    const store = connect({ leaseMs: 300 });
    for (const id of ["a", "b"]) await store.create(header(id)).then(() => leased(store, id));
    const expiries = async () =>
      (await sql("SELECT lease_expires_ms AS at FROM turnwise_sessions")).map(({ at }) => Number(at));
    const first = Math.max(...(await expiries()));
    await vi.waitFor(async () => expect(Math.min(...(await expiries()))).toBeGreaterThan(first + 600), PATIENCE);
  });

  it("lets a holder go on whose lease expired but was not taken", async () => {
    const { store, connect, sql } = await database();
    await store.create(header("a"));
    const lease = await leased(store);
    await sql("UPDATE turnwise_sessions SET lease_expires_ms = 0");
    await store.append(lease, [record(1)], SYNC);
    await expect(connect().lease("a")).rejects.toMatchObject(BUSY);
  });

  it("leaves a lease with its new holder when the one that lost it lets go", async () => {
    const { connect, sql } = await database();
    const [old, next] = [connect({ leaseMs: 600_000 }), connect()];
    await old.create(header("a"));
    const lost = await old.lease("a");
    await sql("UPDATE turnwise_sessions SET lease_expires_ms = 0");
    const lease = await leased(next);
    await lost.release();
    await next.append(lease, [record(1)], SYNC);
  });

  it("frees the session of a host that was killed on this machine at once", async () => {
    const { place, store, resume } = await database();
    const { child, events, kill } = await host(place, 600_000);
    await expect(resume()).rejects.toMatchObject({ ...BUSY, message: expect.stringContaining(`process ${child.pid}`) });
    await kill();
    expect(await listedTruly(store)).toMatchObject([{ turns: 2, unfinishedTurnId: events.at(-1).turnId }]);
    const log = await collect((await resume()).events());
    expect(log.slice(0, events.length)).toEqual(events);
    expect(ofType(log, "turn_end").map((end) => end.status)).toEqual(["completed", "interrupted"]);
    expect(brokenRule(log)).toBeUndefined();
  });

  it("does not judge by its pid a holder in another container of the same name", async () => {
    const { place, resume, sql } = await database();
    await (await host(place, 600_000)).kill();
    await sql(`UPDATE turnwise_sessions SET lease_holder = replace(lease_holder, '"pidSpace":"', '"pidSpace":"other')`);
    await expect(resume()).rejects.toMatchObject(BUSY);
  });

  it("takes the session from a paused host, which cannot append when it wakes", async () => {
    const { place, store, resume } = await database();
    const { child, events, exited } = await host(place, 3000);
    child.kill("SIGSTOP");
    await collect((await vi.waitFor(resume, PATIENCE)).send("Three"));
    const before = await store.read("a");

    child.kill("SIGCONT");
    child.stdin.end("allow\n");
    await exited;
    expect(endOf(events)).toMatchObject({ status: "errored", error: { code: "TRANSCRIPT_LEASE_LOST" } });
    expect(await store.read("a")).toEqual(before);
  });

  it("lets a process exit that has closed its sessions but not the store", async () => {
    const { child, events, exited } = await host((await database()).place, 600_000);
    child.stdin.end("allow\n");
    expect(await exited).toEqual([0, null]);
    expect(endOf(events).status).toBe("completed");
  });
}

describe("SQLite", () => {
  beforeEach((context) => needs(context, sqlite !== undefined, "node:sqlite"));

  behaviours(
    () => join(tempDir(), "a.db"),
    createSqliteTranscriptStore,
    (path, text) => {
      using database = new sqlite!.DatabaseSync(path, { timeout: 5000 });
      return database.prepare(text).all();
    },
    () => {
      const path = join(tempDir(), "a.db");
      cpSync(new URL("sqlite.db", RELEASED), path);
      return path;
    },
  );

  it("on a full disk, leaves no session that failed to open and no lease", (context) => {
    needs(context, hasBubblewrap(), "bubblewrap");
    const [program, disk] = [bundle(new URL("fullDisk.ts", import.meta.url)), tempDir()];
    const mounts = ["--dev-bind", "/", "/", "--size", String(2 ** 21), "--tmpfs", disk];
    const tries = JSON.parse(
      execFileSync("bwrap", [...mounts, process.execPath, "--no-warnings", program, disk], { encoding: "utf8" }),
    );
    expect(new Set(tries.map(({ opened }) => opened))).toEqual(new Set([false, true]));
    expect(tries).toEqual(tries.map(({ opened }) => ({ opened, stored: opened, leased: false })));
  });
});

describe("PostgreSQL", () => {
  const postgres = usePostgres();
  const storeAt = (url: string) => closingStore(createPostgresTranscriptStore(url));

  describe.for([
    ["createPostgresTranscriptStore", async () => storeAt(await postgres.database())],
    ["PostgresStore.layer", async () => PostgresStore.layer(await postgres.database())],
  ])("%s", ([, make]) => {
    for (const { name, run } of storeContract(make)) it(name, run);
  });

  async function released() {
    const url = await postgres.database();
    execFileSync(psql!, ["-Xq", "-v", "ON_ERROR_STOP=1", url], {
      input: readFileSync(new URL("postgres.sql", RELEASED)),
    });
    return url;
  }

  behaviours(() => postgres.database(), createPostgresTranscriptStore, query, released);

  it("works without summaries, and says so, for a role that may not add them", async () => {
    const url = await released();
    await query(url, "CREATE ROLE old LOGIN PASSWORD 'old'");
    await query(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO old");
    const warned = warnings();
    const transcriptStore = storeAt(Object.assign(new URL(url), { username: "old", password: "old" }).href);
    const session = await closing(createAgentSession(scriptedOptions(() => "Hello", { transcriptStore })));
    await collect(session.send("One"));
    expect(await listedTruly(transcriptStore)).toContainEqual(
      expect.objectContaining({ sessionId: session.id, turns: 1 }),
    );
    expect(warned()).toEqual([expect.stringContaining("must be owner")]);

    await listedTruly(storeAt(url));
    await collect(session.send("Two"));
    expect(await listedTruly(storeAt(url))).toContainEqual(
      expect.objectContaining({ sessionId: session.id, turns: 2 }),
    );
  });

  it("does not save a summary that waited behind an append by version 0.1.0", async () => {
    const url = await postgres.database();
    const store = storeAt(url);
    await storedSession(store, "a");
    let listing: Promise<unknown> | undefined;
    const append = Effect.gen(function* () {
      const sql = yield* PgClient.PgClient;
      yield* sql`UPDATE turnwise_sessions SET lease_expires_ms = 1`;
      yield* sql.unsafe(insertionOf(turnStart("a", 2)));
      listing = listAgentSessions({ transcriptStore: store });
      const waiting = () => query(url, "SELECT pid FROM pg_locks WHERE NOT granted");
      yield* Effect.promise(() => vi.waitUntil(async () => (await waiting()).length > 0, PATIENCE));
    });
    await PgClient.PgClient.use((sql) => sql.withTransaction(append)).pipe(
      Effect.provide(PgClient.layer({ url: Redacted.make(url) })),
      Effect.runPromise,
    );
    await listing;
    expect(await listedTruly(store)).toMatchObject([{ turns: 2 }]);
  });

  it("reports a wrong password without repeating it", async () => {
    const url = Object.assign(new URL(await postgres.database()), { password: "hunter2" });
    const error = await storeAt(url.href)
      .list()
      .catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: "TRANSCRIPT_STORE_FAILED",
      message: expect.stringContaining("authentication"),
    });
    expect(error.message).not.toContain("hunter2");
  });

  it("refuses a malformed URL at once, without repeating it", () => {
    for (const url of ["mysql://me:hunter2@127.0.0.1/a", "postgres://me:hunter2/@127.0.0.1/a"]) {
      expect(() => createPostgresTranscriptStore(url)).toThrow(
        expect.objectContaining({
          code: "AGENT_SESSION_INVALID_OPTIONS",
          message: expect.not.stringContaining("hunter2"),
        }),
      );
    }
  });

  it("needs no right to create tables once they are there", async () => {
    const url = await postgres.database();
    await storeAt(url).list();
    await query(url, "CREATE ROLE app LOGIN PASSWORD 'app'");
    await query(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON turnwise_sessions, turnwise_records TO app");
    await query(url, "GRANT SELECT ON turnwise_migrations TO app");
    const transcriptStore = storeAt(Object.assign(new URL(url), { username: "app", password: "app" }).href);
    const session = await closing(createAgentSession(scriptedOptions(["Hello"], { transcriptStore })));
    expect(endOf(await collect(session.send("One"))).status).toBe("completed");
  });

  it("fails a turn while the server is down, and loses nothing once it is back", async () => {
    const url = await postgres.database();
    const [transcriptStore, unused] = [storeAt(url), storeAt(url)];
    const session = await closing(createAgentSession(scriptedOptions(() => "Hello", { transcriptStore })));
    await collect(session.send("One"));

    await postgres.stop();
    const failed = await collect(session.send("Two"));
    const refusal = await unused.list().catch((error) => error);
    await postgres.start();

    expect(endOf(failed).error).toMatchObject({ code: "TRANSCRIPT_STORE_FAILED" });
    expect(refusal).toMatchObject({ code: "TRANSCRIPT_STORE_FAILED", detail: "ECONNREFUSED" });
    await collect(session.send("Three"));
    const ends = (await unused.read(session.id)).records.filter(({ data }) => data.type === "turn_end");
    expect(ends.map(({ data }) => data.status)).toEqual(["completed", "errored", "completed"]);
  });
});
