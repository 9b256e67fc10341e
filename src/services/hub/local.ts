import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import type * as Latch from "effect/Latch";
import * as Predicate from "effect/Predicate";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import * as Struct from "effect/Struct";
import {
  BackendUnavailableError,
  InvalidOptionsError,
  SessionBusyError,
  type TurnwiseError,
} from "../../domain/errors.ts";
import { isTooDeep, MAX_JSON_DEPTH } from "../../domain/json.ts";
import { narrowTo } from "../../domain/permissions/permissions.ts";
import { narrowest } from "../../domain/permissions/profile.ts";
import type { SessionEvent } from "../../domain/session/events.ts";
import type { SessionSummary } from "../../domain/session/summary.ts";
import { sessionExists, sessionNotFound, type Tenancy } from "../../domain/session/transcript.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Session } from "../sessions/Session.ts";
import { type CreateError, type ResumeError, Sessions } from "../sessions/Sessions.ts";
import { Transcripts } from "../transcripts/Transcripts.ts";
import { makeHooks } from "./hooks.ts";
import { ForbiddenError, type Hub, type HubMethods } from "./Hub.ts";
import { checkServed, HubOptions, type ServedSessionOptions } from "./options.ts";
import { makePool, type ServedEntry, type ServedOpening } from "./pool.ts";
import type { SessionInfo, SessionRef } from "./sessionInfo.ts";

/** A hub whose sessions run in this process, with what a cluster needs to move them. */
export type LocalHub = Hub["Service"] &
  HubMethods & {
    /** Closes a session here, if it is open. Its transcript stays. */
    readonly release: (sessionId: string) => Effect.Effect<void>;
    /** Waits until a session is not open here. */
    readonly closed: (sessionId: string) => Effect.Effect<void>;
  };

const checkHubOptions = decodeOptions(HubOptions, "server options");

/** Every event carries a session's metadata, and a client chooses it. */
const MAX_METADATA_BYTES = 4096;

const checkMetadata = (metadata: Tenancy["metadata"] = {}): Effect.Effect<void, InvalidOptionsError> =>
  isTooDeep(metadata) || new TextEncoder().encode(JSON.stringify(metadata)).length > MAX_METADATA_BYTES
    ? new InvalidOptionsError({
        message: `Invalid request. metadata: Expected at most ${MAX_METADATA_BYTES} bytes of JSON, ${MAX_JSON_DEPTH} levels deep`,
      })
    : Effect.void;

/** How often a reader looks again at an unfinished turn that cannot be opened here yet. */
const RETRY = Duration.seconds(1);
const PASSING = new Set(["AGENT_SESSION_BUSY", "AGENT_SESSION_LIMIT_REACHED", "TRANSCRIPT_STORE_FAILED"]);

/** A turn that ends with one of these leaves the open session useless, and a fresh opening may mend it. */
const FATAL = new Set(["TRANSCRIPT_LEASE_LOST", "AGENT_SESSION_CLOSED"]);

const isUnstorable = (event: SessionEvent): boolean =>
  event.type === "turn_end" && event.error?.code === "TRANSCRIPT_LEASE_LOST";

const infoOf = (summary: SessionSummary, { profile, metadata }: Tenancy): SessionInfo => ({
  ...Struct.omit(summary, ["workdir", "unfinishedTurnId", "tenancy", "parent"]),
  profile,
  ...(metadata && { metadata }),
  running: summary.unfinishedTurnId !== undefined,
});

/** A session that is open here. */
interface Open {
  readonly session: Session;
  readonly entry: ServedEntry;
}

/** It is true of a turn that was only just started too, which is not in the log yet. */
const hasTurn = ({ session, entry: { info } }: Open): boolean =>
  info.turnId !== undefined && info.turnId !== session.lastTurn?.turnId;

/** The options are the server's, so what is wrong with them, which may name a path of the host, is for its log. */
const misconfigured = ({ message }: InvalidOptionsError) =>
  Effect.andThen(
    Effect.logError(`A session could not be opened. ${message}`),
    new BackendUnavailableError({
      message: "The server could not open the session. Its log has the cause.",
      detail: "options",
    }),
  );

/** A defect's text may say anything about the host, so a client gets only that there was one. */
const forClient = (event: SessionEvent): SessionEvent =>
  event.type === "turn_end" && event.error?.detail === "defect"
    ? { ...event, error: { ...event.error, message: "The turn failed unexpectedly. The server's log has the cause." } }
    : event;

