import * as Context from "effect/Context";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { InvalidOptionsError, SessionBusyError, SessionClosedError } from "../../domain/errors.ts";
import type { EventOf, SessionEvent } from "../../domain/events.ts";
import type { LastTurn } from "../../domain/log.ts";
import { SendOptions } from "../../domain/options.ts";
import type { Outcome } from "../../domain/turn.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Channel } from "../../ports/AgentBackend.ts";
import { Approvals } from "../approvals/decide.ts";
import { type Attachment, checkMeasurable } from "../sessions/openBackend.ts";
import { type Inbox, makeInbox } from "../approvals/inbox.ts";
import { makeRecorder, type RecorderOptions } from "../transcripts/recorder.ts";
import { turnSpans } from "./spans.ts";
import { makeTurn, type SteerResult, type TurnRun } from "./turn.ts";
import { type Switchboard, turnLine } from "./channel.ts";

/** Why a turn may not begin. */
export type SendError = InvalidOptionsError | SessionBusyError | SessionClosedError;

/** A turn that holds its session's one slot. It starts when `events` is run or `start` is. */
export interface Turn {
  readonly turnId: string;
  /** The turn's events, for one reader. Leaving early cancels the turn and waits for its end. */
  readonly events: Stream.Stream<SessionEvent>;
  /** Starts the turn with no reader. `session.events` shows it. */
  readonly start: Effect.Effect<void>;
  /** Asks this turn to stop. It never touches a later one. */
  readonly cancel: Effect.Effect<void>;
  /** Waits for the end, without starting the turn. */
  readonly end: Effect.Effect<EventOf<"turn_end">>;
}

/** The session whose turns are to be run. */
export interface SlotOptions extends RecorderOptions, Omit<Switchboard, "approvals" | "inbox"> {
  readonly lastTurn: LastTurn | undefined;
  /** The backend, and what it has yet to be told of the conversation. Both change at a hand-off. */
  readonly current: { attachment: Attachment; digest: string };
}

/** A session's one turn slot. */
export interface Slot {
  readonly inbox: Inbox;
  readonly idle: Omit<Channel, "callTool">;
  readonly lastTurn: () => LastTurn | undefined;
  readonly reserve: (text: string, options?: SendOptions) => Effect.Effect<Turn, SendError>;
  /** Ends the turn in the slot, if there is one. */
  readonly stop: (outcome: Outcome) => void;
  readonly steer: (text: string) => Effect.Effect<SteerResult, InvalidOptionsError>;
  /** Runs an operation that needs the session idle, in the slot. */
  readonly exclusive: <A, E, R>(
    operation: Effect.Effect<A, E, R>,
  ) => Effect.Effect<A, E | SessionBusyError | SessionClosedError, R>;
}

interface TurnsShape {
  /** @internal Closing the scope cancels what is in the slot and waits for it. */
  readonly slot: (options: SlotOptions) => Effect.Effect<Slot, never, Scope.Scope>;
}

/** Runs turns one at a time, in the order of events that every backend shares. */
export class Turns extends Context.Service<Turns, TurnsShape>()("turnwise/Turns") {
  static readonly layer: Layer.Layer<Turns, never, Approvals> = Layer.effect(
    Turns,
    Approvals.useSync((approvals) => ({ slot: (options) => makeSlot(approvals, options) })),
  );
}

const decodeSend = decodeOptions(SendOptions, "send options");
const decodeText = decodeOptions(Schema.String, "text");
const blank = (): InvalidOptionsError =>
  new InvalidOptionsError({ message: "The text is empty. Say what the agent should do." });

