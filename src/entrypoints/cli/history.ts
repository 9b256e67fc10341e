// A session's turns and rewinds, as a person names them. Nothing here does I/O.
import * as Effect from "effect/Effect";
import type { StoredEvent } from "../../domain/session/cursor.ts";
import type { EventBody } from "../../domain/session/events.ts";
import { UsageError } from "./exit.ts";
import { SHORTEST } from "./find.ts";
import { brief } from "./lines.ts";

/** A turn. It has a `number` while it is part of the conversation, and an `end` once it is over. */
export interface PastTurn {
  readonly type: "turn";
  readonly id: string;
  readonly at: string;
  readonly prompt: string;
  readonly number: number | undefined;
  readonly end: EventBody<"turn_end"> | undefined;
}

/** A rewind. */
export type PastRewind = EventBody<"rewind"> & { readonly id: string; readonly at: string };

/** What a rewind, a fork or a diff can name. */
export type Point = PastTurn | PastRewind;

/** Every turn and rewind, oldest first. */
export type History = ReadonlyArray<Point>;

/** The history that these events tell. */
export const historyOf = (events: ReadonlyArray<StoredEvent>): History => {
  const ends = new Map(events.flatMap((event) => (event.type === "turn_end" ? [[event.turnId, event] as const] : [])));
  let remaining: Array<string | null> = [];
  for (const event of events) {
    if (event.type === "turn_start") remaining.push(event.turnId);
    if (event.type === "rewind") remaining = event.turns.map(({ turnId }) => turnId);
  }
  const numbers = new Map(remaining.map((id, index) => [id, index + 1]));
  return events.flatMap((event): ReadonlyArray<Point> => {
    if (event.type === "rewind") return [{ ...event, id: event.rewindId }];
    if (event.type !== "turn_start" || event.turnId === null) return [];
    const { turnId: id, at, prompt } = event;
    return [{ type: "turn", id, at, prompt, number: numbers.get(id), end: ends.get(id) }];
  });
};

/** The turns of the conversation as it is now. */
export const remainingIn = (history: History): ReadonlyArray<PastTurn> =>
  history.filter((point): point is PastTurn => point.type === "turn" && point.number !== undefined);

/** The latest undo since the last turn that has not been redone. Forcing an undo afterwards is part of that undo. */
export const lastUndoIn = (history: History): PastRewind | undefined => {
  const turns = new Set(history.flatMap(({ type, id }) => (type === "turn" ? id : [])));
  let undos: Array<PastRewind> = [];
  for (const point of history) {
    if (point.type === "turn") undos = [];
    else if (!turns.has(point.before)) {
      const redone = undos.findIndex(({ id }) => id === point.before);
      if (redone >= 0) undos.length = redone;
    } else if (undos.at(-1)?.before !== point.before) undos.push(point);
  }
  return undos.at(-1);
};

/** Enough of a turn's or a rewind's id to name it. */
export const shortPoint = (id: string): string => id.slice(0, 8);

/** What a message calls a point. */
export const nameOf = (point: Point): string =>
  point.type === "rewind"
    ? `rewind ${shortPoint(point.id)}`
    : `turn ${point.number ?? shortPoint(point.id)}, "${brief(point.prompt, 50)}"`;

/** The point that was typed: `last`, a turn's number, or the start of an id. `listedBy` is the command that shows them. */
export const pointIn = (history: History, typed: string, listedBy: string): Effect.Effect<Point, UsageError> => {
  const turns = remainingIn(history);
  const [found, ...others] =
    typed === "last"
      ? turns.slice(-1)
      : typed.length < SHORTEST
        ? turns.filter(({ number }) => String(number) === typed)
        : history.filter((point) => point.id.startsWith(typed));
  if (found !== undefined && others.length === 0) return Effect.succeed(found);
  const problem =
    found !== undefined
      ? `Several turns start with "${typed}".`
      : typed === "last"
        ? "The conversation has no turn."
        : `There is no turn "${brief(typed, 40)}".`;
  return new UsageError({ message: `${problem} See ${listedBy}` });
};
