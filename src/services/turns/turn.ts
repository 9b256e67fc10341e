import * as Cause from "effect/Cause";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Semaphore from "effect/Semaphore";
import { capabilityFor } from "../../domain/content.ts";
import { present } from "../../domain/display.ts";
import { CapabilityUnsupportedError, messageOf, TurnFailedError, TurnwiseError } from "../../domain/errors.ts";
import type { EventBody, EventOf } from "../../domain/events.ts";
import type { SendOptions } from "../../domain/options.ts";
import { outputInstruction, parseOutput } from "../../domain/output.ts";
import { finalAnswerOf, looseEnds, type Outcome, turnEnd } from "../../domain/turn.ts";
import type { BackendSession, BackendTurn, Channel } from "../../ports/AgentBackend.ts";
import type { Link } from "../transcripts/journal.ts";
import { makeRecorder, type Recorder, type RecorderOptions } from "../transcripts/recorder.ts";
import type { Stopping } from "../Stopping.ts";

/** What became of text that was sent to a running turn. */
export type SteerResult = "injected" | "queued" | "no_turn";

/** All that one turn is run with. */
export interface TurnOptions extends RecorderOptions, Pick<BackendTurn, "turnId" | "supervised" | "checkBudget"> {
  readonly backend: BackendSession;
  /** Must succeed before anything is sent. */
  readonly ready: Effect.Effect<void, TurnwiseError>;
  readonly text: string;
  /** Goes before the text, for the backend only. */
  readonly preamble: string;
  readonly send: SendOptions;
  readonly timeoutMs: number | undefined;
  /** Takes what the backend reports after the turn has ended. */
  readonly idle: Recorder;
  /** Makes the rest of the turn's channel. */
  readonly connect: (recorder: Omit<Recorder, "flush">, stopping: Stopping) => Channel;
  /** Settles the requests that are open when the turn stops. */
  readonly cancelRequests: () => void;
  /** Runs just before readers see `turn_end`. */
  readonly onEnd: (end: EventOf<"turn_end">) => void;
}

/** One turn, from `turn_start` to `turn_end`. */
export interface TurnRun {
  /** The record that the turn's events follow. */
  readonly from: Link;
  /** Runs the turn. Whatever happens in it, it ends with a `turn_end`. */
  readonly run: Effect.Effect<void>;
  /** Ends the turn this way, unless its outcome is already decided. */
  readonly stop: (outcome: Outcome) => void;
  readonly steer: (text: string) => Effect.Effect<SteerResult>;
  /** What the `output` schema made of the answer. The log has the answer's JSON, since this may be anything. */
  readonly value: () => unknown;
}

const outcomeOf = (exit: Exit.Exit<Outcome, TurnwiseError>): Outcome => {
  if (Exit.isSuccess(exit)) return exit.value;
  const cause = Cause.squash(exit.cause);
  const message = `The turn failed unexpectedly: ${messageOf(cause)}`;
  const error = cause instanceof TurnwiseError ? cause : new TurnFailedError({ message, detail: "defect", cause });
  return { status: "errored", error };
};

