// Stores with sessions in them, for the rows that list and describe.
import assert from "node:assert/strict";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as ManagedRuntime from "effect/ManagedRuntime";
import * as Redacted from "effect/Redacted";
import { createAgentSession, createMemoryTranscriptStore, readAgentSession } from "turnwise";
import { FileStore, MemoryStore, Transcripts, TranscriptStore } from "turnwise/effect";
import { PostgresStore, SqliteStore } from "turnwise/sql";
import { scriptedBackend } from "turnwise/testing";

const PAGE = 50;

/** A scratch database. `serverCpu` is what its connections have used, in µs, which needs a superuser and Linux. */
async function scratchDatabase(server) {
  const { PgClient, layer } = await import("@effect/sql-pg/PgClient");
  const admin = ManagedRuntime.make(layer({ url: Redacted.make(server) }));
  const query = (text) => admin.runPromise(PgClient.use((sql) => sql.unsafe(text)));
  const name = `turnwise_bench_${crypto.randomUUID().slice(0, 8)}`;
  await query(`CREATE DATABASE ${name}`);
  const used = new Map();
  return {
    layer: PostgresStore.layer(Object.assign(new URL(server), { pathname: name }).href),
    async serverCpu() {
      const connections = await query(`
        SELECT pid, pg_read_file('/proc/' || pid || '/schedstat', 0, 100, true) AS stat
        FROM pg_stat_activity WHERE datname = '${name}' AND backend_type = 'client backend'`);
      for (const { pid, stat } of connections) if (stat) used.set(pid, parseInt(stat) / 1000);
      return [...used.values()].reduce((sum, cpu) => sum + cpu, 0);
    },
    drop: () => query(`DROP DATABASE ${name} WITH (FORCE)`).then(() => admin.dispose()),
  };
}

const PLACES = {
  memory: () => ({ layer: MemoryStore.layer }),
  file: ({ cwd }) => ({ layer: FileStore.layer(join(cwd, "store")) }),
  sqlite: ({ cwd }) => ({ layer: SqliteStore.layer(join(cwd, "store.db")) }),
  postgres: ({ postgresUrl }) => scratchDatabase(postgresUrl),
};

/** A new store, and what `use` makes of it. */
async function inStore(options, use) {
  const { layer, serverCpu = () => 0, drop } = await PLACES[options.store](options);
  const runtime = ManagedRuntime.make(Layer.provideMerge(Transcripts.layer, layer));
  const [store, transcripts] = await runtime.runPromise(Effect.all([TranscriptStore, Transcripts]));
  const ask = await use(store, transcripts);
  return { ask, serverCpu, close: () => runtime.dispose().then(drop) };
}

async function converse(transcriptStore, workdir, turns) {
  const backend = scriptedBackend(() => [{ text: "Done." }, { usage: { costUsd: 1 } }]);
  const session = await createAgentSession({ backend, transcriptStore, workdir, profile: "read", sessionId: "a" });
  for (let turn = 0; turn < turns; turn++) for await (const _ of session.send(`Task ${turn}`));
  await session.close();
}

/** One session of `turns` turns. `ask` gets its summary. */
export const summary = (options, turns) =>
  inStore(options, async (store, transcripts) => {
    await converse(Layer.succeed(TranscriptStore, store), options.cwd, turns);
    return async () => assert.equal((await Effect.runPromise(transcripts.describe("a"))).costUsd, turns);
  });

/** `count` copies of a session of one turn, a second apart. `ask` gets their first page. */
export const firstPage = (options, count) =>
  inStore(options, async (store, transcripts) => {
    const transcriptStore = createMemoryTranscriptStore();
    await converse(transcriptStore, options.cwd, 1);
    const original = { ...(await transcriptStore.read("a")), ...(await readAgentSession("a", { transcriptStore })) };
    const copy = Effect.fnUntraced(function* (index) {
      const text = JSON.stringify(original)
        .replaceAll('"sessionId":"a"', `"sessionId":"s${index}"`)
        .replace(/\d{4}-[\d-]+T[\d:.]+Z/g, new Date(index * 1000).toISOString());
      const { header, records, summary } = JSON.parse(text);
      yield* store.create(header);
      yield* store.append(yield* store.lease(header.sessionId), records, { sync: false, summary });
    }, Effect.scoped);
    await Effect.runPromise(Effect.forEach(Array(count).keys(), copy, { concurrency: 8, discard: true }));

    return async () => {
      const { sessions } = await Effect.runPromise(transcripts.page({ limit: PAGE }));
      assert.deepEqual([sessions.length, sessions[0].sessionId], [Math.min(PAGE, count), `s${count - 1}`]);
    };
  });
