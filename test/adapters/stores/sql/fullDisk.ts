// Uses an SQLite store on a small disk of its own, filled so that ever more is left, and prints what came of each try.
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAgentSession } from "../../../../src/index.ts";
import { createSqliteTranscriptStore } from "../../../../src/sql.ts";
import { scriptedBackend } from "../../../../src/testing.ts";

const disk = process.argv[2]!;
const [path, filler] = [join(disk, "a.db"), join(disk, "filler")];
const transcriptStore = createSqliteTranscriptStore(path, { leaseMs: 600_000 });
const options = { backend: scriptedBackend(() => "Hi"), profile: "read", workdir: disk, transcriptStore } as const;
await (await createAgentSession(options)).close();

const { DatabaseSync } = await import("node:sqlite");
const database = new DatabaseSync(path);
const tries = [];
for (let pages = 0; pages < 24; pages++) {
  const sessionId = `s${pages}`;
  // Writes would otherwise go into the room that earlier ones left in the write-ahead log.
  database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  const { bavail, bsize } = statfsSync(disk);
  writeFileSync(filler, Buffer.alloc(bavail * bsize - pages * 4096));
  const session = await createAgentSession({ ...options, sessionId }).catch(() => undefined);
  for await (const _ of session?.send("Go") ?? []);
  await session?.close();
  rmSync(filler);
  const row = database.prepare("SELECT lease_token FROM turnwise_sessions WHERE session_id = ?").get(sessionId);
  tries.push({ opened: session !== undefined, stored: row !== undefined, leased: Boolean(row?.lease_token) });
}
process.stdout.write(JSON.stringify(tries));
