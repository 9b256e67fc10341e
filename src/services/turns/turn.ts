import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import { isReadOnly } from "../../domain/permissions/profile.ts";
import { attachmentOf, capabilityFor } from "../../domain/session/content.ts";
import { present } from "../../domain/session/display.ts";
import { CapabilityUnsupportedError } from "../../domain/errors.ts";
import type { EventBody, EventOf } from "../../domain/session/events.ts";
import type { Briefing } from "../../domain/session/lineage.ts";
import { turnTooLarge } from "../../domain/session/limits.ts";
import type { SendOptions } from "../../domain/session/options.ts";
import { outputInstruction, parseOutput } from "../../domain/session/output.ts";
import { finalAnswerOf, looseEnds, type Outcome, repairNotice, turnEnd } from "../../domain/session/turn.ts";
import { type Checkpointer, makeCheckpointer } from "../changes/checkpointer.ts";
import { checkMeasurable, type OpenBackend } from "../sessions/openBackend.ts";
import type { Link } from "../transcripts/journal.ts";
import { makeRecorder, type Recorder } from "../transcripts/recorder.ts";
import { type ChannelTurn, makeChannel, type SessionParts, type TurnChannel } from "./channel.ts";
import { makeSteering, type Steering } from "./steering.ts";
import { makeStopper, type Stopper } from "./stopper.ts";
import type { RunningTurn, Turns } from "./Turns.ts";

/** What one turn is asked to do, and on what. */
export interface TurnRequest extends Pick<ChannelTurn, "turnId" | "send" | "spans" | "sender"> {
  readonly text: string;
  readonly backend: OpenBackend;
  /** Goes before the text, for the backend only. */
  readonly briefing: Briefing;
  readonly admit: Turns["Service"]["admit"];
  /** Takes what the backend reports after the turn has ended. */
  readonly idle: Recorder;
  /** Runs just before readers see `turn_end`, so that one of them can send again at once. */
  readonly onEnd: (end: EventOf<"turn_end">, outcome: Outcome) => void;
}

/** One turn, from `turn_start` to `turn_end`. */
export interface TurnRun extends Pick<RunningTurn, "steer">, Pick<Stopper, "stop"> {
  /** The record that the turn's events follow. */
  readonly from: Link;
  /** Runs the turn. Whatever happens in it, it ends with a `turn_end`. */
  readonly run: Effect.Effect<void>;
}

/** What the steps of a turn work with. What is open, queued or spent in it is in the journal's state. */
interface TurnParts extends TurnRequest, Pick<TurnRun, "from"> {
  readonly recorder: Recorder;
  readonly stopper: Stopper;
  readonly steering: Steering;
  readonly checkpointer: Checkpointer;
  readonly channel: TurnChannel;
}

const run = Effect.fnUntraced(function* (session: SessionParts, turn: TurnParts) {
  yield* Effect.catchCause(begin(session, turn), turn.stopper.fail);
  const outcome = yield* turn.stopper.supervise(converse(session, turn));
  yield* finish(session, turn, { ...outcome, changes: yield* turn.checkpointer.end });
});

/** 1. The prompt is in the log before anything is done about it. */
const begin = ({ journal, secrets }: SessionParts, { turnId, text, send, idle }: TurnParts) =>
  Effect.suspend(() => {
    idle.flush();
    idle.renew();
    const content = send.content?.length ? send.content.map(attachmentOf) : undefined;
    return journal.commit(turnId, present({ type: "turn_start", prompt: text, content }, secrets));
  });

