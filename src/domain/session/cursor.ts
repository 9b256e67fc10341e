import * as Effect from "effect/Effect";
import { InvalidOptionsError } from "../errors.ts";
import { isDelta, type SessionEvent } from "./events.ts";

/**
 * A place in the log. It names a record, not a delivery, so it means the same after deltas have been merged. Inside
 * text it also has how much of the record came before it, and the round, which outlives the text if a crash loses it.
 */
export interface Position {
  readonly seq: number;
  readonly text?: { readonly offset: number; readonly round: number } | undefined;
}

/** An event as the log keeps it. Its cursor follows from where it is. */
export type StoredEvent = SessionEvent extends infer E ? (E extends SessionEvent ? Omit<E, "cursor"> : never) : never;

/** The cursor of a position. */
export const toCursor = ({ seq, text }: Position): string =>
  text === undefined ? `${seq}` : `${seq}.${text.offset}.${text.round}`;

/** The position of a cursor. No cursor is the start of the log. */
export const fromCursor = (cursor: string | undefined): Effect.Effect<Position, InvalidOptionsError> => {
  const [, seq, offset, round] = /^(\d{1,15})(?:\.(\d{1,15})\.(\d{1,15}))?$/.exec(cursor ?? "0") ?? [];
  if (seq === undefined) return Effect.fail(foreignCursor());
  const text = offset === undefined ? undefined : { offset: Number(offset), round: Number(round) };
  return Effect.succeed({ seq: Number(seq), text });
};

/** The error for a cursor that this session never gave out. */
export const foreignCursor = (): InvalidOptionsError =>
  new InvalidOptionsError({
    message: "`after` is not a cursor of this session. Pass the `cursor` of one of its events, unchanged.",
  });

/** A stored event with its cursor. */
export const located = (event: StoredEvent, seq: number): SessionEvent => ({
  ...event,
  cursor: toCursor({ seq, text: isDelta(event) ? { offset: event.text.length, round: event.round } : undefined }),
});

/** What a reader at `after` has not yet seen of the event in record `seq`. */
export const unseen = (event: StoredEvent, seq: number, after: Position): ReadonlyArray<SessionEvent> => {
  if (seq > after.seq) return [located(event, seq)];
  if (seq < after.seq || after.text === undefined) return [];
  if (isDelta(event)) {
    const text = event.text.slice(after.text.offset);
    return text === "" ? [] : [{ ...located(event, seq), text } as SessionEvent];
  }
  // The reader saw text here, so a crash lost it and the resume wrote this record in its place.
  const { sessionId, turnId, at, metadata } = event;
  const reset = { type: "stream_reset", round: after.text.round, attempt: 1, sessionId, turnId, at, metadata } as const;
  return [located(reset, seq - 1), located(event, seq)];
};
