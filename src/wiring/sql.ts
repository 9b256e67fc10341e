import { existsSync } from "node:fs";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import type { Store } from "../adapters/stores/onDemand.ts";
import type { Database } from "../adapters/stores/sql/Database.ts";
import { decodeStoreOptions, type SqlStoreOptions } from "../adapters/stores/sql/options.ts";
import * as Postgres from "../adapters/stores/sql/postgres.ts";
import * as Sqlite from "../adapters/stores/sql/sqlite.ts";
import * as SqlStore from "../adapters/stores/sql/SqlStore.ts";
import type { InvalidOptionsError, TranscriptStoreError } from "../domain/errors.ts";
import { guardSummaries, type StoreError, TranscriptStore } from "../ports/TranscriptStore.ts";

/** A store whose arguments have been checked. */
export interface Recipe {
  readonly open: Effect.Effect<Store, TranscriptStoreError, Scope.Scope>;
  readonly paths?: ReadonlyArray<string>;
}

const storeIn = (database: Effect.Effect<Database, TranscriptStoreError, Scope.Scope>, options: SqlStoreOptions = {}) =>
  Effect.map(decodeStoreOptions(options), (checked) => Effect.flatMap(database, (db) => SqlStore.make(db, checked)));

/** The store in an SQLite file. */
export const sqlite = Effect.fnUntraced(function* (given: string, options?: SqlStoreOptions) {
  const path = yield* Sqlite.decodePath(given);
  return { open: yield* storeIn(Sqlite.open(path), options), paths: Sqlite.filesOf(path) };
});

/** The store at a PostgreSQL URL. */
export const postgres = Effect.fnUntraced(function* (url: string, options?: SqlStoreOptions) {
  const location = yield* Postgres.decodeUrl(url);
  // A client's key is as good as a password, and an ACP agent has the network.
  return { open: yield* storeIn(Postgres.open(location), options), paths: [location.ssl.sslkey].filter(existsSync) };
});

const toLayer = (recipe: Effect.Effect<Recipe, InvalidOptionsError>): Layer.Layer<TranscriptStore, StoreError> =>
  Layer.effect(
    TranscriptStore,
    Effect.flatMap(recipe, ({ open, paths }) => Effect.map(open, (store) => guardSummaries({ ...store, paths }))),
  );

/** Keeps sessions in an SQLite file. Building the layer opens it, and creates or upgrades its tables. */
export const SqliteStore: {
  readonly layer: (path: string, options?: SqlStoreOptions) => Layer.Layer<TranscriptStore, StoreError>;
} = { layer: (path, options) => toLayer(sqlite(path, options)) };

/** Keeps sessions in PostgreSQL. Building the layer connects, and creates or upgrades the tables. */
export const PostgresStore: {
  readonly layer: (url: string, options?: SqlStoreOptions) => Layer.Layer<TranscriptStore, StoreError>;
} = { layer: (url, options) => toLayer(postgres(url, options)) };
