import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import type { StoredEvent } from "./cursor.ts";
import type { TranscriptCorruptError } from "../errors.ts";
import { Concealment } from "../permissions/stricter.ts";
import { ReadableEvent, SessionEvent } from "./events.ts";
import { corrupt, type TranscriptRecord } from "./transcript.ts";

/** The `data` of a `state` record: what a resume needs to know and no reader is shown. */
export const StateRecord = Schema.Union([
  Schema.Struct({ type: Schema.Literal("session"), workdir: Schema.String }),
  Schema.Struct({ type: Schema.Literal("backend"), value: Schema.Unknown }),
  Schema.Struct({ type: Schema.Literal("title"), title: Schema.String }),
  /** Steering that was accepted. A `steer` event says what became of it. */
  Schema.Struct({ type: Schema.Literal("queued"), text: Schema.String }),
  /** All that was hidden at a hand-off, or from the caller of a new delegate. */
  Schema.Struct({ type: Schema.Literal("hidden"), ...Concealment.fields }),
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

/** What the latest backend saved, each entry with whether a crash cut its turn short. */
export const savedIn = (
  entries: ReadonlyArray<LogEntry>,
): ReadonlyArray<{ readonly data: unknown; readonly interrupted: boolean }> => {
  let saved: Array<{ data: unknown; interrupted: boolean }> = [];
  let inTurn: typeof saved | undefined;
  for (const { data } of entries) {
    if (data.type === "backend") {
      const state = { data: data.value, interrupted: inTurn !== undefined };
      saved.push(state);
      inTurn?.push(state);
    } else if (data.type === "turn_start") inTurn = [];
    else if (data.type === "handoff") saved = [];
    else if (data.type === "turn_end") {
      for (const state of inTurn ?? []) state.interrupted = data.status === "interrupted";
      inTurn = undefined;
    }
  }
  return saved;
};
