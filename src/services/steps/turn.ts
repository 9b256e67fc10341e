import * as Context from "effect/Context";
import * as DateTime from "effect/DateTime";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Stream from "effect/Stream";
import { digestOf } from "../../domain/session/digest.ts";
import type { TurnwiseError } from "../../domain/errors.ts";
import type { EventOf, SessionEvent } from "../../domain/session/events.ts";
import { itemizer, lineOfItem } from "../../domain/workflow/items.ts";
import { parseOutput } from "../../domain/session/output.ts";
import type { Parent } from "../../domain/session/transcript.ts";
import { overspent } from "../../domain/spend/spend.ts";
import { errorOfTurn, reachedLimit } from "../../domain/workflow/stepErrors.ts";
import { checkMeasurable } from "../sessions/openBackend.ts";
import { type Caller, CurrentOverseer, type Overseer, overseerFor } from "../turns/delegation.ts";
import type { BackendInfo, Session } from "../sessions/Session.ts";
import { type AnyStep, notesOf, trustedModeOf, type TurnPlan } from "./Step.ts";
import type { Feed } from "./feed.ts";
import type { Frame } from "./frame.ts";
import type { Pool } from "./pool.ts";
import type { Requests } from "./requests.ts";

/** Runs a step on behalf of the turn that called a tool. */
export type Delegate = (
  step: AnyStep,
  input: unknown,
  caller: Caller,
  parent: Parent,
) => Effect.Effect<unknown, TurnwiseError>;

/** Set while an embedder tool of a step runs, so that a delegate joins that step's run. */
export const CallingStep = Context.Reference<Delegate | undefined>("turnwise/CallingStep", {
  defaultValue: () => undefined,
});

/** The parts of a harness that a turn reports to. */
export interface HarnessParts {
  readonly pool: Pool;
  readonly feed: Feed;
  readonly requests: Requests;
  readonly ask: (stepId: string) => Overseer["ask"];
  readonly delegateIn: (frame: Frame) => Delegate;
  /** Each agent as it was after its last turn. Only a turn shows whether a custom one reports what a budget needs. */
  readonly seen: Map<string, BackendInfo>;
}

const runOverseer = ({ thread: { budget, meter } }: Frame, ask: Overseer["ask"]): Overseer => ({
  budget,
  checkBudget: Effect.suspend(() => overspent(budget, meter.total) ?? Effect.void),
  onUsage: (usage) => meter.add(usage),
  ask,
});

/** What a step's turn is taken with. */
interface Taking {
  readonly prompt: string;
  readonly frame: Frame;
  readonly caller?: Caller | undefined;
  /** In a race, which has opened the session itself. */
  readonly racing?: {
    readonly session: Session;
    readonly oversee: (own: Overseer) => Overseer;
    readonly onEnd: (end: EventOf<"turn_end">) => void;
  };
}

/** Takes a step's turn. However it is left, the turn has ended and all its events are published. */
export const takeTurn = (
  harness: HarnessParts,
  plan: TurnPlan,
  { prompt, frame, caller, racing }: Taking,
): Effect.Effect<unknown, TurnwiseError> => {
  const { id: stepId, agentId = "native", reuse, send } = plan;
  const { thread } = frame;
  const itemsOf = itemizer(stepId, prompt);
  let began = false;

  const publish = (session: Session, sessionEvent: SessionEvent): void => {
    const event = { ...sessionEvent, stepId };
    const items = itemsOf(event);
    frame.items.push(...items);
    harness.requests.observe(event, { session, agentId, threadId: thread.threadId });
    if (event.type === "turn_end") {
      const { status, stopReason, sessionId, usage, costUsd, costSource } = event;
      const { agentSessionId } = session.backend;
      if (plan.agentId !== undefined && status === "completed") harness.seen.set(plan.agentId, session.backend);
      thread.lastStepMeta = { stepId, status, stopReason, sessionId, agentSessionId, usage, costUsd, costSource };
      racing?.onEnd(event);
    }
    // A delegate's usage is published by its caller, so that adding up the stream counts it once.
    if (plan.emit && !(caller && event.type === "usage")) harness.feed.publish({ event, items });
  };

  const start = Effect.fnUntraced(function* (session: Session) {
    const preamble = plan.loads || notesOf.get(session)?.briefed ? "" : digestOf(frame.items.map(lineOfItem));
    const overseer = caller ? overseerFor(caller, agentId) : runOverseer(frame, harness.ask(stepId));
    const turn = yield* session
      .reserve(preamble + prompt, send)
      .pipe(
        Effect.provideService(CurrentOverseer, racing?.oversee(overseer) ?? overseer),
        Effect.provideService(
          CallingStep,
          harness.delegateIn({ ...frame, held: [...frame.held, ...(reuse ? [reuse] : [])] }),
        ),
      );
    began = true;
    const reading = Stream.runForEach(turn.events, (event) => Effect.sync(() => publish(session, event)));
    return { turn, reader: yield* Effect.forkDetach(reading, { startImmediately: true }) };
  });

  /** No `turn_end` tells a reader of the streams that a step could not begin. */
  const reportFailure = Effect.fnUntraced(function* ({ code, message }: TurnwiseError) {
    if (began || !plan.emit) return;
    const envelope = {
      stepId,
      sessionId: "",
      turnId: null,
      at: DateTime.formatIso(yield* DateTime.now),
      metadata: {},
      cursor: "",
    };
    harness.feed.publish({ event: { type: "notice", level: "error", code, message, ...envelope }, items: [] });
  });

  const converse = Effect.fnUntraced(function* (session: Session, joined: boolean) {
    const notes = notesOf.get(session);
    if (notes) notes.trustedMode = trustedModeOf(plan, frame.placement);
    if (joined && Object.keys(plan.settings).length > 0) yield* session.configure(plan.settings);
    const end = yield* Effect.acquireUseRelease(
      start(session),
      ({ turn }) => turn.end,
      ({ turn, reader }) => Effect.andThen(turn.cancel, Fiber.await(reader)),
    );
    if (notes && end.status === "completed") notes.briefed = true;
    const error = errorOfTurn(stepId, end);
    if (error !== undefined) return yield* error;
    if (send.output === undefined) return end.output;
    return reachedLimit(end) ? (yield* parseOutput(send.output, end.output)).value : end.value;
  });

  const measurable = Effect.suspend(() => {
    const seen = harness.seen.get(agentId);
    return seen ? checkMeasurable(seen.kind, seen.capabilities, (caller ?? thread).budget) : Effect.void;
  });

  const turn = racing ? converse(racing.session, false) : harness.pool.use(plan, frame, converse);
  return Effect.tapError(Effect.andThen(measurable, turn), reportFailure);
};
