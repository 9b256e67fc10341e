import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { Span } from "../changes/checkpoint.ts";
import type { StoredEvent } from "./cursor.ts";
import type { TranscriptCorruptError } from "../errors.ts";
import { Concealment } from "../permissions/stricter.ts";
import { ReadableEvent, SessionEvent } from "./events.ts";
import { corrupt, type TranscriptRecord } from "./transcript.ts";

const { optional } = Schema;

/** The `data` of a `state` record: what a resume needs to know and no reader is shown. */
export const StateRecord = Schema.Union([
  Schema.Struct({ type: Schema.Literal("session"), workdir: Schema.String }),
  Schema.Struct({
    type: Schema.Literal("backend"),
    value: Schema.Unknown,
    /** The rewind or the fork that it was saved for. It counts only if that was stored too. */
    branch: optional(Schema.String),
  }),
  Schema.Struct({ type: Schema.Literal("title"), title: Schema.String }),
  /** Steering that was accepted. A `steer` event says what became of it. */
  Schema.Struct({ type: Schema.Literal("queued"), text: Schema.String }),
  /** All that was hidden at a hand-off, or from the caller of a new delegate. */
  Schema.Struct({ type: Schema.Literal("hidden"), ...Concealment.fields }),
  /** The copy of the session's workdir in which it works. */
  Schema.Struct({ type: Schema.Literal("copy"), path: Schema.String }),
  /** Where the snapshots of a directory are kept. */
  Schema.Struct({ type: Schema.Literal("snapshots"), path: Schema.String, workdir: Schema.String }),
  /** The snapshots of a turn or a rewind. A turn has one with `from` as it starts. One with neither changed nothing. */
  Schema.Struct({
    type: Schema.Literal("checkpoint"),
    of: Schema.String,
    from: optional(Schema.String),
    to: optional(Schema.String),
    shared: optional(Schema.Array(Span)),
  }),
  /** A copy as it was made, or last applied. */
  Schema.Struct({ type: Schema.Literal("base"), snapshot: Schema.String }),
  /** Files are about to be changed. A `rewind` or a `base` says that they were, and `move_ended` that they were not. */
  Schema.Struct({ type: Schema.Literal("move"), directory: Schema.String, ...Span.fields }),
  Schema.Struct({ type: Schema.Literal("move_ended") }),
]);
export type StateRecord = typeof StateRecord.Type;

/** A record whose data has been checked. */
export type LogEntry =
  | { readonly seq: number; readonly kind: "event"; readonly data: StoredEvent }
  | { readonly seq: number; readonly kind: "state"; readonly data: StateRecord };

type Member = Schema.Top & { readonly fields: { readonly type: Schema.Literal<string> } };

/** Checks data against the member for its type. A type that this release does not know is a later one's, and passes. */
const checker = (members: ReadonlyArray<Member>) => {
  const checks = new Map<unknown, (data: unknown) => boolean>(
    members.map((member) => [member.fields.type.literal, Schema.is(member)]),
  );
  return (data: unknown): boolean =>
    Predicate.hasProperty(data, "type") && (checks.get(data.type)?.({ ...data, cursor: "" }) ?? true);
};

/** Whether an event may be written. */
export const isWellFormed = checker(SessionEvent.members);

const isReadable = { event: checker(ReadableEvent.members), state: checker(StateRecord.members) };

/** The records of the kinds that this release knows. One that does not fit its schema is damage. */
export const entriesOf = (
  sessionId: string,
  records: ReadonlyArray<TranscriptRecord>,
): Effect.Effect<ReadonlyArray<LogEntry>, TranscriptCorruptError> => {
  const entries = records.filter((record): record is LogEntry => record.kind === "event" || record.kind === "state");
  const damaged = entries.find(({ kind, data }) => !isReadable[kind](data));
  return damaged === undefined
    ? Effect.succeed(entries)
    : Effect.fail(corrupt(sessionId, `record ${damaged.seq} is not a valid ${damaged.kind}`));
};

/** The events among some records. */
export const eventsIn = (entries: ReadonlyArray<LogEntry>): Array<StoredEvent> =>
  entries.flatMap(({ kind, data }) => (kind === "event" ? [data] : []));

/** What has to stay hidden, whatever options a resume is given. */
export const concealmentIn = (entries: ReadonlyArray<LogEntry>): Concealment | undefined =>
  entries.flatMap(({ data }) => (data.type === "hidden" ? [{ hidden: data.hidden, except: data.except }] : [])).at(-1);
