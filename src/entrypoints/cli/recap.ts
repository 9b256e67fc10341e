import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import type { EventOf } from "../../domain/session/events.ts";
import { cap, stripControls } from "../../domain/text.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { brief } from "./lines.ts";
import { type Line, screen } from "./screen.ts";
import { lastOf } from "./tails.ts";

const TURNS = 3;
const ANSWER_LINES = 8;
const LINE_BYTES = 500;

const linesOfTurn = (prompt: string, { answer, output, status }: EventOf<"turn_end">): ReadonlyArray<Line> => {
  const text = stripControls(answer || output).trim();
  return [
    [],
    [["bold", `> ${brief(prompt, LINE_BYTES)}`]],
    ...lastOf(text === "" ? [] : text.split("\n"), ANSWER_LINES).map((line) => [cap(line, LINE_BYTES)]),
    ...(status === "completed" ? [] : [[["dim", status.replace("_", " ")]] as const]),
  ];
};

/** Shows where a resumed conversation stands: its last prompts, and how each was answered. */
export const showRecap = Effect.fnUntraced(function* (session: Session) {
  const turns: Array<ReadonlyArray<Line>> = [];
  let [prompt, earlier] = ["", 0];
  yield* Stream.runForEach(session.events(), (event) =>
    Effect.sync(() => {
      if (event.type === "turn_start") prompt = event.prompt;
      if (event.type !== "turn_end") return;
      turns.push(linesOfTurn(prompt, event));
      earlier += turns.splice(0, turns.length - TURNS).length;
    }),
  );
  if (earlier > 0) {
    const count = earlier === 1 ? "1 earlier turn" : `${earlier} earlier turns`;
    screen.note([], [["dim", `… ${count}: turnwise sessions show ${session.id}`]]);
  }
  screen.note(...turns.flat());
});
