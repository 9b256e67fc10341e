import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import type { Attempt } from "../../domain/changes/race.ts";
import type { TurnwiseError } from "../../domain/errors.ts";
import type { TurnEnd } from "../../domain/session/result.ts";
import { StepFailedError } from "../../domain/workflow/stepErrors.ts";
import type { Entrant } from "../changes/attempt.ts";
import { runRace } from "../changes/race.ts";
import type { Session } from "../sessions/Session.ts";
import type { Frame } from "./frame.ts";
import type { BestOfResult, RacePlan, StepSession, TurnPlan } from "./Step.ts";
import { type HarnessParts, takeTurn } from "./turn.ts";

const whyNot = ({ label, error, check, diff }: Attempt<unknown>): string => {
  if (error !== undefined) return `${label}: ${error.message}`;
  if (check?.passed === false) return `${label} did not pass the check.`;
  return diff?.files.length === 0 ? `${label} changed nothing.` : `${label} was not picked.`;
};

/** Races a step's turns and applies the winner. Later steps hear only of that one's turn. */
export const takeBest = Effect.fnUntraced(function* (
  harness: HarnessParts,
  plan: RacePlan,
  frame: Frame,
  promptOf: (turn: TurnPlan) => Effect.Effect<string, TurnwiseError>,
) {
  const { id, steps, session: options, host, ...rules } = plan;
  const sessions = new Map<StepSession, Session>();
  /** What each attempt leaves to the run if it wins. */
  const legacies = new Map<string, () => unknown>();

  const entrantOf = (turn: TurnPlan, prompt: string): Entrant<StepSession> => ({
    label: turn.id,
    open: (watch) => turn.open(frame.placement, { options, watch }),
    play: Effect.fnUntraced(function* (session, oversee) {
      const [items, known] = [[...frame.items], frame.items.length];
      let ended: { readonly end: TurnEnd; readonly meta: Frame["thread"]["lastStepMeta"] } | undefined;
      const onEnd = (end: TurnEnd) => void (ended = { end, meta: frame.thread.lastStepMeta });
      const taken = yield* Effect.result(
        takeTurn(harness, turn, { prompt, frame: { ...frame, items }, racing: { session, oversee, onEnd } }),
      );
      if (ended === undefined) return yield* Effect.fromResult(taken as Result.Failure<never, TurnwiseError>);
      const { end, meta } = ended;
      legacies.set(turn.id, () => {
        for (const item of items.slice(known)) frame.items.push(item);
        frame.thread.lastStepMeta = meta;
        return Result.getOrUndefined(taken);
      });
      return { end, error: Result.isFailure(taken) ? taken.failure : undefined };
    }),
  });

  const present = (session: Session): StepSession => {
    const seen = { id: session.id, workdir: session.workdir };
    sessions.set(seen, session);
    return seen;
  };

  const entrants = yield* Effect.forEach(steps, (turn) => Effect.map(promptOf(turn), (text) => entrantOf(turn, text)));
  const race = yield* runRace({ ...rules, ...(yield* host), entrants, present });
  const { winner, attempts } = race;
  const session = winner && sessions.get(winner.session);
  if (winner === undefined || session === undefined) {
    const message = `Step "${id}" has no winner. ${attempts.map(whyNot).join(" ")}`;
    return yield* new StepFailedError({ message, detail: "no_winner", cause: attempts });
  }
  const { applied, conflicts, skipped } = yield* session.apply();
  if (conflicts.length > 0) {
    const message = `Step "${id}" could not apply "${winner.label}", since the workdir has changed meanwhile: ${conflicts.join(", ")}.`;
    return yield* new StepFailedError({ message, detail: "conflict", cause: attempts });
  }
  const output = legacies.get(winner.label)?.();
  return { output, applied, skipped, winner, attempts, spent: race.spent } satisfies BestOfResult<unknown>;
}, Effect.scoped);
