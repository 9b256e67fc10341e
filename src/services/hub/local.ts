import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import type * as Latch from "effect/Latch";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import * as Struct from "effect/Struct";
import { invoke } from "../../domain/callbacks.ts";
import type { TurnwiseError } from "../../domain/errors.ts";
import type { SessionEvent } from "../../domain/session/events.ts";
import { SessionOptions } from "../../domain/session/options.ts";
import { narrowTo } from "../../domain/permissions/permissions.ts";
import { narrowest, type Profile } from "../../domain/permissions/profile.ts";
import type { SessionSummary } from "../../domain/session/summary.ts";
import type { Awaitable } from "../../domain/session/tools.ts";
import { sessionExists, sessionNotFound } from "../../domain/session/transcript.ts";
import { decodeOptions, Milliseconds } from "../../domain/validation.ts";
import { ForbiddenError, type Hub, type HubMethods } from "./Hub.ts";
import type { SessionInfo, SessionRef } from "./sessionInfo.ts";
import { makePool, type Opening, type Seat } from "./pool.ts";
import type { Session } from "../sessions/Session.ts";
import { Sessions } from "../sessions/Sessions.ts";
import { Transcripts } from "../transcripts/Transcripts.ts";

/** How a served session is set up. Its `profile` is the widest that a request may ask for. */
export type ServedSessionOptions = Omit<SessionOptions, "sessionId">;

/** What a hub opens sessions with, and how many it keeps open for how long. */
export interface HubOptions {
  /** The same for all, or a function that is asked at each opening: to give each owner a workdir, say. */
  readonly session: ServedSessionOptions | ((ref: SessionRef) => Awaitable<ServedSessionOptions>);
  /** A session with no turn for this long is closed until it is needed again. Five minutes by default. */
  readonly idleTimeoutMs?: number | undefined;
  /** Opening one more fails with `AGENT_SESSION_LIMIT_REACHED`. 1,000 by default. */
  readonly maxOpenSessions?: number | undefined;
}

/** A hub whose sessions run in this process, with what a cluster needs to move them. */
export type LocalHub = Hub["Service"] &
  HubMethods & {
    /** Closes a session here, if it is open. Its transcript stays. */
    readonly release: (sessionId: string) => Effect.Effect<void>;
    /** Waits until a session is not open here. */
    readonly closed: (sessionId: string) => Effect.Effect<void>;
  };

const decodeHubOptions = decodeOptions(
  Schema.Struct({
    session: Schema.Unknown,
    idleTimeoutMs: Schema.optional(Milliseconds),
    maxOpenSessions: Schema.optional(Schema.Int.check(Schema.isGreaterThan(0))),
  }),
  "server options",
);

const decodeServed = decodeOptions(
  SessionOptions.check(
    Schema.makeFilter(({ sessionId }) => sessionId === undefined || "sessionId: The server chooses each session's id"),
  ),
  "session options",
);

/** How often a reader looks again at an unfinished turn that cannot be opened here yet. */
const RETRY = Duration.seconds(1);
const PASSING = new Set(["AGENT_SESSION_BUSY", "AGENT_SESSION_LIMIT_REACHED", "TRANSCRIPT_STORE_FAILED"]);

/** A turn that ends with one of these leaves the open session useless, and a fresh opening may mend it. */
const FATAL = new Set(["TRANSCRIPT_LEASE_LOST", "AGENT_SESSION_CLOSED"]);

const isUnstorable = (event: SessionEvent): boolean =>
  event.type === "turn_end" && event.error?.code === "TRANSCRIPT_LEASE_LOST";

const infoOf = (summary: SessionSummary, profile: Profile): SessionInfo => ({
  ...Struct.omit(summary, ["workdir", "unfinishedTurnId", "tenancy", "parent"]),
  profile,
  running: summary.unfinishedTurnId !== undefined,
});

