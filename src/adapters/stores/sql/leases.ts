import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as RcRef from "effect/RcRef";
import * as Schema from "effect/Schema";
import { decodeSessionId, sessionLeased, sessionNotFound } from "../../../domain/session/transcript.ts";
import type { Lease, TranscriptStore } from "../../../ports/TranscriptStore.ts";
import { isDead, thisPidSpace, thisProcess } from "../holder.ts";
import { attempt, type Database, type Fence } from "./Database.ts";

/**
 * A lease is a token in the session's row. Once it has expired anyone may replace it, and every write names the token,
 * so a holder that was only slow goes on unless it was in fact replaced.
 */
export interface Leases {
  readonly acquire: TranscriptStore["Service"]["lease"];
  /** It also sets `columns` in the session's row. */
  readonly fence: (lease: Lease, columns?: Readonly<Record<string, string | null>>) => Fence;
}

const parseHolder = Schema.decodeUnknownOption(
  Schema.fromJsonString(
    Schema.Struct({ pid: Schema.String, born: Schema.String, host: Schema.String, pidSpace: Schema.String }),
  ),
);

/** The tokens that this process gave up but could not take out of their rows. To it they are free at once. */
const unreleased = new Set<string | null>();

/** Leases that last `leaseMs` after the last sign of life from their holder. */
export const makeLeases = Effect.fnUntraced(function* (database: Database, leaseMs: number) {
  const { sql, name, now, isAmong, reserve } = database;
  const run = attempt(name);
  const self = { ...(yield* thisProcess), pidSpace: yield* thisPidSpace };
  const expiry = sql`${now} + ${leaseMs}`;
  const held = new Set<Lease>();

  const renew = Effect.suspend(
    () => sql`
      UPDATE turnwise_sessions SET lease_expires_ms = ${expiry}
      WHERE session_id ${isAmong(Array.from(held, ({ sessionId }) => sessionId))}
        AND lease_token ${isAmong(Array.from(held, ({ token }) => token))}`,
  ).pipe(
    run,
    Effect.catch((error) => Effect.logWarning(`Leases were not renewed. ${error.message}`)),
  );
  // One timer serves every lease, and none runs without one, so an idle store does not keep the process alive.
  const renewal = yield* RcRef.make({
    acquire: Effect.forkScoped(Effect.forever(Effect.delay(renew, leaseMs / 3))),
  });

  const claim = Effect.fnUntraced(function* (sessionId: string) {
    const [row] = yield* run(sql<{ lease_token: string | null; lease_holder: string | null }>`
      SELECT lease_token, lease_holder FROM turnwise_sessions WHERE session_id = ${yield* decodeSessionId(sessionId)}`);
    if (row === undefined) return yield* sessionNotFound(sessionId);
    const holder = Option.getOrUndefined(parseHolder(row.lease_holder));
    const isGone = unreleased.has(row.lease_token) || (holder?.pidSpace === self.pidSpace && (yield* isDead(holder)));
    const abandoned = isGone ? row.lease_token : null;
    yield* Effect.ignore(reserve.fill);

    const lease: Lease = { sessionId, token: crypto.randomUUID() };
    const claimed = yield* sql`
      UPDATE turnwise_sessions
      SET lease_token = ${lease.token}, lease_holder = ${JSON.stringify(self)}, lease_expires_ms = ${expiry}
      WHERE session_id = ${sessionId}
        AND (lease_token IS NULL OR lease_token = ${abandoned} OR lease_expires_ms <= ${now})
      RETURNING session_id`.pipe(run, reserve.rescue);
    if (claimed.length === 0) {
      return yield* sessionLeased(sessionId, holder && `in process ${holder.pid} on ${holder.host}`);
    }
    unreleased.delete(abandoned);
    held.add(lease);
    return lease;
  });

  const release = (lease: Lease): Effect.Effect<void> => {
    held.delete(lease);
    return sql`
      UPDATE turnwise_sessions SET lease_token = NULL, lease_holder = NULL, lease_expires_ms = NULL
      WHERE session_id = ${lease.sessionId} AND lease_token = ${lease.token}`.pipe(
      run,
      reserve.rescue,
      Effect.catch((error) => {
        unreleased.add(lease.token);
        return Effect.logWarning(`The lease on "${lease.sessionId}" is left to expire. ${error.message}`);
      }),
      Effect.asVoid,
    );
  };

  return {
    acquire: (sessionId) => Effect.tap(Effect.acquireRelease(claim(sessionId), release), RcRef.get(renewal)),
    fence: ({ sessionId, token }, columns) => sql`
      UPDATE turnwise_sessions SET lease_expires_ms = ${expiry} ${columns ? sql`, ${sql.update(columns)}` : sql``}
      WHERE session_id = ${sessionId} AND lease_token = ${token}
      RETURNING session_id`,
  } satisfies Leases as Leases;
});
