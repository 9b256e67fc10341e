// Writes stored/, by running app/history.ts on each kind of store.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { execute, newDatabase } from "./app/database.ts";

const stored = join(import.meta.dirname, "stored");
mkdirSync(stored);
const [sqlite, postgres] = [join(stored, "sqlite.db"), await newDatabase()];
for (const location of [join(stored, "files"), sqlite, postgres]) {
  const { signal } = spawnSync(process.execPath, [join(import.meta.dirname, "app/history.ts"), location], {
    stdio: "inherit",
  });
  assert.equal(signal, "SIGKILL");
}

// The killed host's leases stay. They have expired by any clock, and name no real machine.
const EXPIRE = `UPDATE turnwise_sessions
  SET lease_expires_ms = 1, lease_holder = '{"pid":"1","born":"","host":"writer","pidSpace":"gone"}'
  WHERE lease_token IS NOT NULL`;
const database = new DatabaseSync(sqlite);
database.exec(`${EXPIRE}; VACUUM`);
database.close();
await execute(postgres, [EXPIRE]);

const dump = execFileSync("pg_dump", ["--inserts", "--no-owner", "--no-privileges", postgres], { encoding: "utf8" });
writeFileSync(
  join(stored, "postgres.sql"),
  dump.replaceAll(/^(--|\\|SET |SELECT pg_catalog.set_config).*\n|^\n/gm, ""),
);
