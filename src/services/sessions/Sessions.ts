import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
import * as Scope from "effect/Scope";
import * as Tracer from "effect/Tracer";
import {
  BackendMismatchError,
  InvalidOptionsError,
  type SessionBusyError,
  type SessionExistsError,
} from "../../domain/errors.ts";
import { concealmentIn, savedIn } from "../../domain/session/log.ts";
import { type OptionsWith, SessionOptions } from "../../domain/session/options.ts";
import type { EmbedderTool, Needs, ToolNeeds } from "../../domain/session/tools.ts";
import { isSupervised } from "../../domain/permissions/permissions.ts";
import { Secrets } from "../../domain/permissions/secrets.ts";
import { conceals } from "../../domain/permissions/stricter.ts";
import { decodeSessionId, type Tenancy } from "../../domain/session/transcript.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { AgentBackend, type OpenError, type RestoreError } from "../../ports/AgentBackend.ts";
import { JsonSchemas } from "../../ports/JsonSchemas.ts";
import { withRealPaths } from "../../ports/sessionSandbox.ts";
import type { ReadError, TranscriptStore } from "../../ports/TranscriptStore.ts";
import { Workspace } from "../../ports/Workspace.ts";
import * as Approvals from "../approvals/Approvals.ts";
import { type Hosting, watched } from "./hosting.ts";
import { openBackend } from "./openBackend.ts";
import type { WriteError } from "../transcripts/journal.ts";
import { makeSession, type Setup } from "./makeSession.ts";
import type { Session } from "./Session.ts";
import type { Origin } from "../turns/delegation.ts";
import { sessionSpan } from "../turns/spans.ts";
import * as Tools from "../tools/Tools.ts";
import { makeToolSet } from "../tools/toolSet.ts";
import { Transcripts } from "../transcripts/Transcripts.ts";
import * as Turns from "../turns/Turns.ts";

type AccessError = OpenError | RestoreError | ReadError | WriteError | SessionBusyError;

/** Why a session may not be created. */
export type CreateError = AccessError | SessionExistsError;

/** Why a session may not be resumed. */
export type ResumeError = AccessError | BackendMismatchError;

/**
 * Opens sessions on the provided backend and store. An opening that fails changes nothing in the store.
 *
 * @example
 * ```ts
 * import { Console, Effect, Layer, Schema } from "effect";
 * import { Sessions } from "turnwise/effect";
 * import { MemorySessions, ScriptedBackend } from "turnwise/testing";
 *
 * const program = Effect.gen(function* () {
 *   const session = yield* (yield* Sessions).create({ profile: "read", workdir: "/project" });
 *   const { value } = yield* session.run("Where is the bug?", { output: Schema.Struct({ file: Schema.String }) });
 *   yield* Console.log(value.file); // => auth.ts
 * });
 *
 * const layer = Layer.provide(MemorySessions.layer, ScriptedBackend.layer(['{ "file": "auth.ts" }']));
 * await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(layer)));
 * ```
 */
export class Sessions extends Context.Service<
  Sessions,
  {
    /**
     * Opens a new session. It requires what its tools and hooks do. A server passes `tenancy`, to store whose session it is,
     * and a delegate its `origin`.
     */
    readonly create: <Tool extends EmbedderTool<unknown, unknown> = never, Before = never, On = never>(
      options: OptionsWith<Tool, Before, On>,
      tenancy?: Tenancy,
      origin?: Origin,
      hosting?: Hosting,
    ) => Effect.Effect<Session, CreateError, Scope.Scope | ToolNeeds<Tool> | Needs<Before> | Needs<On>>;
    /** Reopens a stored session. A turn that a crash cut short is ended as `interrupted`. */
    readonly resume: <Tool extends EmbedderTool<unknown, unknown> = never, Before = never, On = never>(
      sessionId: string,
      options: OptionsWith<Tool, Before, On>,
      hosting?: Hosting,
    ) => Effect.Effect<Session, ResumeError, Scope.Scope | ToolNeeds<Tool> | Needs<Before> | Needs<On>>;
  }
>()("turnwise/Sessions") {
  /**
   * Sessions, `Transcripts` for reading the same store, and the `Approvals`, `Turns` and `Tools` that the sessions use. Any
   * of those three that is provided to this layer takes the place of the default.
   */
  static readonly layer: Layer.Layer<
    Sessions | Transcripts | Approvals.Approvals | Turns.Turns | Tools.Tools,
    never,
    AgentBackend | TranscriptStore | Workspace | JsonSchemas
  > = Layer.effectContext(Effect.suspend(() => make)).pipe(Layer.provideMerge(Transcripts.layer));
}

const decodeSessionOptions = decodeOptions(SessionOptions, "session options");

/** Gives an opening a scope of its own, which is closed at once if the opening fails. */
const inOwnScope = <A, E>(
  open: (scope: Scope.Closeable) => Effect.Effect<A, E, Scope.Scope>,
): Effect.Effect<A, E, Scope.Scope> =>
  Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
    Scope.provide(open(scope), scope).pipe(
      Effect.onExit((exit) => (exit._tag === "Failure" ? Scope.close(scope, exit) : Effect.void)),
    ),
  );

