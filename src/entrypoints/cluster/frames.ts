import * as Stream from "effect/Stream";
import type { SessionEvent } from "../../domain/session/events.ts";

/**
 * Batches of events travel as lines of JSON, cut into frames. No schema is applied, so the events of a later release
 * pass through. A frame is kept short because Effect reads one in time that grows with the square of its length.
 */
const FRAME_LENGTH = 2 ** 18;

function* framesOf(batch: ReadonlyArray<SessionEvent>): Iterable<string> {
  const line = `${JSON.stringify(batch)}\n`;
  for (let start = 0; start < line.length; start += FRAME_LENGTH) yield line.slice(start, start + FRAME_LENGTH);
}

export const toFrames = <E>(events: Stream.Stream<SessionEvent, E>): Stream.Stream<string, E> =>
  Stream.flatMap(Stream.chunks(events), (batch) => Stream.fromIterable(framesOf(batch), { chunkSize: 1 }));

export const fromFrames = <E>(frames: Stream.Stream<string, E>): Stream.Stream<SessionEvent, E> =>
  Stream.mapAccum(
    frames,
    () => "",
    (begun, frame) =>
      frame.endsWith("\n") ? ["", JSON.parse(begun + frame) as Array<SessionEvent>] : [begun + frame, []],
  );
