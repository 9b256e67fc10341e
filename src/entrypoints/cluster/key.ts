import { randomBytes } from "node:crypto";
import * as Effect from "effect/Effect";
import * as Migrator from "effect/sql/Migrator";
import { SqlClient } from "effect/sql/SqlClient";

const MIGRATIONS = {
  "1_key": Effect.gen(function* () {
    const sql = yield* SqlClient;
    yield* sql`CREATE TABLE turnwise_cluster_key (key BYTEA NOT NULL)`;
    yield* sql`INSERT INTO turnwise_cluster_key (key) VALUES (${randomBytes(32)})`;
  }),
};

/**
 * The secret by which runners know each other, made by the first. It is kept in the database, since whoever can read
 * that has every transcript already.
 */
export const sharedKey = Effect.gen(function* () {
  const sql = yield* SqlClient;
  yield* Migrator.make({})({ loader: Migrator.fromRecord(MIGRATIONS), table: "turnwise_cluster_migrations" });
  const [row] = yield* sql<{ key: Uint8Array }>`SELECT key FROM turnwise_cluster_key`;
  return row?.key ?? (yield* Effect.fail(new Error("turnwise_cluster_key has lost its row")));
});
