import * as Cause from "effect/Cause";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Schema from "effect/Schema";
import * as Semaphore from "effect/Semaphore";
import { attachmentOf, capabilityFor } from "../../domain/session/content.ts";
import { present } from "../../domain/session/display.ts";
import {
  CapabilityUnsupportedError,
  InvalidOptionsError,
  messageOf,
  TurnFailedError,
  TurnwiseError,
} from "../../domain/errors.ts";
import type { EventBody, EventOf } from "../../domain/session/events.ts";
import { turnTooLarge } from "../../domain/session/limits.ts";
import type { SendOptions } from "../../domain/session/options.ts";
import { outputInstruction, parseOutput } from "../../domain/session/output.ts";
import { finalAnswerOf, looseEnds, type Outcome, outputOf, turnEnd } from "../../domain/session/turn.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { checkMeasurable, type OpenBackend } from "../sessions/openBackend.ts";
import type { Link } from "../transcripts/journal.ts";
import { makeRecorder, type Recorder } from "../transcripts/recorder.ts";
import { type ChannelTurn, makeChannel, type SessionParts } from "./channel.ts";
import type { RunningTurn, Turns } from "./Turns.ts";

/** What one turn is asked to do, and on what. */
export interface TurnRequest extends Pick<ChannelTurn, "turnId" | "send" | "spans" | "sender"> {
  readonly text: string;
  readonly backend: OpenBackend;
  /** Goes before the text, for the backend only. */
  readonly digest: string;
  readonly admit: Turns["Service"]["admit"];
  /** Takes what the backend reports after the turn has ended. */
  readonly idle: Recorder;
  /** Runs just before readers see `turn_end`. */
  readonly onEnd: (end: EventOf<"turn_end">) => void;
}

/** One turn, from `turn_start` to `turn_end`. */
export interface TurnRun extends Pick<RunningTurn, "steer"> {
  /** The record that the turn's events follow. */
  readonly from: Link;
  /** Runs the turn. Whatever happens in it, it ends with a `turn_end`. */
  readonly run: Effect.Effect<void>;
  /** Ends the turn this way, unless its outcome is already decided. */
  readonly stop: (outcome: Outcome) => void;
  /** What the `output` schema made of the answer. The log has the answer's JSON, since this may be anything. */
  readonly value: () => unknown;
}

const decodeString = decodeOptions(Schema.String, "text");

/** Refuses text that says nothing, unless blocks come with it. */
export const checkText = Effect.fnUntraced(function* (text: string, { content = [] }: SendOptions = {}) {
  if ((yield* decodeString(text)).trim() !== "" || content.length > 0) return;
  return yield* new InvalidOptionsError({ message: "The text is empty. Say what the agent should do." });
});

const checkContent = ({ session }: OpenBackend, { content = [] }: SendOptions) => {
  const { capabilities } = session.status();
  const block = content.find(({ type }) => capabilityFor[type] && !capabilities[capabilityFor[type]]);
  if (block === undefined) return Effect.void;
  const message = `This backend takes no ${block.type} content. Nothing was sent.`;
  return Effect.fail(new CapabilityUnsupportedError({ message, capability: capabilityFor[block.type] }));
};

