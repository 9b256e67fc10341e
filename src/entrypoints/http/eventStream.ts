import * as Effect from "effect/Effect";
import * as HttpServerResponse from "effect/http/HttpServerResponse";
import * as Stream from "effect/Stream";
import type { SessionEvent } from "../../domain/session/events.ts";
import type { Hub, SessionRef } from "../../services/hub/Hub.ts";

/** Proxies and servers drop a connection that stays silent, some after only ten seconds. */
const HEARTBEAT = "5 seconds";

// JSON escapes line breaks, so no text of an agent's can end a field. No schema is applied, so that the events of a
// later release pass through.
const frame = (event: SessionEvent): string => `id: ${event.cursor}\ndata: ${JSON.stringify(event)}\n\n`;

const frames = <E>(events: Stream.Stream<SessionEvent, E>): Stream.Stream<string, E> =>
  Stream.mapArray(events, (batch) => [batch.map(frame).join("")]);

/** A session's events as server-sent events. It ends when the session is deleted, or when `closing` is done. */
export const eventStream = Effect.fnUntraced(function* (
  hub: Hub["Service"],
  { follow, ...request }: SessionRef & { readonly after: string | undefined; readonly follow: boolean },
  closing: Effect.Effect<void>,
) {
  // What is stored is read before the response begins, so that a wrong id or cursor gets a status.
  const backlog = yield* Stream.runCollect(hub.events(request));
  const after = backlog.at(-1)?.cursor ?? request.after;

  const live = frames(hub.events({ ...request, after, follow })).pipe(
    // The status is sent by now. The client reconnects with its last id, and is told then if the trouble lasts.
    Stream.catch((error) => Stream.fromEffectDrain(Effect.logWarning(`An event stream ended. ${error.message}`))),
    // The first beat comes at once, and sends the headers of a session that has no events yet.
    Stream.merge(
      Stream.map(Stream.tick(HEARTBEAT), () => ":\n\n"),
      { haltStrategy: "left" },
    ),
    Stream.interruptWhen(closing),
  );

  // Taken out of the array, or the backlog would stay in memory for as long as the reader does.
  const stored = Stream.suspend(() => frames(Stream.fromArray(backlog.splice(0))));
  return HttpServerResponse.stream(Stream.encodeText(follow ? Stream.concat(stored, live) : stored), {
    contentType: "text/event-stream",
    headers: { "x-accel-buffering": "no" },
  });
});
