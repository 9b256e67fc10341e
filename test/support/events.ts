import type { EventOf, SessionEvent } from "../../src/domain/session/events.ts";

/** Reads events to their end, showing each to `onEvent` first. */
export async function collect(events: AsyncIterable<SessionEvent>, onEvent?: (event: SessionEvent) => unknown) {
  const all: Array<SessionEvent> = [];
  for await (const event of events) {
    all.push(event);
    await onEvent?.(event);
  }
  return all;
}

export const ofType = <T extends SessionEvent["type"]>(events: ReadonlyArray<SessionEvent>, type: T) =>
  events.filter((event): event is EventOf<T> => event.type === type);

export const endOf = (events: ReadonlyArray<SessionEvent>) => ofType(events, "turn_end").at(-1)!;

export const textOf = (events: ReadonlyArray<SessionEvent>) =>
  ofType(events, "text_delta")
    .map((event) => event.text)
    .join("");

export const typesOf = (events: ReadonlyArray<SessionEvent>) => events.map((event) => event.type);

export const noticesOf = (events: ReadonlyArray<SessionEvent>) => ofType(events, "notice").map((event) => event.code);
