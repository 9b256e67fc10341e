import * as Clock from "effect/Clock";
import type * as Context from "effect/Context";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { type InvalidOptionsError, SessionBusyError, SessionClosedError } from "../../domain/errors.ts";
import type { EventOf } from "../../domain/session/events.ts";
import { checkText, SendOptions } from "../../domain/session/options.ts";
import {
  type TurnEnd,
  type TurnError,
  turnErrorOf,
  type TurnEvent,
  type TurnResult,
} from "../../domain/session/result.ts";
import { NO_BRIEFING } from "../../domain/session/lineage.ts";
import type { LastTurn } from "../../domain/session/state.ts";
import type { Outcome } from "../../domain/session/turn.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Channel } from "../../ports/AgentBackend.ts";
import { makeDecisions } from "../approvals/decide.ts";
import type { Current } from "../sessions/backends.ts";
import { makeRecorder } from "../transcripts/recorder.ts";
import type { SessionParts } from "./channel.ts";
import { turnSpans } from "./spans.ts";
import { makeTurn, type TurnRun } from "./turn.ts";
import type { SteerResult, Turns } from "./Turns.ts";

/** Why a turn may not begin. */
export type SendError = InvalidOptionsError | SessionBusyError | SessionClosedError;

/** A turn that holds its session's one slot. It starts when `events`, `start` or `result` is run. */
export interface Turn<A = unknown> {
  readonly turnId: string;
  /** The turn's events, for one reader. Leaving early cancels the turn and waits for its end. */
  readonly events: Stream.Stream<TurnEvent<A>>;
  /** Starts the turn with no reader. `session.events` shows it. */
  readonly start: Effect.Effect<void>;
  /** Asks this turn to stop. It never touches a later one. */
  readonly cancel: Effect.Effect<void>;
  /** Waits for the end, without starting the turn. */
  readonly end: Effect.Effect<TurnEnd<A>>;
  /** Starts the turn and waits for it to complete. */
  readonly result: Effect.Effect<TurnResult<A>, TurnError>;
}

/** A session's one turn slot. */
export interface Slot {
  readonly idle: Omit<Channel, "callTool">;
  readonly lastTurn: () => LastTurn | undefined;
  readonly reserve: (text: string, options?: SendOptions) => Effect.Effect<Turn, SendError>;
  /** Ends the turn in the slot, if there is one. */
  readonly stop: (outcome: Outcome) => void;
  readonly steer: (text: string) => Effect.Effect<SteerResult, InvalidOptionsError>;
  readonly checkOpen: Effect.Effect<void, SessionClosedError>;
  /** Runs an operation that needs the session idle, in the slot. */
  readonly exclusive: <A, E, R>(
    operation: Effect.Effect<A, E, R>,
  ) => Effect.Effect<A, E | SessionBusyError | SessionClosedError, R>;
}

const decodeSend = decodeOptions(SendOptions, "send options");

