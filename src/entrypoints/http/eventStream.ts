import { Buffer } from "node:buffer";
import * as Cause from "effect/Cause";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as HttpServerResponse from "effect/http/HttpServerResponse";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { TurnwiseError } from "../../domain/errors.ts";
import { limitOf } from "../../domain/validation.ts";
import type { Hub } from "../../services/hub/Hub.ts";
import type { SessionRef } from "../../services/hub/sessionInfo.ts";
import { Backlog, type Frame, makeRoom } from "./backlog.ts";
import { ReaderBehindError } from "./errors.ts";
import { frameOf, makeLogReads } from "./logReads.ts";
import type { HttpOptions } from "./options.ts";

/** Proxies and servers drop a connection that stays silent, some after only ten seconds. */
const HEARTBEAT = "5 seconds";
const BEAT = Buffer.from(":\n\n");
/** A reader that takes nothing for this long keeps only its cursor. */
const STALLED_MS = 5000;
const MAX_BACKLOG_BYTES = 128 * 2 ** 20;

/** Answers with a session's events as server-sent events. The scope is the response's. */
export type EventStreams = (
  request: SessionRef & { readonly after: string | undefined; readonly follow: boolean },
) => Effect.Effect<HttpServerResponse.HttpServerResponse, TurnwiseError, Scope.Scope>;

/** Makes a server's event streams, which share one limit. Each ends when its session is deleted, or `closing` is done. */
export const makeEventStreams = Effect.fnUntraced(function* (
  hub: Hub["Service"],
  options: HttpOptions,
  closing: Effect.Effect<void>,
) {
  const limit = limitOf(options.maxBacklogBytes, MAX_BACKLOG_BYTES);
  const clock = yield* Clock.Clock;
  /** The backlogs that may have something in them. */
  const behind = new Set<Backlog>();
  const readerOf = yield* makeLogReads(hub);

  const fill = (backlog: Backlog, frames: ReadonlyArray<Frame>): void => {
    backlog.fill(frames);
    makeRoom(behind.add(backlog), backlog, limit);
  };

  /** Starts to follow, until `stop`. A batch with no events is a heartbeat. */
  const subscribe = Effect.fnUntraced(function* (ref: SessionRef, after: string | undefined, parent: Scope.Scope) {
    const scope = yield* Scope.fork(parent);
    const pull = yield* Stream.chunks(hub.events({ ...ref, after, follow: true })).pipe(
      // The status is sent by now. The client reconnects with its last id, and is told then if the trouble lasts.
      Stream.catch((error) => Stream.fromEffectDrain(Effect.logWarning(`An event stream ended. ${error.message}`))),
      // The first beat comes at once, and sends the headers of a session that has no events yet.
      Stream.merge(
        Stream.map(Stream.tick(HEARTBEAT), () => []),
        { haltStrategy: "left" },
      ),
      Stream.interruptWhen(closing),
      Stream.toPull,
      Scope.provide(scope),
    );
    return { events: Effect.map(pull, (batches) => batches.flat()), stop: Scope.close(scope, Exit.void) };
  });

  const respond: EventStreams = Effect.fnUntraced(function* ({ after, follow, ...ref }) {
    const scope = yield* Effect.scope;
    const backlog = new Backlog(after);
    let live: Effect.Success<ReturnType<typeof subscribe>> | undefined;
    yield* Effect.addFinalizer(() => Effect.sync(() => behind.delete(backlog)));
    const read = readerOf(ref);
    const catchUp = Effect.map(
      Effect.suspend(() => read(backlog.cursor)),
      (frames) => {
        backlog.isPartial = false;
        fill(backlog, frames);
      },
    );
    // What is stored is read before the response begins, so that a wrong id or cursor gets a status.
    yield* catchUp;
    backlog.awaySince = clock.currentTimeMillisUnsafe();

    const unsubscribe = Effect.suspend(() => {
      const stop = live?.stop ?? Effect.void;
      live = undefined;
      return stop;
    });

    // A subscription that nobody pulls keeps all that the session has done since.
    const letGoIfStalled = Effect.suspend(() => {
      if (clock.currentTimeMillisUnsafe() - (backlog.awaySince ?? Infinity) < STALLED_MS) return Effect.void;
      backlog.trim(0);
      backlog.isPartial ||= live !== undefined;
      if (backlog.size === 0) behind.delete(backlog);
      return unsubscribe;
    });
    yield* Effect.forkScoped(Effect.raceFirst(Effect.forever(Effect.delay(letGoIfStalled, STALLED_MS)), closing));

    const next = Effect.gen(function* () {
      backlog.awaySince = undefined;
      while (backlog.size === 0) {
        if (backlog.isCut) return yield* new ReaderBehindError({ message: cutMessage(limit) });
        if (backlog.isPartial) yield* Effect.andThen(unsubscribe, catchUp);
        else if (!follow) return yield* Cause.done();
        else {
          const events = yield* (live ??= yield* subscribe(ref, backlog.cursor, scope)).events;
          fill(backlog, events.length > 0 ? events.map(frameOf) : [{ bytes: BEAT, cursor: backlog.cursor }]);
        }
      }
      const piece = backlog.take();
      if (backlog.size === 0) behind.delete(backlog);
      backlog.awaySince = clock.currentTimeMillisUnsafe();
      return [piece] as const;
    });

    const body = Stream.catchTag(Stream.fromPull(Effect.succeed(next)), "AGENT_SESSION_NOT_FOUND", () => Stream.empty);
    return HttpServerResponse.stream(body, {
      contentType: "text/event-stream",
      headers: { "x-accel-buffering": "no" },
    });
  });
  return respond;
});

const cutMessage = (limit: number): string =>
  `An event stream was cut in the middle of an event, since its reader was behind and maxBacklogBytes (${limit}) was reached.`;
