import { unescape } from "node:querystring";
import * as Effect from "effect/Effect";
import * as Reactivity from "effect/reactivity/Reactivity";
import * as Redacted from "effect/Redacted";
import type * as Scope from "effect/Scope";
import { InvalidOptionsError, type TranscriptStoreError } from "../../../domain/errors.ts";
import { attempt, type Database, loadDriver } from "./Database.ts";
import { NO_RESERVE } from "./reserve.ts";
import { decodeSslSettings, type SslSettings } from "./sslSettings.ts";
import { KEEP_ALIVE_MS, sslSocket } from "./sslSocket.ts";

/** The most that PostgreSQL sends at once. With the driver's own 16 MiB, a larger record could be stored but not read. */
const MAX_MESSAGE_BYTES = 2 ** 30;

/** A database, and how to secure connections to it. */
export interface Location {
  readonly url: URL;
  readonly ssl: SslSettings;
}

/** Checks the URL of a database. The message does not repeat it, since it may hold a password. */
export const decodeUrl = Effect.fnUntraced(function* (given: string): Effect.fn.Return<Location, InvalidOptionsError> {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (url !== undefined && /^postgres(ql)?:$/.test(url.protocol)) return { url, ssl: yield* decodeSslSettings(url) };
  return yield* new InvalidOptionsError({
    message:
      "Invalid PostgreSQL URL. Expected postgres://user:password@host:5432/database, with special characters percent-encoded",
  });
});

/** Where the driver would connect, as a stream that is already secured. libpq uses no TLS on a Unix socket. */
const streamTo = ({ url, ssl }: Location) => {
  const parameter = (name: string) => url.searchParams.getAll(name).at(-1);
  const host = parameter("host") ?? (unescape(url.hostname).replace(/^\[(.*)\]$/, "$1") || "localhost");
  const port = Number(parameter("port") ?? (url.port || 5432));
  return ssl.sslmode === "disable" || host.startsWith("/") ? undefined : () => sslSocket({ host, port, ssl });
};

/** Opens a pool of connections. */
export const open = Effect.fnUntraced(function* (
  location: Location,
): Effect.fn.Return<Database, TranscriptStoreError, Scope.Scope> {
  const driver = yield* loadDriver(
    () => import("@effect/sql-pg/PgClient"),
    "The PostgreSQL store needs an optional package: npm install @effect/sql-pg@~4.2.1",
  );
  const { url } = location;
  const name = `postgres://${url.host}${url.pathname}`;
  const sql = yield* driver
    .make({
      url: Redacted.make(url.href),
      maxMessageSize: MAX_MESSAGE_BYTES,
      keepAlive: KEEP_ALIVE_MS,
      ssl: false,
      stream: streamTo(location),
    })
    .pipe(Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make), attempt(name));

  return {
    sql,
    name,
    reserve: NO_RESERVE,
    now: sql`(extract(epoch FROM now()) * 1000)::bigint`,
    isAmong: (values) => sql`= ANY(${values}::text[])`,
    bytewise: sql`COLLATE "C"`,
    // An update that waited for another looks again at the row, but its subqueries keep their answers.
    isUnchanged: (sessionId) => sql`xmin = (SELECT xmin FROM turnwise_sessions WHERE session_id = ${sessionId})`,
    trigger: (name, event, table, action) => [
      `CREATE OR REPLACE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${action}; RETURN NULL; END $$`,
      `CREATE TRIGGER ${name} AFTER ${event} ON ${table} FOR EACH ROW EXECUTE FUNCTION ${name}()`,
    ],
    // One statement and no transaction: a process that froze inside one would keep the row locked against its successor.
    insertIf: (fence, rows) =>
      Effect.map(
        sql`
          WITH fence AS (${fence}), stored AS (
            INSERT INTO turnwise_records (session_id, seq, record)
            SELECT session_id, seq, record
            FROM fence, unnest(${rows.map(({ seq }) => seq)}::integer[], ${rows.map(({ record }) => record)}::text[])
              AS given (seq, record)
            ON CONFLICT (session_id, seq) DO UPDATE SET record = excluded.record
          )
          SELECT session_id FROM fence`,
        (held) => held.length > 0,
      ),
  };
});