const make = Effect.gen(function* () {
  const provided = yield* AgentBackend;
  const workspace = yield* Workspace;
  const transcripts = yield* Transcripts;
  const schemas = yield* JsonSchemas;
  const approvals = Option.getOrElse(yield* Effect.serviceOption(Approvals.Approvals), Approvals.make);
  const turns = Option.getOrElse(yield* Effect.serviceOption(Turns.Turns), Turns.make);
  const toolRunner = Option.getOrElse(yield* Effect.serviceOption(Tools.Tools), () => Tools.make(schemas));
  // A delegate works inside a turn that was admitted already, and must not wait behind it.
  const services = Context.omit(Scope.Scope, Tracer.ParentSpan, Turns.Turns)(yield* Effect.context());

  const prepare = Effect.fnUntraced(function* (sessionId: string, options: SessionOptions, scope: Scope.Closeable) {
    const { profile, instructions, budget, sandbox, inheritHidden = true } = options;
    const span = yield* sessionSpan(sessionId, profile);
    const tools = yield* makeToolSet(toolRunner, options.tools ?? []);
    const workdir = yield* workspace.open(options.workdir);
    const context = {
      sessionId,
      profile,
      workdir,
      instructions,
      tools: tools.definitions,
      supervised: isSupervised(options),
      hidden: transcripts.paths,
      sandbox: sandbox && (yield* withRealPaths(workspace, workdir, sandbox)),
    };
    // Scopes close in reverse: the turn, then the backend with its last words, then the log and its lease.
    const storage = yield* Scope.fork(scope);
    const backends = yield* Scope.fork(scope);
    const backendScope = yield* Scope.fork(backends);
    return {
      options,
      tools,
      context,
      budget,
      inheritHidden,
      workspace,
      secrets: new Secrets(),
      transcripts,
      turns,
      approvals,
      services,
      span,
      scope,
      storage,
      backends,
      backendScope,
    } satisfies Setup;
  });

  const lease = ({ context, options, storage }: Setup, hosting: Hosting | undefined) =>
    transcripts.open(context.sessionId, options.storeTimeoutMs).pipe(
      Effect.flatMap((log) => watched(log, hosting)),
      Scope.provide(storage),
    );

  const sessions = Sessions.of({
    create: (given, tenancy, origin, hosting) =>
      inOwnScope(
        Effect.fnUntraced(function* (scope) {
          const backend = hosting?.backend ?? provided;
          const options = yield* decodeSessionOptions(given);
          const sessionId = options.sessionId ?? crypto.randomUUID();
          const setup = yield* prepare(sessionId, options, scope);
          const inherited = origin?.concealment;
          if (inherited !== undefined && conceals(inherited, setup.context.workdir)) {
            return yield* new InvalidOptionsError({
              message: `The delegate cannot work in ${setup.context.workdir}, which is hidden from its caller. Give it another cwd.`,
            });
          }
          // Even for a fresh id: it opens the store, whose files must exist before a sandbox can hide them.
          yield* transcripts.checkFree(sessionId);

          // The backend opens first, so that its failure leaves no empty session behind.
          const opened = yield* Scope.provide(openBackend(backend, setup, [], inherited), setup.backendScope);
          yield* transcripts.create(sessionId, backend.kind, tenancy, origin?.parent);
          return yield* lease(setup, hosting).pipe(
            Effect.flatMap((log) => makeSession(setup, log, opened, origin)),
            // The scope holds the lease, which has to go before the transcript can.
            Effect.onError((cause) =>
              Effect.andThen(Scope.close(scope, Exit.failCause(cause)), Effect.ignore(transcripts.delete(sessionId))),
            ),
          );
        }),
      ),

    resume: (id, given, hosting) =>
      inOwnScope(
        Effect.fnUntraced(function* (scope) {
          const backend = hosting?.backend ?? provided;
          const sessionId = yield* decodeSessionId(id);
          const options = yield* decodeSessionOptions(given);
          if ((options.sessionId ?? sessionId) !== sessionId) {
            return yield* new InvalidOptionsError({
              message: `The sessionId option is "${options.sessionId}", but the session to resume is "${sessionId}". Leave the option out.`,
            });
          }
          const setup = yield* prepare(sessionId, options, scope);
          const log = yield* lease(setup, hosting);
          if (log.state.backend !== backend.kind) {
            return yield* new BackendMismatchError({
              message: `Session "${sessionId}" runs on ${log.state.backend}, not ${backend.kind}. Resume it there, then use handOff to move it.`,
              stored: log.state.backend,
              given: backend.kind,
            });
          }
          const inherited = setup.inheritHidden ? concealmentIn(log.entries) : undefined;
          const opened = yield* Scope.provide(
            openBackend(backend, setup, savedIn(log.entries), inherited),
            setup.backendScope,
          );
          return yield* makeSession(setup, log, opened);
        }),
      ),
  });

  return Context.make(Sessions, sessions).pipe(
    Context.add(Approvals.Approvals, approvals),
    Context.add(Turns.Turns, turns),
    Context.add(Tools.Tools, toolRunner),
  );
});
