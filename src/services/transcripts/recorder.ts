import { present } from "../../domain/session/display.ts";
import {
  type BackendEvent,
  type Delta,
  type EventBody,
  isDelta,
  isSameRun,
  type SessionEvent,
} from "../../domain/session/events.ts";
import { isWellFormed } from "../../domain/session/log.ts";
import type { Secrets } from "../../domain/permissions/secrets.ts";
import type { Journal } from "./journal.ts";

/** The one way into the journal for the events of a turn, or of the time between turns. */
export interface Recorder {
  /** Takes what a backend reports. */
  readonly emit: (event: BackendEvent) => void;
  /** Takes an event that the core made, and returns it as readers will see it. */
  readonly record: (event: EventBody) => SessionEvent;
  /** Lets go of text that was held back in case it began a secret. */
  readonly flush: () => void;
}

/** What a session's recorders share. */
export interface RecorderOptions {
  readonly journal: Journal;
  readonly secrets: Secrets;
  /** Sees every event but deltas. */
  readonly observe?: ((event: EventBody) => void) | undefined;
}

/** Events that can fall inside a word, so that they must not release held text. */
const ASIDES = new Set(["agent_update", "notice", "plan", "client_activity", "tool_result", "steer"]);

const ENVELOPE = { sessionId: "", turnId: null, at: "", metadata: {} };

/** Makes a recorder that scrubs secrets across chunks, redacts, and keeps calls and results in pairs. */
export const makeRecorder = ({ journal, secrets, observe }: RecorderOptions, turnId: string | null): Recorder => {
  const openCalls = new Set<string>();
  let held: Delta | undefined;

  const flush = (): void => {
    if (held !== undefined) journal.appendText(turnId, { ...held, text: secrets.scrub(held.text) });
    held = undefined;
  };

  const stream = (delta: Delta): void => {
    if (delta.text === "") return;
    if (secrets.isEmpty) return journal.appendText(turnId, delta);
    if (!isSameRun(held, delta)) flush();
    const [ready, rest] = secrets.split((held?.text ?? "") + delta.text);
    held = rest === "" ? undefined : { ...delta, text: rest };
    if (ready !== "") journal.appendText(turnId, { ...delta, text: ready });
  };

  const append = (event: EventBody): SessionEvent => {
    if (event.type === "stream_reset") held = undefined;
    if (!ASIDES.has(event.type)) flush();
    observe?.(event);
    return journal.append(turnId, event);
  };

  const record = (event: EventBody): SessionEvent => append(present(event, secrets));

  const emit = (event: BackendEvent): void => {
    if (isDelta(event)) return stream(event);
    const shown = present(event, secrets);
    // Stored as it is, a malformed event would make the transcript unreadable.
    if (!isWellFormed({ ...shown, ...ENVELOPE })) {
      const message = `The backend reported a malformed ${event.type} event: ${JSON.stringify(shown)}`;
      return void record({ type: "notice", level: "warning", code: "malformed_event", message });
    }
    if (event.type === "tool_result" && !openCalls.delete(event.callId)) return;
    if (event.type === "tool_call") {
      if (openCalls.has(event.callId)) return;
      openCalls.add(event.callId);
    }
    append(shown);
  };

  return { emit, record, flush };
};
