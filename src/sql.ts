export type { SqlStoreOptions } from "./adapters/stores/sql/options.ts";
export {
  createPostgresTranscriptStore,
  createSqliteTranscriptStore,
  type SqlTranscriptStore,
} from "./entrypoints/promise/sqlStores.ts";
export { PostgresStore, SqliteStore } from "./wiring/sql.ts";