/** Makes a hub on the provided sessions. Closing the scope cancels their turns and closes them. */
export const makeLocalHub = Effect.fnUntraced(function* (given: HubOptions<unknown>) {
  // What the hooks require is in this context, which the type of each layer that calls this sees to.
  const options = given as HubOptions;
  yield* checkHubOptions(options);
  if (!Predicate.isFunction(options.session)) yield* checkServed(options.session);
  const sessions = yield* Sessions;
  const transcripts = yield* Transcripts;
  const { forSession, optionsFor, backendOf } = yield* makeHooks(options);
  const pool = yield* makePool(options);
  const scope = yield* Effect.scope;

  /** The tenancy of a session that is the caller's. Anyone else is told just what a wrong id is told. */
  const admit = Effect.fnUntraced(function* ({ owner, sessionId }: SessionRef) {
    const stored = Effect.catchTag(transcripts.tenancy(sessionId), "AGENT_SESSION_NOT_FOUND", () => Effect.undefined);
    const tenancy = pool.get(sessionId)?.info.tenancy ?? (yield* stored);
    return tenancy?.owner === owner ? tenancy : yield* sessionNotFound(sessionId);
  });

  /** How to create a session with these options, or without them how to resume it. */
  const opening = (sessionId: string, tenancy: Tenancy, creating?: ServedSessionOptions): ServedOpening => {
    const ref = { owner: tenancy.owner, sessionId };
    const hooks = forSession(ref);
    const open = Effect.gen(function* () {
      const { backend, ...served } = creating ?? (yield* optionsFor(ref));
      const metadata = { ...tenancy.metadata, ...served.metadata };
      const own = { ...narrowTo(served, tenancy.profile), sessionId, metadata };
      const hosting = { backend: yield* backendOf(backend), onStored: hooks.onStored };
      const opened: Effect.Effect<Session, CreateError | ResumeError, Scope.Scope> = creating
        ? sessions.create(own, tenancy, undefined, hosting)
        : sessions.resume(sessionId, own, hosting);
      return yield* Effect.catchTag(opened, "AGENT_SESSION_INVALID_OPTIONS", misconfigured);
    });
    return { id: sessionId, info: { tenancy, hooks }, open };
  };

  /** Opens a session whose last turn has no end, since that is what ends it as `interrupted`. */
  const recover = Effect.fnUntraced(function* ({ sessionId }: SessionRef, tenancy: Tenancy) {
    if (pool.get(sessionId)) return undefined;
    if ((yield* transcripts.describe(sessionId)).unfinishedTurnId === undefined) return undefined;
    return yield* pool
      .withSession(opening(sessionId, tenancy), () => Effect.undefined)
      .pipe(Effect.catch(Effect.succeed));
  });

  /** The session, if it is open or about to be. It waits for no close, since `onEvent` may call the hub during one. */
  const peek = (sessionId: string): Effect.Effect<Open | undefined> =>
    Effect.suspend(() => {
      const entry = pool.get(sessionId);
      if (entry === undefined || entry.isClosing()) return Effect.undefined;
      return Effect.match(entry.opened, { onSuccess: (session) => ({ session, entry }), onFailure: () => undefined });
    });

  /** The same, once a close that has begun has stored all that it will. */
  const settled = (sessionId: string): Effect.Effect<Open | undefined> =>
    Effect.suspend(() => {
      const entry = pool.get(sessionId);
      return entry?.isClosing() ? Effect.andThen(entry.closed, settled(sessionId)) : peek(sessionId);
    });

  /** A closed session has no turn, so there is nothing to open it for. */
  const ifOpen = <A>(ref: SessionRef, otherwise: A, use: (open: Open) => Effect.Effect<A, TurnwiseError>) =>
    admit(ref).pipe(
      Effect.andThen(peek(ref.sessionId)),
      Effect.flatMap((open) => (open ? use(open) : Effect.succeed(otherwise))),
    );

  const release: LocalHub["release"] = (sessionId) => Effect.suspend(() => pool.get(sessionId)?.close ?? Effect.void);

  const begin = Effect.fnUntraced(function* ({ session, entry }: Open, text: string) {
    const turn = yield* session.reserve(text);
    entry.info.turnId = turn.turnId;
    const letGo = entry.hold();
    const afterwards = Effect.flatMap(turn.end, ({ error }) => {
      letGo();
      return FATAL.has(error?.code ?? "") ? entry.close : Effect.void;
    });
    yield* Effect.forkIn(afterwards, scope);
    yield* turn.start;
    return { turnId: turn.turnId };
  }, Effect.uninterruptible);

  /** No turn may run between another's `beforeTurn` and its start, or that hook would have missed its spend. */
  const beginIfAllowed = (open: Open, text: string) =>
    Effect.uninterruptibleMask((restore) => {
      const { id, info } = open.entry;
      if (info.isStarting || hasTurn(open)) {
        return new SessionBusyError({
          message: `Session "${id}" is busy. Wait for its turn_end, or cancel the turn.`,
          sessionId: id,
        });
      }
      info.isStarting = true;
      return restore(info.hooks.beforeTurn()).pipe(
        Effect.andThen(begin(open, text)),
        Effect.ensuring(Effect.sync(() => (info.isStarting = false))),
      );
    });

  /** Reads for as long as the session stays open, or stays closed. */
  const stretch = Effect.fnUntraced(function* (ref: SessionRef, after: string | undefined, changed?: Latch.Latch) {
    const { sessionId } = ref;
    changed?.closeUnsafe();
    const stuck = yield* recover(ref, yield* admit(ref));
    const open = yield* settled(sessionId);
    if (open) {
      // A holder that lost its lease shows events that the log will never have, under cursors that mean other events.
      const events = open.session.events({ after, follow: changed !== undefined }).pipe(
        Stream.chunks,
        Stream.takeWhile(
          (batch) => !batch.some((event) => event.turnId === open.entry.info.turnId && isUnstorable(event)),
        ),
        Stream.flattenArray,
      );
      return { events, next: open.entry.closed };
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
    create: Effect.fnUntraced(function* ({ profile: asked, metadata, ...ref }) {
      const { owner, sessionId } = ref;
      yield* checkMetadata(metadata);
      const served = yield* optionsFor(ref);
      const profile = asked ?? served.profile;
      if (narrowest(profile, served.profile) !== profile) {
        const message = `This server allows the profile "${served.profile}" at most, not "${profile}".`;
        return yield* new ForbiddenError({ message });
      }
      yield* transcripts.checkFree(sessionId);
      if (pool.get(sessionId)) return yield* sessionExists(sessionId);
      const kept = metadata && Struct.omit(metadata, Object.keys(served.metadata ?? {}));
      const tenancy = { owner, profile, ...(kept && { metadata: kept }) };
      yield* pool.withSession(opening(sessionId, tenancy, served), () => Effect.void);
    }),

    list: Effect.fnUntraced(function* (owner) {
      const { sessions, unreadable } = yield* transcripts.page({ owner });
      // One damaged transcript must not hide the others, but a store that fails must not pass for an empty one.
      for (const { error } of unreadable) {
        yield* error.code === "TRANSCRIPT_STORE_FAILED" ? error : Effect.logWarning(error.message);
      }
      return sessions.flatMap((summary) => (summary.tenancy ? infoOf(summary, summary.tenancy) : []));
    }),

    get: Effect.fnUntraced(function* (ref) {
      const tenancy = yield* admit(ref);
      yield* recover(ref, tenancy);
      const open = yield* peek(ref.sessionId);
      const started = open !== undefined && hasTurn(open);
      const info = infoOf(yield* transcripts.describe(ref.sessionId), tenancy);
      return { ...info, running: started || info.running, pending: open ? yield* open.session.pending : [] };
    }),

    delete: Effect.fnUntraced(function* (ref) {
      yield* admit(ref);
      yield* release(ref.sessionId);
      yield* transcripts.delete(ref.sessionId);
      pool.notify(ref.sessionId);
    }, Effect.uninterruptible),

    startTurn: ({ text, ...ref }) =>
      Effect.flatMap(admit(ref), (tenancy) =>
        pool.withSession(opening(ref.sessionId, tenancy), (session, entry) => beginIfAllowed({ session, entry }, text)),
      ),

    answer: ({ requestId, reply, ...ref }) => ifOpen(ref, "unknown", ({ session }) => session.answer(requestId, reply)),
    // Steering is a prompt too, and with enough of it one turn would never end.
    steer: ({ text, ...ref }) =>
      ifOpen(ref, "no_turn", (open) =>
        Effect.andThen(
          hasTurn(open) ? open.entry.info.hooks.beforeTurn({ steering: true }) : Effect.void,
          open.session.steer(text),
        ),
      ),
    cancel: (ref) => ifOpen(ref, undefined, ({ session }) => session.cancel),
    events: (request) => Stream.map(events(request), forClient),
    release,
    closed: (sessionId) => Effect.suspend(() => pool.get(sessionId)?.closed ?? Effect.void),
  };
  return hub;
});