/** Makes the slot. Closing the scope cancels what is in it and waits for that. */
export const makeSlot = Effect.fnUntraced(function* (session: SessionParts, current: Current, turns: Turns["Service"]) {
  const { sessionId, journal, secrets, inbox, context } = session;
  const clock = yield* Clock.Clock;
  const closing = Deferred.makeUnsafe<void>();
  const idle = makeRecorder(session, null);
  let occupant:
    | (Partial<Pick<TurnRun, "stop" | "steer" | "from">> & { readonly left: Effect.Effect<unknown> })
    | undefined;

  const closed = (): SessionClosedError =>
    new SessionClosedError({ message: `Session "${sessionId}" is closed. Resume it to go on.` });

  const refusal = (): SessionClosedError | SessionBusyError | undefined => {
    if (Deferred.isDoneUnsafe(closing)) return closed();
    const message = `Session "${sessionId}" is busy. Wait for its turn_end, or cancel the turn.`;
    return occupant && new SessionBusyError({ message, sessionId });
  };

  const occupy = (text: string, send: SendOptions, sender: Context.Context<never>): Turn => {
    const turnId = crypto.randomUUID();
    const ended = Deferred.makeUnsafe<TurnEnd>();
    let outcome: Outcome | undefined;
    const backend = current.backend;
    const spans = turnSpans(context, sender, {
      sessionId,
      turnId,
      backend: backend.kind,
      model: backend.session.status().model,
    });
    const onEnd = (end: EventOf<"turn_end">, how: Outcome) => {
      occupant = undefined;
      outcome = how;
      if (how.status === "completed") current.briefing = NO_BRIEFING;
      spans.observe(end);
      queueMicrotask(() => Deferred.doneUnsafe(ended, Effect.succeed(withValue(end))));
    };
    const turn = makeTurn(session, {
      turnId,
      text,
      send,
      sender,
      spans,
      backend,
      briefing: current.briefing,
      admit: turns.admit,
      idle,
      onEnd,
    });
    const withValue = (end: TurnEnd): TurnEnd => (outcome?.parsed ? { ...end, value: outcome.parsed.value } : end);

    let started = false;
    const start = (): void => {
      if (started) return;
      started = true;
      Effect.runForkWith(context)(Effect.withParentSpan(turn.run, spans.turn, { captureStackTrace: false }));
    };
    // A turn that is stopped before it starts still runs, to record its start and end and to free the slot.
    const stop = (how: Outcome): void => {
      turn.stop(how);
      start();
    };
    const cancel = Effect.sync(() => stop({ status: "cancelled" }));
    const end = Deferred.await(ended);
    occupant = { stop, steer: turn.steer, from: turn.from, left: end };

    const events = journal.read(turn.from, { follow: true }).pipe(
      Stream.filter((event) => event.turnId === turnId),
      Stream.takeUntil((event) => event.type === "turn_end"),
      Stream.map((event) => (event.type === "turn_end" ? withValue(event) : event)),
      Stream.onStart(Effect.sync(start)),
      Stream.ensuring(Effect.andThen(cancel, end)),
    );
    const result = Effect.flatMap(Effect.andThen(Effect.sync(start), end), (last) =>
      last.status === "completed"
        ? Effect.succeed(last as TurnResult<unknown>)
        : Effect.fail(turnErrorOf(last, outcome?.error)),
    );
    return { turnId, events, start: Effect.sync(start), cancel, end, result };
  };

  yield* Effect.addFinalizer(() =>
    Effect.suspend(() => {
      Deferred.doneUnsafe(closing, Effect.void);
      occupant?.stop?.({ status: "cancelled" });
      return Effect.map(occupant?.left ?? Effect.void, idle.flush);
    }),
  );

  return {
    idle: { ...makeDecisions({ clock, inbox, secrets, record: idle.record }), emit: idle.emit },
    // A `turn_end` that is still being stored may yet become an error.
    lastTurn: () => (occupant?.from?.state ?? journal.state()).lastTurn,
    reserve: Effect.fnUntraced(function* (text, given = {}) {
      const send = yield* decodeSend(given);
      yield* checkText(text, send);
      const sender = yield* Effect.context();
      return yield* refusal() ?? Effect.succeed(occupy(text, send, sender));
    }),
    stop: (outcome) => occupant?.stop?.(outcome),
    steer: (text) => Effect.suspend(() => occupant?.steer?.(text) ?? Effect.as(checkText(text), "no_turn" as const)),
    checkOpen: Effect.suspend(() => (Deferred.isDoneUnsafe(closing) ? Effect.fail(closed()) : Effect.void)),
    exclusive: (operation) =>
      Effect.acquireUseRelease(
        Effect.suspend(() => {
          const refused = refusal();
          if (refused !== undefined) return Effect.fail(refused);
          const left = Deferred.makeUnsafe<void>();
          occupant = { left: Deferred.await(left) };
          return Effect.succeed(left);
        }),
        () => Effect.raceFirst(operation, Effect.flatMap(Deferred.await(closing), closed)),
        (left) =>
          Effect.suspend(() => {
            occupant = undefined;
            return Deferred.succeed(left, undefined);
          }),
      ),
  } satisfies Slot as Slot;
});
