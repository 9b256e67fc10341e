import * as PgClient from "@effect/sql-pg/PgClient";
import { Effect, Redacted } from "effect";

export const execute = (url: string, statements: ReadonlyArray<string>) =>
  Effect.runPromise(
    Effect.provide(
      Effect.flatMap(PgClient.PgClient, (sql) => Effect.forEach(statements, (text) => sql.unsafe(text))),
      PgClient.layer({ url: Redacted.make(url) }),
    ),
  );

/** The URL of a new database on the server that POSTGRES_URL names. */
export async function newDatabase() {
  const name = `turnwise_${crypto.randomUUID().slice(0, 8)}`;
  await execute(process.env.POSTGRES_URL!, [`CREATE DATABASE ${name}`]);
  return new URL(name, process.env.POSTGRES_URL).href;
}
