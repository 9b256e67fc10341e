import * as Effect from "effect/Effect";
import * as Semaphore from "effect/Semaphore";
import { type Attempt, totalOf } from "../../domain/changes/race.ts";
import type { EventOf, SessionEvent } from "../../domain/session/events.ts";
import type { Spend } from "../../domain/spend/spend.ts";
import type { RunningAttempt } from "../../services/changes/attempt.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { changedLine } from "./changes.ts";
import { canAsk } from "./keyboard.ts";
import { brief, costOf, linesOf, table } from "./lines.ts";
import { caller, callerAtHand } from "./person.ts";
import { eventPrinter, narrator, type Printer } from "./printer.ts";
import { FRAME_MS, FRAMES } from "./progress.ts";
import { isCapable, type Line, screen } from "./screen.ts";
import { outcomeOf, timeOf } from "./standings.ts";
import { resolutionIn } from "./turn.ts";

/** One attempt, as far as it has come. */
interface Lane {
  readonly say: (...lines: ReadonlyArray<Line>) => void;
  readonly narrate: Printer;
  activity: string;
  session?: Session;
  attempt?: Attempt<Session>;
}

/** Shows a race while it runs, and puts its approvals to whoever started it. */
export interface RaceView {
  readonly onEvent: (event: SessionEvent, attempt: RunningAttempt<Session>) => Effect.Effect<void, unknown>;
  readonly onAttempt: (attempt: Attempt<Session>) => void;
  /** Keeps a line for each attempt up to date on a terminal, until it is interrupted. */
  readonly draw: Effect.Effect<never>;
  /** The attempts that have ended, in the order of their labels. */
  readonly ended: () => ReadonlyArray<Attempt<Session>>;
  readonly spent: () => Spend;
}

/** Whether a terminal keeps an event above the lines that it redraws. A person's own answer is there already. */
const lasts = (event: SessionEvent): boolean =>
  event.type === "notice" || (event.type === "approval_resolved" && event.decidedBy !== "human");

const textOf = (line: Line = []): string => line.map((span) => (typeof span === "string" ? span : span[1])).join("");

const activityOf = (event: SessionEvent): string | undefined => {
  if (event.type === "tool_call") return textOf(linesOf(event)[0]?.slice(1));
  if (event.type === "thinking_delta") return "thinking";
  if (event.type === "turn_end") return "checking";
  return event.type === "turn_start" || event.type === "text_delta" ? "working" : undefined;
};

/** Makes the view of a race. With `json`, standard output gets every event. */
export const makeRaceView = Effect.fnUntraced(function* (labels: ReadonlyArray<string>, json: boolean) {
  // Events on the same terminal would scroll through the lines that are redrawn, and so would the echo of a key.
  const isLive = isCapable(process.stderr) && !(json && process.stdout.isTTY);
  const person = isLive && canAsk() && process.stdout.isTTY ? yield* callerAtHand : caller;

  /** What has to be written once a prompt is answered. The other attempts do not wait for that. */
  let backlog: Array<() => void> | undefined;
  const whenFree = (write: () => void): void => {
    if (backlog) backlog.push(write);
    else write();
  };
  const floor = yield* Semaphore.make(1);

  const lanes = new Map(
    labels.map((label): [string, Lane] => {
      const say: Lane["say"] = (...lines) =>
        whenFree(() => screen.note(...lines.map((line): Line => [["dim", `[${brief(label, 60)}] `], ...line])));
      return [label, { say, narrate: narrator(say), activity: "starting in a copy" }];
    }),
  );

  const ask = Effect.fnUntraced(
    function* (lane: Lane, session: Session, event: EventOf<"approval_requested">) {
      // It may have been settled while another attempt had the screen.
      const whole = yield* session.request(event.requestId);
      if (whole === undefined) return;
      lane.narrate(whole);
      backlog = [];
      const later = session.events({ after: event.cursor, follow: true });
      const reply = yield* Effect.raceFirst(person(event), resolutionIn(later, event));
      if (reply !== undefined) yield* session.answer(event.requestId, reply);
    },
    Effect.ensuring(
      Effect.sync(() => {
        const writes = backlog ?? [];
        backlog = undefined;
        for (const write of writes) write();
      }),
    ),
    floor.withPermits(1),
  );

  const onEvent = Effect.fnUntraced(function* (event: SessionEvent, { label, session }: RunningAttempt<Session>) {
    const lane = Object.assign(lanes.get(label) as Lane, { session });
    lane.activity = activityOf(event) ?? lane.activity;
    if (json) whenFree(() => eventPrinter(screen)(Object.assign({ label }, event)));

    if (event.type === "approval_requested" && event.answerable) yield* ask(lane, session, event);
    else if (isLive) {
      if (lasts(event)) lane.narrate(event);
    } else if (event.type === "turn_start") lane.say([["dim", `session ${session.id}`]]);
    else if (event.type === "turn_end") lane.say(...changedLine(event.changes));
    else lane.narrate(event);
    yield* screen.drained;
  });

  const onAttempt = (attempt: Attempt<Session>): void => {
    const lane = Object.assign(lanes.get(attempt.label) as Lane, { attempt });
    if (!isLive) lane.say([outcomeOf(attempt)]);
  };

  const rowsAt = (frame: number, elapsed: number): ReadonlyArray<Line> => {
    const rows = Array.from(lanes, ([label, { activity, session, attempt }]) => [
      `${attempt ? " " : FRAMES[frame % FRAMES.length]} ${brief(label, 60)}`,
      session && session.spent.costSource !== "unpriced" ? costOf(session.spent) : "",
      attempt ? outcomeOf(attempt) : activity,
    ]);
    return [...table(rows).map((row) => [row]), [["dim", `  ${timeOf(elapsed)} · Ctrl-C stops the race`]]];
  };

  const draw = Effect.gen(function* () {
    const started = performance.now();
    for (let frame = 0; ; frame++) {
      if (backlog === undefined) screen.board(rowsAt(frame, performance.now() - started));
      yield* Effect.sleep(FRAME_MS);
    }
  });

  return {
    onEvent,
    onAttempt,
    draw: isLive
      ? Effect.ensuring(
          draw,
          Effect.sync(() => screen.board([])),
        )
      : Effect.never,
    ended: () => [...lanes.values()].flatMap(({ attempt }) => attempt ?? []),
    spent: () => totalOf([...lanes.values()].flatMap(({ session }) => session?.spent ?? [])),
  } satisfies RaceView as RaceView;
});