/** 2. The backend answers it, then any steering that had to wait, then any request for a repair. */
const converse = Effect.fnUntraced(function* ({ sessionId, journal }: SessionParts, turn: TurnParts) {
  const { turnId, send, briefing, backend, recorder, steering, stopper } = turn;
  const { budget, ...channel } = turn.channel;
  const cancel = Effect.sync(() => stopper.stop({ status: "cancelled" }));
  yield* turn.admit({ sessionId, turnId, steer: steering.steer, cancel });
  // `configure` can have moved the session to a model with no price.
  yield* checkMeasurable(backend.kind, backend.session.status().capabilities, budget);
  yield* checkContent(backend, send);
  yield* turn.checkpointer.begin;

  const instruction = send.output === undefined ? "" : outputInstruction(send.output);
  let repairs = send.repairs ?? 0;
  const { digest, notes } = briefing;
  let next = { prompt: digest + notes + turn.text, content: send.content ?? [], ...(digest !== "" && { digest }) };
  for (;;) {
    yield* channel.checkBudget;
    const { stopReason } = yield* steering.prompt({ ...channel, ...next, turnId, prompt: next.prompt + instruction });

    // Steering that the budget will not let through stays in the queue, and ends up undelivered.
    if (journal.state().queue.length > 0) yield* channel.checkBudget;
    const queued = yield* steering.takeQueue;
    if (queued !== undefined) {
      next = { prompt: queued, content: [] };
      continue;
    }

    if (send.output === undefined) return { status: "completed", stopReason } satisfies Outcome;
    recorder.flush();
    const answer = finalAnswerOf(journal.eventsOf(turnId, turn.from), Boolean(send.repairs));
    const parsed = yield* Effect.result(parseOutput(send.output, answer));
    if (Result.isSuccess(parsed)) return { status: "completed", stopReason, parsed: parsed.success } satisfies Outcome;
    if (repairs-- === 0) return yield* parsed.failure;
    yield* channel.checkBudget;
    recorder.record(repairNotice(parsed.failure));
    next = { prompt: parsed.failure.message, content: [] };
  }
}, Effect.scoped);

/** 3. Whatever decided the outcome, what is still open is closed and `turn_end` is stored. */
const finish = ({ journal, secrets }: SessionParts, turn: TurnParts, decided: Outcome): Effect.Effect<void> => {
  turn.recorder.flush();
  for (const event of looseEnds(journal.state(), decided.status)) turn.recorder.record(event);
  turn.recorder.passTo(turn.idle);
  const [state, events] = [journal.state(), journal.eventsOf(turn.turnId, turn.from)];
  let outcome = decided;
  const end = (): EventBody => present(turnEnd(state, events, outcome), secrets);
  return Effect.ignore(
    journal.commit(turn.turnId, end(), {
      orElse: (error) => ((outcome = { status: "errored", error, changes: decided.changes }), end()),
      settle: (event) => turn.onEnd(event as EventOf<"turn_end">, outcome),
    }),
  );
};

const checkContent = ({ session }: OpenBackend, { content = [] }: SendOptions) => {
  const { capabilities } = session.status();
  const block = content.find(({ type }) => capabilityFor[type] && !capabilities[capabilityFor[type]]);
  if (block === undefined) return Effect.void;
  const message = `This backend takes no ${block.type} content. Nothing was sent.`;
  return Effect.fail(new CapabilityUnsupportedError({ message, capability: capabilityFor[block.type] }));
};

/** Prepares a turn. Nothing happens until its `run` does. */
export const makeTurn = (session: SessionParts, request: TurnRequest): TurnRun => {
  const { journal, secrets, options } = session;
  const from = journal.last();
  const stopper = makeStopper(session);
  const { stop, isStopped, stopped } = stopper;
  const onFull = (limit: number) => stop({ status: "errored", error: turnTooLarge(limit) });
  const recorder = makeRecorder({ journal, secrets, options, onFull, observe: request.spans.observe }, request.turnId);
  const { emit, record } = recorder;
  const steering = makeSteering(session, request.backend.session, { record, isStopped });
  const stored: ChannelTurn["stored"] = (how) =>
    Effect.catch(journal.stored(how), (error) => stopper.fail(Cause.fail(error)));
  const writes = !isReadOnly(options.profile) || session.tools.definitions.length > 0;
  const checkpointer = makeCheckpointer(session.snapshots, { turnId: request.turnId, journal, record, stored, writes });
  const { aside } = checkpointer;
  const channel = makeChannel(session, { ...request, emit, record, stored, aside, isStopped, stopped });
  const parts = { ...request, from, recorder, stopper, steering, checkpointer, channel };
  return { from, stop, steer: steering.steer, run: run(session, parts) };
};
