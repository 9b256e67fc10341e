import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type * as Tracer from "effect/Tracer";
import { conversationOf, digestOf } from "../../domain/digest.ts";
import { present } from "../../domain/display.ts";
import { EventsOptions, type SessionOptions, Settings } from "../../domain/options.ts";
import { looseEnds, turnEnd } from "../../domain/turn.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { AgentBackend } from "../../ports/AgentBackend.ts";
import { attach, type Attachment, type AttachOptions } from "./openBackend.ts";
import { makeJournal } from "../transcripts/journal.ts";
import type { Session } from "./Session.ts";
import type { ToolSet } from "../tools/Tools.ts";
import type { OpenLog, Transcripts } from "../transcripts/Transcripts.ts";
import type { Slot, Turns } from "../turns/Turns.ts";

/** A session's checked options, the services that it uses, and the scopes that hold its parts. */
export interface Setup extends AttachOptions {
  readonly options: SessionOptions;
  readonly tools: ToolSet;
  readonly transcripts: Transcripts["Service"];
  readonly turns: Turns["Service"];
  /** What `Sessions` was built with. */
  readonly services: Context.Context<never>;
  readonly span: Tracer.Span;
  /** The whole session. */
  readonly scope: Scope.Closeable;
  /** The lease and the journal. */
  readonly storage: Scope.Scope;
  /** The parent of each backend's scope. */
  readonly backends: Scope.Scope;
  readonly backendScope: Scope.Closeable;
}

const decodeEvents = decodeOptions(EventsOptions, "events options");
const decodeSettings = decodeOptions(Settings, "settings");

/** Joins a leased log and an open backend into a session. */
export const makeSession = Effect.fnUntraced(function* (setup: Setup, log: OpenLog, attachment: Attachment) {
  const { options, tools, secrets, transcripts } = setup;
  const { sessionId, workdir } = setup.context;
  const { unfinished, meter, digest } = log.standing;
  const current = { attachment, digest, scope: setup.backendScope };

  const journal = yield* makeJournal({
    sessionId,
    metadata: options.metadata ?? {},
    length: log.length,
    store: log.store,
    onFailure: (error) => slot.stop({ status: "errored", error }),
  }).pipe(Scope.provide(setup.storage));

  const lastTurn = unfinished ? ({ turnId: unfinished.turnId, status: "interrupted" } as const) : log.standing.lastTurn;
  const slot: Slot = yield* setup.turns
    .slot({
      sessionId,
      calling: { ...setup.context, scope: setup.backends, services: setup.services },
      options,
      tools,
      journal,
      secrets,
      meter,
      lastTurn,
      current,
    })
    .pipe(Effect.withParentSpan(setup.span));

  if (log.length === 0) journal.appendState({ type: "session", workdir });
  if (unfinished !== undefined) {
    const { turnId, events } = unfinished;
    for (const event of [...looseEnds(events), turnEnd(events, { status: "interrupted" })]) {
      journal.append(turnId, present(event, secrets));
    }
  }
  attachment.connect({ journal, idle: slot.idle });
  yield* journal.flush;

  const handOff = Effect.fnUntraced(function* <E, R>(layer: Layer.Layer<AgentBackend, E, R>, scope: Scope.Closeable) {
    const backend = Context.get(yield* Layer.buildWithScope(layer, scope), AgentBackend);
    const next = yield* Scope.provide(attach(backend, setup, []), scope);
    const events = yield* Stream.runCollect(transcripts.live(sessionId, journal, {}));
    const previous = { ...current };
    // The one record is the switch: a resume follows it, and ignores what was saved before it.
    yield* journal
      .commit(
        null,
        { type: "handoff", from: previous.attachment.kind, to: next.kind },
        {
          orElse: ({ message }) => ({ type: "notice", level: "error", code: "handoff_failed", message }),
          settle: (event) => {
            if (event.type !== "handoff") return;
            previous.attachment.disconnect();
            Object.assign(current, { attachment: next, digest: digestOf(conversationOf(events)), scope });
            next.connect({ journal, idle: slot.idle });
          },
        },
      )
      .pipe(Effect.andThen(Scope.close(previous.scope, Exit.void)), Effect.uninterruptible);
  });

  const reserve = slot.reserve;
  const session: Session = {
    id: sessionId,
    get lastTurn() {
      return slot.lastTurn();
    },
    get backend() {
      return { kind: current.attachment.kind, ...current.attachment.session.status() };
    },
    get spent() {
      return meter.total;
    },
    reserve,
    send: (text, send) =>
      Stream.unwrap(
        Effect.map(
          Effect.acquireRelease(reserve(text, send), (turn) => Effect.andThen(turn.cancel, turn.end)),
          (turn) => turn.events,
        ),
      ),
    answer: slot.inbox.answer,
    pending: Effect.sync(slot.inbox.pending),
    cancel: Effect.sync(() => slot.stop({ status: "cancelled" })),
    events: (given = {}) =>
      Stream.unwrap(Effect.map(decodeEvents(given), (which) => transcripts.live(sessionId, journal, which))),
    steer: slot.steer,
    configure: (given) =>
      Effect.flatMap(decodeSettings(given), (settings) =>
        slot.exclusive(
          Effect.andThen(
            Effect.suspend(() => current.attachment.session.configure(settings)),
            journal.flush,
          ),
        ),
      ),
    handOff: (layer) =>
      slot.exclusive(
        Effect.acquireUseRelease(
          Scope.fork(setup.backends),
          (scope) => handOff(layer, scope),
          (scope, exit) => (current.scope === scope ? Effect.void : Scope.close(scope, exit)),
        ),
      ),
    close: yield* Effect.cached(Effect.uninterruptible(Scope.close(setup.scope, Exit.void))),
  };
  return session;
});