/** Makes a hub on the provided sessions. Closing the scope cancels their turns and closes them. */
export const makeLocalHub = Effect.fnUntraced(function* (options: HubOptions) {
  const { idleTimeoutMs = 300_000, maxOpenSessions = 1000 } = yield* decodeHubOptions(options);
  const { session: setup } = options;
  if (!Predicate.isFunction(setup)) yield* decodeServed(setup);
  const sessions = yield* Sessions;
  const transcripts = yield* Transcripts;
  const pool = yield* makePool({ idleTimeoutMs, maxOpenSessions });
  const scope = yield* Effect.scope;

  /** The profile of a session that is the caller's. Anyone else is told just what a wrong id is told. */
  const admit = Effect.fnUntraced(function* ({ owner, sessionId }: SessionRef) {
    const stored = Effect.catchTag(transcripts.tenancy(sessionId), "AGENT_SESSION_NOT_FOUND", () => Effect.undefined);
    const tenancy = pool.seatOf(sessionId)?.tenancy ?? (yield* stored);
    return tenancy?.owner === owner ? tenancy.profile : yield* sessionNotFound(sessionId);
  });

  // What the embedder's function does wrong is no fault of the request, so it is a defect.
  const optionsFor = ({ owner, sessionId }: SessionRef): Effect.Effect<ServedSessionOptions> =>
    Predicate.isFunction(setup)
      ? invoke(() => setup({ owner, sessionId })).pipe(Effect.tap(decodeServed), Effect.orDie)
      : Effect.succeed(setup);

  const resuming = ({ owner, sessionId }: SessionRef, profile: Profile): Opening => ({
    sessionId,
    tenancy: { owner, profile },
    open: Effect.flatMap(optionsFor({ owner, sessionId }), (served) =>
      sessions.resume(sessionId, narrowTo(served, profile)),
    ),
  });

  /** Opens a session whose last turn has no end, since that is what ends it as `interrupted`. */
  const recover = Effect.fnUntraced(function* (ref: SessionRef, profile: Profile) {
    if (pool.seatOf(ref.sessionId)) return undefined;
    if ((yield* transcripts.describe(ref.sessionId)).unfinishedTurnId === undefined) return undefined;
    return yield* pool.withSession(resuming(ref, profile), () => Effect.undefined).pipe(Effect.catch(Effect.succeed));
  });

  /** The session, if it is open or about to be. */
  const peek = (sessionId: string): Effect.Effect<{ session: Session; seat: Seat } | undefined> =>
    Effect.suspend(() => {
      const seat = pool.seatOf(sessionId);
      if (seat === undefined) return Effect.undefined;
      if (seat.isClosing()) return Effect.andThen(seat.closed, peek(sessionId));
      return Effect.match(seat.session, { onSuccess: (session) => ({ session, seat }), onFailure: () => undefined });
    });

  /** A closed session has no turn, so there is nothing to open it for. */
  const ifOpen = <A>(ref: SessionRef, otherwise: A, use: (session: Session) => Effect.Effect<A, TurnwiseError>) =>
    admit(ref).pipe(
      Effect.andThen(peek(ref.sessionId)),
      Effect.flatMap((open) => (open ? use(open.session) : Effect.succeed(otherwise))),
    );

  const release: LocalHub["release"] = (sessionId) =>
    Effect.suspend(() => pool.seatOf(sessionId)?.close ?? Effect.void);

  /** Reads for as long as the session stays open, or stays closed. */
  const stretch = Effect.fnUntraced(function* (ref: SessionRef, after: string | undefined, changed?: Latch.Latch) {
    const { sessionId } = ref;
    changed?.closeUnsafe();
    const stuck = yield* recover(ref, yield* admit(ref));
    const open = yield* peek(sessionId);
    if (open) {
      // A holder that lost its lease shows events that the log will never have, under cursors that mean other events.
      const events = open.session.events({ after, follow: changed !== undefined }).pipe(
        Stream.chunks,
        Stream.takeWhile((batch) => !batch.some((event) => event.turnId === open.seat.turnId && isUnstorable(event))),
        Stream.flattenArray,
      );
      return { events, next: open.seat.closed };
    }
    // A cursor into text that a crash lost is past the stored log until the recovery has run.
    yield* Effect.mapError(transcripts.checkCursor(sessionId, after), (error) => stuck ?? error);
    const woken = changed?.await ?? Effect.void;
    const next = stuck && PASSING.has(stuck.code) ? Effect.timeoutOption(woken, RETRY) : woken;
    return { events: transcripts.events(sessionId, { after }), next };
  });

  const events: LocalHub["events"] = ({ after, follow, ...ref }) => {
    if (!follow) return Stream.unwrap(Effect.map(stretch(ref, after), ({ events }) => events));
    return Stream.unwrap(
      Effect.gen(function* () {
        yield* admit(ref);
        const changed = yield* pool.watch(ref.sessionId);
        let cursor = after;
        return Effect.suspend(() => stretch(ref, cursor, changed)).pipe(
          Effect.map(({ events, next }) => Stream.concat(events, Stream.fromEffectDrain(next))),
          Stream.unwrap,
          Stream.mapArray((batch) => {
            cursor = batch.at(-1)?.cursor;
            return batch;
          }),
          Stream.forever,
          Stream.catchTag("AGENT_SESSION_NOT_FOUND", () => Stream.empty),
        );
      }),
    );
  };

  const hub: LocalHub = {
    create: Effect.fnUntraced(function* ({ profile: asked, ...ref }) {
      const { owner, sessionId } = ref;
      const served = yield* optionsFor(ref);
      const profile = asked ?? served.profile;
      if (narrowest(profile, served.profile) !== profile) {
        const message = `This server allows the profile "${served.profile}" at most, not "${profile}".`;
        return yield* new ForbiddenError({ message });
      }
      yield* transcripts.checkFree(sessionId);
      if (pool.seatOf(sessionId)) return yield* sessionExists(sessionId);
      const tenancy = { owner, profile };
      const open = sessions.create({ ...narrowTo(served, profile), sessionId }, tenancy);
      yield* pool.withSession({ sessionId, tenancy, open }, () => Effect.void);
    }),

    list: Effect.fnUntraced(function* (owner) {
      const { sessions, unreadable } = yield* transcripts.page({ owner });
      // One damaged transcript must not hide the others, but a store that fails must not pass for an empty one.
      for (const { error } of unreadable) {
        yield* error.code === "TRANSCRIPT_STORE_FAILED" ? error : Effect.logWarning(error.message);
      }
      return sessions.flatMap((summary) => (summary.tenancy ? infoOf(summary, summary.tenancy.profile) : []));
    }),

    get: Effect.fnUntraced(function* (ref) {
      const profile = yield* admit(ref);
      yield* recover(ref, profile);
      const open = yield* peek(ref.sessionId);
      // A turn that was only just started is not in the log yet.
      const started = open?.seat.turnId !== undefined && open.seat.turnId !== open.session.lastTurn?.turnId;
      const info = infoOf(yield* transcripts.describe(ref.sessionId), profile);
      return { ...info, running: started || info.running, pending: open ? yield* open.session.pending : [] };
    }),

    delete: Effect.fnUntraced(function* (ref) {
      yield* admit(ref);
      yield* release(ref.sessionId);
      yield* transcripts.delete(ref.sessionId);
      pool.notify(ref.sessionId);
    }, Effect.uninterruptible),

    startTurn: Effect.fnUntraced(function* ({ text, ...ref }) {
      const begin = Effect.fnUntraced(function* (session: Session, seat: Seat) {
        const turn = yield* session.reserve(text);
        seat.turnId = turn.turnId;
        const letGo = seat.hold();
        const afterwards = Effect.flatMap(turn.end, ({ error }) => {
          letGo();
          return FATAL.has(error?.code ?? "") ? seat.close : Effect.void;
        });
        yield* Effect.forkIn(afterwards, scope);
        yield* turn.start;
        return { turnId: turn.turnId };
      }, Effect.uninterruptible);
      return yield* pool.withSession(resuming(ref, yield* admit(ref)), begin);
    }),

    answer: ({ requestId, reply, ...ref }) => ifOpen(ref, "unknown", (session) => session.answer(requestId, reply)),
    steer: ({ text, ...ref }) => ifOpen(ref, "no_turn", (session) => session.steer(text)),
    cancel: (ref) => ifOpen(ref, undefined, (session) => session.cancel),
    events,
    release,
    closed: (sessionId) => Effect.suspend(() => pool.seatOf(sessionId)?.closed ?? Effect.void),
  };
  return hub;
});
