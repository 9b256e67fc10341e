import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import type { SqlClient } from "effect/sql/SqlClient";
import type { SqlError } from "effect/sql/SqlError";
import type { Fragment, Statement } from "effect/sql/Statement";
import { messageOf, TranscriptStoreError } from "../../../domain/errors.ts";
import type { Reserve } from "./reserve.ts";

/** One record of a log, as JSON. JSON escapes NUL and lone surrogates, which a text column could not hold. */
export interface Row {
  readonly seq: number;
  readonly record: string;
}

/** A statement that returns a session's id if a lease holds, and locks its row so that it holds until the write is done. */
export type Fence = Statement<{ readonly session_id: string }>;

/** An open database, and what SQLite and PostgreSQL do differently. */
export interface Database {
  readonly sql: SqlClient;
  /** Names it in a message. It holds no password. */
  readonly name: string;
  readonly reserve: Reserve;
  /** The database's clock in milliseconds, so that hosts need not agree on the time. */
  readonly now: Fragment;
  /** What follows a column to say that it has one of `values`, however many they are. */
  readonly isAmong: (values: ReadonlyArray<string>) => Fragment;
  /** What follows a text column to order it by its bytes, whatever the database's locale. */
  readonly bytewise: Fragment;
  /** In an update of a session's row: whether nobody has written it since the moment that the subqueries see. */
  readonly isUnchanged: (sessionId: string) => Fragment;
  /** The statements that make a trigger, which runs `action` for each row that `event` changes in `table`. */
  readonly trigger: (name: string, event: string, table: string, action: string) => ReadonlyArray<string>;
  /**
   * Runs `fence`, and in the same atomic step stores `rows` if that returned a `session_id`. Says whether it did.
   * A row replaces one of the same number: a write that was reported as failed may have been committed all the same.
   */
  readonly insertIf: (fence: Fence, rows: ReadonlyArray<Row>) => Effect.Effect<boolean, SqlError>;
}

/** A database that has gone silent would otherwise hold up a turn, and the closing of its session, for ever. */
const DEADLINE = "1 minute";

const rootOf = (error: unknown): unknown =>
  Predicate.hasProperty(error, "cause") && error.cause !== undefined ? rootOf(error.cause) : error;

/** Gives an operation on the database `name` a deadline, and reports its failure in the database's own words. */
export const attempt =
  (name: string) =>
  <A, E, R>(operation: Effect.Effect<A, E, R>): Effect.Effect<A, TranscriptStoreError, R> =>
    operation.pipe(
      Effect.timeout(DEADLINE),
      Effect.mapError((cause) => {
        const root = rootOf(cause);
        const detail = Predicate.hasProperty(root, "code") ? String(root.code) : undefined;
        // Node reports a refusal at each of a host's addresses as one error with a code and no message.
        const reason = messageOf(root) || (detail ?? messageOf(cause));
        return new TranscriptStoreError({
          message: `The transcript store in ${name} failed: ${reason}`,
          detail,
          cause,
        });
      }),
    );

/** Loads a driver, which is an optional peer. `needs` says what to install. */
export const loadDriver = <A>(load: () => Promise<A>, needs: string): Effect.Effect<A, TranscriptStoreError> =>
  Effect.tryPromise({
    try: load,
    catch: (cause) => new TranscriptStoreError({ message: `${needs}. ${messageOf(cause)}`, detail: "driver", cause }),
  });
