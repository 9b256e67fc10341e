import { realpathSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Reactivity from "effect/reactivity/Reactivity";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import type { TranscriptStoreError } from "../../../domain/errors.ts";
import { decodeOptions } from "../../../domain/validation.ts";
import { io, onCode } from "../io.ts";
import { attempt, type Database, loadDriver } from "./Database.ts";
import { makeReserve } from "./reserve.ts";

const SqlitePath = Schema.NonEmptyString.check(
  Schema.makeFilter((path) => path !== ":memory:" || "Expected a file. To keep nothing, use the memory store"),
);

/** Checks the path of a database and makes it absolute, with links followed as SQLite follows them. */
export const decodePath = (path: string) =>
  Effect.map(decodeOptions(SqlitePath, "SQLite path")(path), (given) =>
    Option.getOrElse(Option.liftThrowable(() => realpathSync(given))(), () => resolve(given)),
  );

/** The database, and the files beside it that hold its latest writes. */
export const filesOf = (path: string): ReadonlyArray<string> => [path, `${path}-wal`, `${path}-shm`];

/** Opens the database at an absolute path. A new one is for its owner's eyes only. */
export const open = Effect.fnUntraced(function* (
  path: string,
): Effect.fn.Return<Database, TranscriptStoreError, Scope.Scope> {
  const driver = yield* loadDriver(
    () => import("@effect/sql-sqlite-node/SqliteClient"),
    "The SQLite store needs Node 22.19 or later and an optional package: npm install @effect/sql-sqlite-node@~4.2.1",
  );
  yield* io(() => mkdir(dirname(path), { recursive: true, mode: 0o700 }));
  // "wx" never opens an existing file. Closing one would drop the locks that SQLite holds on it in this process.
  yield* io(() => writeFile(path, "", { flag: "wx", mode: 0o600 })).pipe(onCode("EEXIST", () => Effect.void));
  const sql = yield* driver
    .make({ filename: path })
    .pipe(Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make), attempt(path));

  return {
    sql,
    name: path,
    reserve: yield* makeReserve(path),
    now: sql`CAST(unixepoch('subsec') * 1000 AS INTEGER)`,
    isAmong: (values) => sql`IN (SELECT value FROM json_each(${JSON.stringify(values)}))`,
    bytewise: sql`COLLATE BINARY`,
    // There is one writer at a time, and it sees all that was written.
    isUnchanged: () => sql`TRUE`,
    trigger: (name, event, table, action) => [`CREATE TRIGGER ${name} AFTER ${event} ON ${table} BEGIN ${action}; END`],
    insertIf: Effect.fnUntraced(function* (fence, rows) {
      const [session] = yield* fence;
      if (session === undefined) return false;
      for (const { seq, record } of rows) {
        yield* sql`REPLACE INTO turnwise_records (session_id, seq, record) VALUES (${session.session_id}, ${seq}, ${record})`;
      }
      return true;
    }, sql.withTransaction),
  };
});
