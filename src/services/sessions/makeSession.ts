import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import type * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import * as Tracer from "effect/Tracer";
import { ApplyOptions, DiffOptions, RewindOptions } from "../../domain/changes/checkpoint.ts";
import type { Concealment } from "../../domain/permissions/stricter.ts";
import { present } from "../../domain/session/display.ts";
import { briefingOf, lineageOf } from "../../domain/session/lineage.ts";
import { eventsIn, type LogEntry } from "../../domain/session/log.ts";
import {
  EventsOptions,
  ForkOptions,
  repairing,
  type SendOptions,
  type SessionOptions,
  Settings,
  Title,
} from "../../domain/session/options.ts";
import type { SessionState } from "../../domain/session/state.ts";
import { NO_SPEND } from "../../domain/spend/spend.ts";
import { looseEnds, turnEnd } from "../../domain/session/turn.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { AgentBackend } from "../../ports/AgentBackend.ts";
import { recoverCheckpoint } from "../changes/checkpointer.ts";
import { makeFiles } from "../changes/files.ts";
import type { ForkRequest } from "../changes/fork.ts";
import { rewind } from "../changes/rewind.ts";
import { type BackendSource, build, type Current, sourceOf, switchOver, withScopeFor } from "./backends.ts";
import { inOwnScope } from "./scopes.ts";
import { type BackendSetup, type OpenBackend, openBackend } from "./openBackend.ts";
import { type Journal, makeJournal } from "../transcripts/journal.ts";
import type { ForkError, Session } from "./Session.ts";
import type { ToolSet } from "../tools/toolSet.ts";
import type { OpenLog, Transcripts } from "../transcripts/Transcripts.ts";
import type { Approvals } from "../approvals/Approvals.ts";
import { makeInbox } from "../approvals/inbox.ts";
import { withoutOwnership } from "../turns/channel.ts";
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
  readonly fork: (parent: Forking, how: ForkRequest) => Effect.Effect<Session, ForkError, Scope.Scope>;
}

/** A session as a fork of it needs it. */
export interface Forking extends Pick<Setup, "options" | "place"> {
  readonly entries: ReadonlyArray<LogEntry>;
  readonly state: SessionState;
  readonly source: BackendSource;
  readonly concealment: Concealment | undefined;
}

/** The backend that a session opens on. `inherited` is what is hidden from a new delegate's caller. */
interface First {
  readonly opened: OpenBackend;
  readonly source: BackendSource;
  readonly inherited?: Concealment | undefined;
}

const decodeEvents = decodeOptions(EventsOptions, "events options");
const decodeSettings = decodeOptions(Settings, "settings");
const decodeTitle = decodeOptions(Title, "title");
const decodeDiff = decodeOptions(DiffOptions, "diff options");
const decodeTurnId = decodeOptions(Schema.String, "turnId");
const decodeRewind = decodeOptions(RewindOptions, "rewind options");
const decodeFork = decodeOptions(ForkOptions, "fork options");
const decodeApply = decodeOptions(ApplyOptions, "apply options");

/** Closes what a crash left open. */
const recover = Effect.fnUntraced(function* (journal: Journal, { state, entries }: OpenLog, { secrets, place }: Setup) {
  const turnId = state.turn?.turnId ?? null;
  for (const event of looseEnds(state, "interrupted")) journal.append(turnId, present(event, secrets));
  if (turnId === null) return;
  const changes = place.snapshots && (yield* recoverCheckpoint(place.snapshots, journal, entries, turnId));
  const events = eventsIn(entries).filter((event) => event.turnId === turnId);
  journal.append(turnId, present(turnEnd(state, events, { status: "interrupted", changes }), secrets));
});

/** Joins a leased log and an open backend into a session. */
export const makeSession = Effect.fnUntraced(function* (
  setup: Setup,
  log: OpenLog,
  { opened, source, inherited }: First,
) {
  const { options, tools, secrets, transcripts, place } = setup;
  const { sessionId, workdir } = setup.context;
  const current: Current = {
    backend: opened,
    source,
    scope: setup.backendScope,
    briefing: briefingOf(lineageOf(log.entries)),
  };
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
    { sessionId, options, tools, journal, secrets, inbox, calling, context, snapshots: place.snapshots },
    current,
    setup.turns,
  );

  const outlet = { journal, idle: slot.idle };

  for (const record of place.records) journal.appendState(record);
  if (inherited) journal.appendState({ type: "hidden", ...inherited });
  yield* recover(journal, log, setup);
  opened.connect(outlet);
  yield* synced;

  const history = transcripts.entries(sessionId, journal);
  const files = makeFiles(place, journal, history);
  /** Runs an operation on the whole log of an idle session. */
  const whileIdle = <A, E, R>(operation: (entries: ReadonlyArray<LogEntry>) => Effect.Effect<A, E, R>) =>
    slot.exclusive(Effect.flatMap(history, operation));

  const handOff = Effect.fnUntraced(function* <E, R>(layer: Layer.Layer<AgentBackend, E, R>, scope: Scope.Closeable) {
    const { concealment, kind } = current.backend;
    const backend = yield* Scope.provide(build(layer), scope);
    const next = yield* Scope.provide(openBackend(backend, setup, { saved: [] }, concealment), scope);
    const successor = { backend: next, source: yield* sourceOf(build(layer)), scope };
    const entries = yield* history;
    if (concealment !== undefined) journal.appendState({ type: "hidden", ...concealment });
    yield* switchOver(current, outlet, entries, { type: "handoff", from: kind, to: next.kind }, successor);
  });

  const fork: Session["fork"] = ({ backend: layer, ...given } = {}) =>
    inOwnScope(
      Effect.fnUntraced(function* () {
        const how = yield* decodeFork(given);
        const other = layer && { backend: yield* build(layer), source: yield* sourceOf(build(layer)) };
        // The fork's tools are this session's, and so need its services.
        const services = Context.merge(withoutOwnership(context), yield* Effect.context<Scope.Scope>());
        return yield* whileIdle((entries) => {
          const { source, backend } = current;
          const parent = { options, place, entries, source, state: journal.state(), concealment: backend.concealment };
          return Effect.provideContext(setup.fork(parent, { ...how, other }), services);
        });
      }),
    );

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
    workdir,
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
    handOff: (layer) => slot.exclusive(withScopeFor(current, setup.backends, (scope) => handOff(layer, scope))),
    diff: (given = {}) =>
      Effect.flatMap(Effect.tap(decodeDiff(given), slot.checkOpen), ({ turnId }) => files.diff(turnId)),
    rewind: (turnId, given = {}) =>
      Effect.flatMap(Effect.all([decodeTurnId(turnId), decodeRewind(given)]), ([point, how]) =>
        whileIdle((entries) => rewind({ ...outlet, setup, current, files, entries }, point, how)),
      ),
    fork,
    apply: (given = {}) =>
      Effect.flatMap(decodeApply(given), ({ dryRun = false }) => slot.exclusive(files.apply(dryRun))),
    tentatively: (effect) => slot.exclusive(files.tentatively(effect)),
    close: yield* Effect.cached(Effect.uninterruptible(Scope.close(setup.scope, Exit.void))),
  };
  return session;
});
