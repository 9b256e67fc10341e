import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import type { EventBody } from "../../domain/session/events.ts";
import { cap, stripControls } from "../../domain/text.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { historyOf, remainingIn } from "./history.ts";
import { brief } from "./lines.ts";
import { type Line, screen } from "./screen.ts";
import { lastOf } from "./tails.ts";

const TURNS = 3;
const ANSWER_LINES = 8;
const LINE_BYTES = 500;

const linesOfTurn = (prompt: string, { answer, output, status }: EventBody<"turn_end">): ReadonlyArray<Line> => {
  const text = stripControls(answer || output).trim();
  return [
    [],
    [["bold", `> ${brief(prompt, LINE_BYTES)}`]],
    ...lastOf(text === "" ? [] : text.split("\n"), ANSWER_LINES).map((line) => [cap(line, LINE_BYTES)]),
    ...(status === "completed" ? [] : [[["dim", status.replace("_", " ")]] as const]),
  ];
};

/** Shows where a resumed conversation stands: the last prompts that remain, and how each was answered. */
export const showRecap = Effect.fnUntraced(function* (session: Session) {
  const turns = remainingIn(historyOf(yield* Stream.runCollect(session.events())));
  const earlier = turns.length - TURNS;
  if (earlier > 0) {
    const count = earlier === 1 ? "1 earlier turn" : `${earlier} earlier turns`;
    screen.note([], [["dim", `… ${count}: turnwise sessions show ${session.id}`]]);
  }
  screen.note(...turns.slice(-TURNS).flatMap(({ prompt, end }) => (end ? linesOfTurn(prompt, end) : [])));
});