const makeSlot = Effect.fnUntraced(function* (approvals: Approvals["Service"], session: SlotOptions) {
  const { sessionId, options, journal, current } = session;
  const context = yield* Effect.context();
  const closing = Deferred.makeUnsafe<void>();
  const inbox = makeInbox();
  const idle = makeRecorder(session, null);
  const switchboard = { ...session, approvals, inbox };
  let lastTurn = session.lastTurn;
  let occupant: (Partial<Pick<TurnRun, "stop" | "steer">> & { readonly left: Effect.Effect<unknown> }) | undefined;

  const closed = (): SessionClosedError =>
    new SessionClosedError({ message: `Session "${sessionId}" is closed. Resume it to go on.` });

  const refusal = (): SessionClosedError | SessionBusyError | undefined => {
    if (Deferred.isDoneUnsafe(closing)) return closed();
    const message = `Session "${sessionId}" is busy. Wait for its turn_end, or cancel the turn.`;
    return occupant && new SessionBusyError({ message });
  };

  const occupy = (text: string, send: SendOptions, sender: Context.Context<never>): Turn => {
    const turnId = crypto.randomUUID();
    const ended = Deferred.makeUnsafe<EventOf<"turn_end">>();
    const { kind, session: backend } = current.attachment;
    const spans = turnSpans(context, { sessionId, turnId, backend: kind, model: backend.status().model });
    const line = turnLine(switchboard, { turnId, send, spans }, sender);
    const turn = makeTurn({
      ...session,
      ...line,
      turnId,
      text,
      send,
      idle,
      backend,
      observe: spans.observe,
      // `configure` can have moved the session to a model with no price.
      ready: Effect.suspend(() =>
        checkMeasurable(current.attachment.kind, current.attachment.session.status().capabilities, line.budget),
      ),
      preamble: current.digest,
      timeoutMs: options.turnTimeoutMs,
      cancelRequests: inbox.cancelAll,
      onEnd: (end) => {
        if (end.status === "completed") current.digest = "";
        lastTurn = { turnId, status: end.status };
        occupant = undefined;
        spans.observe(end);
        queueMicrotask(() => Deferred.doneUnsafe(ended, Effect.succeed(withValue(end))));
      },
    });
    const withValue = (end: EventOf<"turn_end">): EventOf<"turn_end"> =>
      "value" in end ? { ...end, value: turn.value() } : end;

    let started = false;
    const start = (): void => {
      if (started) return;
      started = true;
      Effect.runForkWith(context)(Effect.withParentSpan(turn.run, spans.turn));
    };
    // A turn that is stopped before it starts still runs, to record its start and end and to free the slot.
    const stop = (outcome: Outcome): void => {
      turn.stop(outcome);
      start();
    };
    const cancel = Effect.sync(() => stop({ status: "cancelled" }));
    const end = Deferred.await(ended);
    occupant = { stop, steer: turn.steer, left: end };

    const events = journal.read(turn.from, { follow: true }).pipe(
      Stream.filter((event) => event.turnId === turnId),
      Stream.takeUntil((event) => event.type === "turn_end"),
      Stream.map((event) => (event.type === "turn_end" ? withValue(event) : event)),
      Stream.onStart(Effect.sync(start)),
      Stream.ensuring(Effect.andThen(cancel, end)),
    );
    return { turnId, events, start: Effect.sync(start), cancel, end };
  };

  yield* Effect.addFinalizer(() =>
    Effect.suspend(() => {
      Deferred.doneUnsafe(closing, Effect.void);
      occupant?.stop?.({ status: "cancelled" });
      return Effect.map(occupant?.left ?? Effect.void, idle.flush);
    }),
  );

  return {
    inbox,
    idle: { ...approvals.desk({ inbox, record: idle.record }), emit: idle.emit },
    lastTurn: () => lastTurn,
    reserve: Effect.fnUntraced(function* (text, given = {}) {
      const send = yield* decodeSend(given);
      if ((yield* decodeText(text)).trim() === "" && !send.content?.length) return yield* blank();
      const sender = yield* Effect.context();
      return yield* refusal() ?? Effect.succeed(occupy(text, send, sender));
    }),
    stop: (outcome) => occupant?.stop?.(outcome),
    steer: Effect.fnUntraced(function* (text) {
      if ((yield* decodeText(text)).trim() === "") return yield* blank();
      return yield* occupant?.steer?.(text) ?? Effect.succeed("no_turn" as const);
    }),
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
