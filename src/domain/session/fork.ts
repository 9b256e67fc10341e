import type { StoredEvent } from "./cursor.ts";
import { FORK } from "./lineage.ts";
import type { LogEntry, StateRecord } from "./log.ts";

/** Records of where the parent works and what it hides, which a fork writes for itself. */
const PARENTS_OWN = new Set(["session", "copy", "snapshots", "base", "move", "move_ended", "hidden"]);

/** The start of a fork's log: its parent's records up to the point of the fork, under its own id, and then its own. */
export const forkLog = (
  sessionId: string,
  before: ReadonlyArray<LogEntry>,
  own: { readonly records: ReadonlyArray<StateRecord>; readonly events: ReadonlyArray<StoredEvent> },
  saved: ReadonlyArray<unknown>,
): ReadonlyArray<LogEntry> =>
  [
    ...own.records.map((data) => ({ kind: "state", data })),
    ...before
      .filter(({ kind, data }) => kind === "event" || !PARENTS_OWN.has(data.type))
      .map(({ kind, data }) => ({ kind, data: kind === "event" ? { ...data, sessionId } : data })),
    ...saved.map((value) => ({ kind: "state", data: { type: "backend", value, branch: FORK } })),
    ...own.events.map((data) => ({ kind: "event", data })),
  ].map((entry, index) => ({ seq: index + 1, ...entry }) as LogEntry);

/** Whether a fork's log was written to its `fork` event. Without that, what it has saved would reopen its parent's agent. */
export const isForked = (entries: ReadonlyArray<LogEntry>, parentId: string): boolean =>
  entries.some(({ data }) => data.type === "fork" && data.from === parentId);
