import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as ManagedRuntime from "effect/ManagedRuntime";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import { SessionClosedError } from "../../domain/errors.ts";
import type { SessionOptions } from "../../domain/session/options.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { Sessions } from "../../services/sessions/Sessions.ts";
import { type AgentSession, type Retain, SessionBackend, toAgentSession } from "./AgentSession.ts";
import { onAbort, Signal } from "./signals.ts";
import { ExtraServices, slotsLayer } from "./slots.ts";
import { StoreInput, storeLayer } from "./stores.ts";

/** How a session is set up. None of it is stored, so a resume passes it again. `R` is what its `services` provide. */
export interface AgentSessionOptions<R = never> extends SessionOptions<NoInfer<R>> {
  readonly backend: SessionBackend;
  readonly transcriptStore: StoreInput;
  /** Services to put over the host's own, such as a `Tracer`, and those that tools and hooks require. */
  readonly services?: Layer.Layer<R> | (unknown extends R ? ExtraServices : never) | undefined;
  /** Gives up the opening, or closes the session once it is open. */
  readonly signal?: AbortSignal | undefined;
}

const decodeWiring = decodeOptions(
  Schema.Struct({
    backend: SessionBackend,
    transcriptStore: StoreInput,
    services: Schema.optional(ExtraServices),
    signal: Schema.optional(Signal),
  }),
  "session options",
);

/** Builds a runtime from the layers that an Effect application would compose, and opens one session in it. */
const open = async <R>(
  given: AgentSessionOptions<R> | undefined,
  how: (sessions: Sessions["Service"], options: SessionOptions) => Effect.Effect<Session, unknown, Scope.Scope>,
): Promise<AgentSession> => {
  const { backend, transcriptStore, services, signal, ...options } = { ...given };
  const wiring = Effect.runSync(decodeWiring({ backend, transcriptStore, services, signal }));
  const aborted = (): SessionClosedError =>
    new SessionClosedError({ message: "The signal aborted before the session was open.", cause: signal?.reason });
  if (signal?.aborted) throw aborted();

  const runtime = ManagedRuntime.make(
    Sessions.layer.pipe(
      Layer.provide([wiring.backend, storeLayer(wiring.transcriptStore)]),
      Layer.provideMerge(slotsLayer(wiring.services)),
    ),
  );
  const opening = Sessions.use((sessions) => Scope.provide(how(sessions, options as SessionOptions), runtime.scope));
  const session = await runtime.runPromise(opening, { signal }).catch(async (error: unknown) => {
    await runtime.dispose();
    throw signal?.aborted ? aborted() : error;
  });

  const context = await runtime.context();
  let users = 0;
  const retain: Retain = () => {
    users++;
    return async () => (--users === 0 ? runtime.dispose() : undefined);
  };
  const release = retain();
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closing ??= Effect.runPromiseWith(context)(session.close).finally(() => {
      stopListening();
      return release();
    }));
  const stopListening = onAbort(signal, () => void close());
  return toAgentSession(session, context, close, retain);
};

/**
 * Opens a new session. If that fails, the store is left as it was.
 *
 * @example
 * ```ts
 * import { createAgentSession, createMemoryTranscriptStore } from "turnwise";
 * import { scriptedBackend } from "turnwise/testing";
 *
 * const backend = scriptedBackend([[{ tool: { name: "Deploy" } }, { text: "Not deployed." }]]);
 * const transcriptStore = createMemoryTranscriptStore();
 * await using session = await createAgentSession({ backend, transcriptStore, profile: "ask", workdir: "." });
 * for await (const event of session.send("Ship it")) {
 *   if (event.type === "approval_requested") session.answer(event.requestId, { decision: "deny" });
 *   if (event.type === "turn_end") console.log(event.answer); // => Not deployed.
 * }
 * ```
 */
export const createAgentSession = <R = never>(options: AgentSessionOptions<R>): Promise<AgentSession> =>
  open(options, (sessions, rest) => sessions.create(rest));

/**
 * Reopens a stored session. A turn that a crash cut short is ended as `interrupted`.
 *
 * @example
 * ```ts
 * import { createAgentSession, createFileTranscriptStore, resumeAgentSession } from "turnwise";
 * import { scriptedBackend } from "turnwise/testing";
 *
 * const transcriptStore = createFileTranscriptStore(".sessions");
 * const options = { backend: scriptedBackend(["Hello."]), transcriptStore, profile: "none" } as const;
 * const first = await createAgentSession(options);
 * await first.run("Hi");
 * await first.close();
 *
 * await using again = await resumeAgentSession(first.id, options);
 * console.log(again.lastTurn?.status); // => completed
 * ```
 */
export const resumeAgentSession = <R = never>(
  sessionId: string,
  options: AgentSessionOptions<R>,
): Promise<AgentSession> => open(options, (sessions, rest) => sessions.resume(sessionId, rest));
