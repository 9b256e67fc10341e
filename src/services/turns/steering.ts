import * as Effect from "effect/Effect";
import * as Semaphore from "effect/Semaphore";
import { checkText } from "../../domain/session/options.ts";
import type { BackendSession } from "../../ports/AgentBackend.ts";
import type { Stopping } from "../approvals/decide.ts";
import type { Recorder } from "../transcripts/recorder.ts";
import type { SessionParts } from "./channel.ts";
import type { RunningTurn } from "./Turns.ts";

/** Gets text into a running turn: into the prompt that is being answered if the backend can, or else into the next one. */
export interface Steering extends Pick<RunningTurn, "steer"> {
  /** The backend's `runTurn`, open to steering while it runs. */
  readonly prompt: BackendSession["runTurn"];
  /** Takes the text that waits, as one prompt. If there is none, the turn takes no more unless it prompts again. */
  readonly takeQueue: Effect.Effect<string | undefined>;
}

/** Makes the steering of one turn. Its queue is in the log. */
export const makeSteering = (
  { journal, secrets }: SessionParts,
  backend: BackendSession,
  { record, isStopped }: Pick<Recorder, "record"> & Pick<Stopping, "isStopped">,
): Steering => {
  const lock = Semaphore.makeUnsafe(1);
  let phase: "waiting" | "prompting" | "finishing" = "waiting";
  const isOver = (): boolean => isStopped() || phase === "finishing";

  const steer = Effect.fnUntraced(function* (text: string) {
    yield* checkText(text);
    if (isOver()) return "no_turn";
    if (phase === "prompting" && (yield* backend.steer(text))) {
      record({ type: "steer", text, delivery: "injected" });
      return "injected";
    }
    if (isOver()) return "no_turn";
    journal.appendState({ type: "queued", text: secrets.scrub(text) });
    return "queued";
  });

  return {
    steer: (text) => lock.withPermit(steer(text)),
    prompt: (turn) =>
      Effect.suspend(() => {
        phase = "prompting";
        return Effect.map(backend.runTurn(turn), (result) => ((phase = "waiting"), result));
      }),
    takeQueue: lock.withPermit(
      Effect.sync(() => {
        const { queue } = journal.state();
        for (const text of queue) record({ type: "steer", text, delivery: "queued" });
        if (queue.length > 0) return queue.join("\n\n");
        phase = "finishing";
        return undefined;
      }),
    ),
  };
};