/** Prepares a turn. Nothing happens until `run` does. */
export const makeTurn = (options: TurnOptions): TurnRun => {
  const { turnId, backend, journal, secrets, send, supervised, checkBudget } = options;
  const from = journal.last();
  const own = makeRecorder(options, turnId);
  const stopped = Deferred.makeUnsafe<void>();
  const steering = Semaphore.makeUnsafe(1);
  const queued: Array<string> = [];
  let phase: "waiting" | "prompting" | "finishing" = "waiting";
  let recorder = own;
  let outcome: Outcome | undefined;
  let worker: Fiber.Fiber<unknown, unknown> | undefined;
  let value: unknown;

  const channel = options.connect(
    { emit: (event) => recorder.emit(event), record: (event) => recorder.record(event) },
    { isStopped: () => outcome !== undefined, stopped: Deferred.await(stopped) },
  );

  const stop = (how: Outcome): void => {
    if (outcome !== undefined) return;
    outcome = how;
    // The backend goes first: ACP wants `session/cancel` before the replies to its open requests.
    worker?.interruptUnsafe();
    Deferred.doneUnsafe(stopped, Effect.void);
    options.cancelRequests();
  };

  const checkContent = Effect.suspend(() => {
    const { capabilities } = backend.status();
    const block = send.content?.find(({ type }) => capabilityFor[type] && !capabilities[capabilityFor[type]]);
    if (block === undefined) return Effect.void;
    const message = `This backend takes no ${block.type} content. Nothing was sent.`;
    return new CapabilityUnsupportedError({ message, capability: capabilityFor[block.type] });
  });

  /** Takes the queued `steer` texts. Once there are none, the turn accepts no more. */
  const takeFollowUp = steering.withPermit(
    Effect.sync(() => {
      if (queued.length === 0) phase = "finishing";
      for (const text of queued) own.record({ type: "steer", text, delivery: "queued" });
      return queued.splice(0).join("\n\n");
    }),
  );

  const converse = Effect.gen(function* () {
    yield* options.ready;
    yield* checkContent;
    const instruction = send.output === undefined ? "" : outputInstruction(send.output);
    let prompt = options.preamble + options.text;
    let content = send.content ?? [];
    let stopReason: string | undefined;
    do {
      yield* checkBudget;
      phase = "prompting";
      ({ stopReason } = yield* backend.runTurn({
        ...channel,
        turnId,
        prompt: prompt + instruction,
        content,
        supervised,
        checkBudget,
      }));
      phase = "waiting";
      [prompt, content] = [yield* takeFollowUp, []];
    } while (prompt !== "");

    if (send.output === undefined) return { status: "completed", stopReason } satisfies Outcome;
    own.flush();
    const parsed = yield* parseOutput(send.output, finalAnswerOf(journal.eventsOf(turnId, from)));
    value = parsed.value;
    return { status: "completed", stopReason, value: parsed.json } satisfies Outcome;
  });

  const work = Effect.gen(function* () {
    if (options.timeoutMs !== undefined) {
      yield* Effect.forkChild(
        Effect.delay(
          Effect.sync(() => stop({ status: "timed_out" })),
          options.timeoutMs,
        ),
        { startImmediately: true },
      );
    }
    // The worker names itself, since a tool or a hook can cancel before the fork returns.
    const named = Effect.withFiber((fiber) => {
      worker = fiber;
      return outcome === undefined ? converse : Effect.interrupt;
    });
    stop(outcomeOf(yield* Fiber.await(yield* Effect.forkChild(named, { startImmediately: true }))));
  });

  const finish = Effect.suspend(() => {
    own.flush();
    const events = journal.eventsOf(turnId, from);
    for (const event of looseEnds(events)) own.record(event);
    recorder = options.idle;
    const end = (how: Outcome): EventBody => present(turnEnd(events, how), secrets);
    return journal.commit(turnId, end(outcome as Outcome), {
      orElse: (error) => end({ status: "errored", error }),
      settle: (event) => options.onEnd(event as EventOf<"turn_end">),
    });
  });

  const run = Effect.suspend(() => {
    options.idle.flush();
    return journal.commit(turnId, present({ type: "turn_start", prompt: options.text }, secrets));
  }).pipe(
    Effect.catch((error) => Effect.sync(() => stop({ status: "errored", error }))),
    Effect.flatMap(() => (outcome === undefined ? work : Effect.void)),
    Effect.andThen(Effect.ignore(finish)),
  );

  const steer = Effect.fnUntraced(
    function* (text: string): Effect.fn.Return<SteerResult> {
      const isOver = (): boolean => outcome !== undefined || phase === "finishing";
      if (isOver()) return "no_turn";
      const injected = phase === "prompting" && (yield* backend.steer(text));
      if (injected) recorder.record({ type: "steer", text, delivery: "injected" });
      else if (isOver()) return "no_turn";
      else queued.push(text);
      return injected ? "injected" : "queued";
    },
    (effect) => steering.withPermit(effect),
  );

  return { from, run, stop, steer, value: () => value };
};
