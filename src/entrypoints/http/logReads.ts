import { Buffer } from "node:buffer";
import * as Effect from "effect/Effect";
import * as RcMap from "effect/RcMap";
import * as Semaphore from "effect/Semaphore";
import * as Stream from "effect/Stream";
import type { SessionEvent } from "../../domain/session/events.ts";
import type { Hub } from "../../services/hub/Hub.ts";
import type { SessionRef } from "../../services/hub/sessionInfo.ts";
import type { Frame } from "./backlog.ts";

/**
 * An event as a server-sent one. JSON escapes line breaks, so no text of an agent's can end a field. No schema is
 * applied, so that the events of a later release pass through.
 */
export const frameOf = (event: SessionEvent): Frame => ({
  bytes: Buffer.from(`id: ${event.cursor}\ndata: ${JSON.stringify(event)}\n\n`),
  cursor: event.cursor,
});

interface Read {
  readonly number: number;
  readonly after: string | undefined;
  readonly frames: ReadonlyArray<Frame>;
}

/** What a read has that follows a cursor, if it passed that cursor. */
const framesAfter = ({ after, frames }: Read, cursor: string | undefined): ReadonlyArray<Frame> | undefined => {
  const start = frames.findIndex((frame) => frame.cursor === cursor) + 1;
  return start > 0 || cursor === after ? frames.slice(start) : undefined;
};

/**
 * Makes readers of the events so far. A store gives each caller a copy of the log, so a session's readers go to it one
 * at a time, and those that wait share what the last one got. None is given a read that began before it was made.
 */
export const makeLogReads = Effect.fnUntraced(function* (hub: Hub["Service"]) {
  const queues = yield* RcMap.make({
    lookup: (_session: string) =>
      Effect.sync(() => ({ lock: Semaphore.makeUnsafe(1), last: undefined as Read | undefined })),
  });
  let begun = 0;

  return (ref: SessionRef) => {
    const outdated = begun;
    return Effect.fnUntraced(function* (after: string | undefined) {
      const queue = yield* RcMap.get(queues, JSON.stringify(ref));
      const read = Effect.gen(function* () {
        const shared = queue.last && queue.last.number > outdated ? framesAfter(queue.last, after) : undefined;
        if (shared !== undefined) return shared;
        const number = ++begun;
        const frames = (yield* Stream.runCollect(hub.events({ ...ref, after }))).map(frameOf);
        queue.last = { number, after, frames };
        return frames;
      });
      return yield* queue.lock.withPermit(read);
    }, Effect.scoped);
  };
});
