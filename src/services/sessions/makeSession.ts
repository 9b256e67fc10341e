import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import * as Tracer from "effect/Tracer";
import type { Secrets } from "../../domain/permissions/secrets.ts";
import { conversationOf, digestOf } from "../../domain/session/digest.ts";
import { present } from "../../domain/session/display.ts";
import { eventsIn } from "../../domain/session/log.ts";
import {
  EventsOptions,
  repairing,
  type SendOptions,
  type SessionOptions,
  Settings,
  Title,
} from "../../domain/session/options.ts";
import { NO_SPEND } from "../../domain/spend/spend.ts";
import { looseEnds, turnEnd } from "../../domain/session/turn.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { AgentBackend } from "../../ports/AgentBackend.ts";
import { type BackendSetup, type OpenBackend, openBackend } from "./openBackend.ts";
import { type Journal, makeJournal } from "../transcripts/journal.ts";
import type { Session } from "./Session.ts";
import type { ToolSet } from "../tools/toolSet.ts";
import type { OpenLog, Transcripts } from "../transcripts/Transcripts.ts";
import type { Approvals } from "../approvals/Approvals.ts";
import { makeInbox } from "../approvals/inbox.ts";
import type { Origin } from "../turns/delegation.ts";
import { makeSlot, type Slot } from "../turns/slot.ts";
import type { Turns } from "../turns/Turns.ts";

/** A session's checked options, the services that it uses, and the scopes that hold its parts. */
export interface Setup extends BackendSetup {
  readonly options: SessionOptions;
  readonly tools: ToolSet;
  readonly transcripts: Transcripts["Service"];
  readonly turns: Turns["Service"];
  readonly approvals: Approvals["Service"];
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
const decodeTitle = decodeOptions(Title, "title");

/** What a backend that took over at a hand-off has yet to be told. */
const digestFor = ({ state: { handedOffAt = 0 }, entries }: OpenLog): string =>
  digestOf(conversationOf(eventsIn(entries.filter(({ seq }) => seq <= handedOffAt))));

/** Closes what a crash left open. */
const recover = (journal: Journal, { state, entries }: OpenLog, secrets: Secrets): void => {
  const turnId = state.turn?.turnId ?? null;
  for (const event of looseEnds(state, "interrupted")) journal.append(turnId, present(event, secrets));
  if (turnId === null) return;
  const events = eventsIn(entries).filter((event) => event.turnId === turnId);
  journal.append(turnId, present(turnEnd(state, events, { status: "interrupted" }), secrets));
};

/** Joins a leased log and an open backend into a session. */
export const makeSession = Effect.fnUntraced(function* (
  setup: Setup,
  log: OpenLog,
  opened: OpenBackend,
  origin?: Origin,
) {
  const { options, tools, secrets, transcripts } = setup;
  const { sessionId, workdir } = setup.context;
  const current = { backend: opened, digest: digestFor(log), scope: setup.backendScope };
  const inbox = makeInbox(setup.approvals);

  const journal = yield* makeJournal({
    state: log.state,
    metadata: options.metadata ?? {},
    length: log.length,
    store: log.store,
    onFailure: (error) => slot.stop({ status: "errored", error }),
  }).pipe(Scope.provide(setup.storage));
  const synced = journal.stored({ sync: true });

  const calling = {
    ...setup.context,
    scope: setup.backends,
    services: setup.services,
    concealment: () => current.backend.concealment,
  };
  const context = Context.add(yield* Effect.context(), Tracer.ParentSpan, setup.span);
  const slot: Slot = yield* makeSlot(
    { sessionId, options, tools, journal, secrets, inbox, calling, context },
    current,
    setup.turns,
  );

  if (log.length === 0) journal.appendState({ type: "session", workdir });
  if (origin?.concealment) journal.appendState({ type: "hidden", ...origin.concealment });
  recover(journal, log, secrets);
  opened.connect({ journal, idle: slot.idle });
  yield* synced;

  const handOff = Effect.fnUntraced(function* <E, R>(layer: Layer.Layer<AgentBackend, E, R>, scope: Scope.Closeable) {
    const backend = Context.get(yield* Layer.buildWithScope(layer, scope), AgentBackend);
    const { concealment } = current.backend;
    const next = yield* Scope.provide(openBackend(backend, setup, [], concealment), scope);
    const events = yield* Stream.runCollect(transcripts.live(sessionId, journal, {}));
    const previous = { ...current };
    if (concealment !== undefined) journal.appendState({ type: "hidden", ...concealment });
    // The one record is the switch: a resume follows it, and ignores what was saved before it.
    yield* journal
      .commit(
        null,
        { type: "handoff", from: previous.backend.kind, to: next.kind },
        {
          orElse: ({ message }) => ({ type: "notice", level: "error", code: "handoff_failed", message }),
          settle: (event) => {
            if (event.type !== "handoff") return;
            previous.backend.disconnect();
            Object.assign(current, { backend: next, digest: digestOf(conversationOf(events)), scope });
            next.connect({ journal, idle: slot.idle });
          },
        },
      )
      .pipe(Effect.andThen(Scope.close(previous.scope, Exit.void)), Effect.uninterruptible);
  });

  /** Reserves a turn that is cancelled, and waited for, when the scope closes. */
  const hold = (text: string, send?: SendOptions) =>
    Effect.acquireRelease(slot.reserve(text, send), (turn) => Effect.andThen(turn.cancel, turn.end));

  // The types of `value` and of the hooks' services are the caller's: `output` and the sender's context make them true.
  const turns = {
    reserve: slot.reserve,
    send: (text: string, send?: SendOptions) => Stream.unwrap(Effect.map(hold(text, send), (turn) => turn.events)),
    run: (text: string, send?: SendOptions) =>
      Effect.scoped(Effect.flatMap(hold(text, repairing(send)), (turn) => turn.result)),
  } as Pick<Session, "reserve" | "send" | "run">;

  const session: Session = {
    id: sessionId,
    get lastTurn() {
      return slot.lastTurn();
    },
    get backend() {
      return { kind: current.backend.kind, ...current.backend.session.status() };
    },
    get title() {
      return journal.state().title;
    },
    get spent() {
      return journal.state().spent ?? NO_SPEND;
    },
    ...turns,
    answer: inbox.answer,
    pending: Effect.sync(inbox.pending),
    request: (requestId) => Effect.sync(() => inbox.request(requestId)),
    cancel: Effect.sync(() => slot.stop({ status: "cancelled" })),
    events: (given = {}) =>
      Stream.unwrap(Effect.map(decodeEvents(given), (which) => transcripts.live(sessionId, journal, which))),
    steer: slot.steer,
    configure: (given) =>
      Effect.flatMap(decodeSettings(given), (settings) =>
        slot.exclusive(
          Effect.andThen(
            Effect.suspend(() => current.backend.session.configure(settings)),
            synced,
          ),
        ),
      ),
    rename: Effect.fnUntraced(function* (given) {
      const title = secrets.scrub((yield* decodeTitle(given)).trim());
      yield* slot.checkOpen;
      journal.appendState({ type: "title", title });
      yield* synced;
    }),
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