/** Prepares a turn. Nothing happens until `run` does. What is open, queued or spent in it is in the journal's state. */
export const makeTurn = (session: SessionParts, request: TurnRequest): TurnRun => {
  const { sessionId, journal, secrets, inbox, options } = session;
  const { turnId, text, send, backend, digest, spans } = request;
  const from = journal.last();
  const onFull = (limit: number) => stop({ status: "errored", error: turnTooLarge(limit) });
  const own = makeRecorder({ journal, secrets, options, onFull, observe: spans.observe }, turnId);
  const stopped = Deferred.makeUnsafe<void>();
  const steering = Semaphore.makeUnsafe(1);
  let phase: "waiting" | "prompting" | "finishing" | "ended" = "waiting";
  let outcome: Outcome | undefined;
  let worker: Fiber.Fiber<unknown, unknown> | undefined;
  let value: unknown;

  const recorder = () => (phase === "ended" ? request.idle : own);
  const fail = (error: TurnwiseError) => Effect.sync(() => stop({ status: "errored", error }));
  const { budget, ...channel } = makeChannel(session, {
    ...request,
    emit: (event) => recorder().emit(event),
    record: (event) => recorder().record(event),
    stored: (how) => Effect.catch(journal.stored(how), fail),
    isStopped: () => outcome !== undefined,
    stopped: Deferred.await(stopped),
  });

  const run = Effect.gen(function* () {
    yield* Effect.catch(begin, fail);
    if (outcome === undefined) yield* supervise;
  }).pipe(
    Effect.catchCause((cause) => Effect.flatMap(errorOf(cause), fail)),
    Effect.andThen(() => finish),
  );

  // 1. The prompt is in the log before anything is done about it.
  const begin = Effect.suspend(() => {
    request.idle.flush();
    request.idle.renew();
    const content = send.content?.length ? send.content.map(attachmentOf) : undefined;
    return journal.commit(turnId, present({ type: "turn_start", prompt: text, content }, secrets));
  });

  // 2. The backend answers it, and then any steering that had to wait.
  const converse = Effect.gen(function* () {
    yield* request.admit({ sessionId, turnId, steer, cancel: Effect.sync(() => stop({ status: "cancelled" })) });
    // `configure` can have moved the session to a model with no price.
    yield* checkMeasurable(backend.kind, backend.session.status().capabilities, budget);
    yield* checkContent(backend, send);
    const instruction = send.output === undefined ? "" : outputInstruction(send.output);
    let next = { prompt: digest + text, content: send.content ?? [], ...(digest !== "" && { digest }) };
    let stopReason: string | undefined;
    do {
      yield* channel.checkBudget;
      phase = "prompting";
      ({ stopReason } = yield* backend.session.runTurn({
        ...channel,
        ...next,
        turnId,
        prompt: next.prompt + instruction,
      }));
      phase = "waiting";
      // Steering that the budget will not let through stays in the queue, and ends up undelivered.
      if (journal.state().queue.length > 0) yield* channel.checkBudget;
      next = { prompt: yield* takeQueue, content: [] };
    } while (next.prompt !== "");

    if (send.output === undefined) return { status: "completed", stopReason } satisfies Outcome;
    own.flush();
    const parsed = yield* parseOutput(send.output, finalAnswerOf(journal.eventsOf(turnId, from)));
    value = parsed.value;
    return { status: "completed", stopReason, value: parsed.json } satisfies Outcome;
  }).pipe(Effect.scoped);

  // 3. Whatever decided the outcome, what is still open is closed and `turn_end` is stored.
  const finish = Effect.suspend(() => {
    const how = outcome as Outcome;
    own.flush();
    for (const event of looseEnds(journal.state(), how.status)) own.record(event);
    phase = "ended";
    const [state, output] = [journal.state(), outputOf(journal.eventsOf(turnId, from))];
    const end = (ending: Outcome): EventBody => present(turnEnd(state, output, ending), secrets);
    return Effect.ignore(
      journal.commit(turnId, end(how), {
        orElse: (error) => end({ status: "errored", error }),
        settle: (event) => request.onEnd(event as EventOf<"turn_end">),
      }),
    );
  });

  /** Runs `converse` on a fiber that `stop` can interrupt, under the turn's time limit. */
  const supervise = Effect.gen(function* () {
    if (options.turnTimeoutMs !== undefined) {
      const expire = Effect.sync(() => stop({ status: "timed_out" }));
      yield* Effect.forkChild(Effect.delay(expire, options.turnTimeoutMs), { startImmediately: true });
    }
    // The worker names itself, since a tool or a hook can cancel before the fork returns.
    const named = Effect.withFiber((fiber) => {
      worker = fiber;
      return outcome === undefined ? converse : Effect.interrupt;
    });
    const exit = yield* Fiber.await(yield* Effect.forkChild(named, { startImmediately: true }));
    stop(Exit.isSuccess(exit) ? exit.value : { status: "errored", error: yield* errorOf(exit.cause) });
  });

  /** A defect is a bug, ours or a backend's. It is logged, and costs only its turn. */
  const errorOf = Effect.fnUntraced(function* (cause: Cause.Cause<unknown>) {
    const thrown = Cause.squash(cause);
    if (thrown instanceof TurnwiseError) return thrown;
    if (!Cause.hasInterruptsOnly(cause))
      yield* Effect.logError(`A turn of session "${sessionId}" met a defect. ${secrets.scrub(Cause.pretty(cause))}`);
    return new TurnFailedError({
      message: `The turn failed unexpectedly: ${messageOf(thrown)}`,
      detail: "defect",
      cause: thrown,
    });
  });

  const stop = (how: Outcome): void => {
    if (outcome !== undefined) return;
    outcome = how;
    // The backend goes first: ACP wants `session/cancel` before the replies to its open requests.
    worker?.interruptUnsafe();
    Deferred.doneUnsafe(stopped, Effect.void);
    inbox.cancelAll();
  };

  /** Takes the steering that waits. Once there is none, the turn accepts no more. */
  const takeQueue = steering.withPermit(
    Effect.sync(() => {
      const { queue } = journal.state();
      if (queue.length === 0) phase = "finishing";
      for (const queued of queue) own.record({ type: "steer", text: queued, delivery: "queued" });
      return queue.join("\n\n");
    }),
  );

  const steer: TurnRun["steer"] = Effect.fnUntraced(
    function* (added: string) {
      yield* checkText(added);
      const isOver = (): boolean => outcome !== undefined || phase === "finishing";
      if (isOver()) return "no_turn";
      const injected = phase === "prompting" && (yield* backend.session.steer(added));
      if (injected) recorder().record({ type: "steer", text: added, delivery: "injected" });
      else if (isOver()) return "no_turn";
      else journal.appendState({ type: "queued", text: secrets.scrub(added) });
      return injected ? "injected" : "queued";
    },
    (effect) => steering.withPermit(effect),
  );

  return { from, run, stop, steer, value: () => value };
};
