import { existsSync, statSync } from "node:fs";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
import { InvalidOptionsError } from "../../domain/errors.ts";
import type { StoreError, TranscriptStore } from "../../ports/TranscriptStore.ts";
import { FileStore } from "../../wiring/stores.ts";
import { defaultStore } from "./places.ts";

/** Whether `--store` names a PostgreSQL database. */
export const isPostgres = (location: string): boolean => /^postgres(ql)?:\/\//i.test(location);

/** Whether it is a URL of any kind. */
export const isUrl = (location: string): boolean => /^[a-z][\w+.-]+:\/\//i.test(location);

/** What is there decides, and where nothing is yet, the name. */
const isSqlite = (path: string): boolean =>
  Option.match(Option.liftThrowable(() => statSync(path))(), {
    onSome: (stats) => stats.isFile(),
    onNone: () => /\.(db|sqlite3?)$/i.test(path),
  });

const sql = Effect.promise(() => import("../../wiring/sql.ts"));

/** The store that `--store` names. */
export const storeLayer = (location: string = defaultStore()): Layer.Layer<TranscriptStore, StoreError> => {
  if (isPostgres(location)) return Layer.unwrap(Effect.map(sql, ({ PostgresStore }) => PostgresStore.layer(location)));
  if (isUrl(location)) {
    // The URL may hold a password, so it is not repeated.
    const message = "--store takes a directory, the path of an SQLite file or a postgres:// URL, and no other URL.";
    return Layer.unwrap(new InvalidOptionsError({ message }));
  }
  if (isSqlite(location)) return Layer.unwrap(Effect.map(sql, ({ SqliteStore }) => SqliteStore.layer(location)));
  return FileStore.layer(location);
};

/** As `storeLayer`, for a command that would otherwise create a mistyped path and find it empty. */
export const existingStoreLayer = (location: string): Layer.Layer<TranscriptStore, StoreError> =>
  isUrl(location) || existsSync(location)
    ? storeLayer(location)
    : Layer.unwrap(new InvalidOptionsError({ message: `There is no store at ${location}.` }));
