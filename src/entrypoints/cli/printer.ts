import type { SessionEvent } from "../../domain/session/events.ts";
import { linesOf } from "./lines.ts";
import type { Line, Screen } from "./screen.ts";

/** Shows one event. */
export type Printer = (event: SessionEvent) => void;

/** Says what happens around the answer. A denial is not said again as the failure of its call. */
export const narrator = (write: (...lines: ReadonlyArray<Line>) => void): Printer => {
  const callsByRequest = new Map<string, string | undefined>();
  const denied = new Set<string | undefined>();
  return (event) => {
    if (event.type === "approval_requested") callsByRequest.set(event.requestId, event.callId);
    if (event.type === "approval_resolved") {
      if (event.decision === "deny") denied.add(callsByRequest.get(event.requestId));
      callsByRequest.delete(event.requestId);
    }
    if (event.type === "tool_result" && denied.delete(event.callId)) return;
    for (const line of linesOf(event)) write(line);
  };
};

/** Streams the answer. */
export const answerPrinter = (screen: Screen): Printer => {
  let round = -1;
  /** What the model has said in this attempt at the round. */
  let said = "";
  /** The rest of what an attempt that broke off had printed. */
  let ahead = "";

  const add = (text: string): void => {
    said += text;
    // A pipe cannot take text back, but a retry that begins with the same words need not print them again.
    if (ahead.startsWith(text)) return void (ahead = ahead.slice(text.length));
    const goesOn = text.startsWith(ahead);
    if (!goesOn) screen.endLine();
    screen.answer(goesOn ? text.slice(ahead.length) : said);
    ahead = "";
  };

  return (event) => {
    if (event.type === "text_delta") {
      if (event.round !== round) {
        screen.endLine();
        [round, said, ahead] = [event.round, "", ""];
      }
      add(event.text);
    } else if (event.type === "stream_reset" && event.round === round) {
      [said, ahead] = ["", screen.isWatched ? "" : said + ahead];
    } else if (event.type === "tool_call" || event.type === "turn_end") {
      screen.endLine();
      [round, said, ahead] = [-1, "", ""];
    }
  };
};

/** The answer, or with `json` every event, on standard output, and what happens around it on standard error. */
export const turnPrinter = (screen: Screen, json = false): Printer => {
  const result: Printer = json ? (event) => screen.json(event) : answerPrinter(screen);
  const narrate = narrator((line) => screen.note(line));
  return (event) => {
    result(event);
    narrate(event);
  };
};
