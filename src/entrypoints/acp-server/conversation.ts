import type * as Acp from "@agentclientprotocol/sdk";
import * as Context from "effect/Context";
import * as DateTime from "effect/DateTime";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { invoke } from "../../domain/callbacks.ts";
import type { SessionEvent } from "../../domain/session/events.ts";
import type { McpServer } from "../../domain/mcp.ts";
import type { SessionOptions } from "../../domain/session/options.ts";
import { fallback, type OnPermissionRequest } from "../../domain/permissions/permissions.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { type CreateError, type ResumeError, Sessions } from "../../services/sessions/Sessions.ts";
import { stringAt } from "../../adapters/acp/json.ts";
import { isGatedByClient, servesEmbedderTools } from "./mcp.ts";
import type { AcpServerOptions } from "./options.ts";
import type { Peer } from "./peer.ts";
import type { Stage } from "./turn.ts";
import { makeTranslator, type Surroundings } from "./updates.ts";

/** All that it takes to open a session, or to open it again under another profile. */
export interface Opening {
  /** A new session when omitted. */
  readonly sessionId?: string | undefined;
  readonly options: Omit<SessionOptions, "workdir"> & { readonly workdir: string };
  readonly mcpServers: ReadonlyArray<McpServer>;
}

/** A session that the client has open. */
export interface Conversation extends Stage {
  readonly opening: Opening;
  readonly surroundings: Surroundings;
  /** The model that it opened with, which the client can always go back to. */
  readonly firstModel: string | undefined;
  readonly close: Effect.Effect<void>;
}

/** Where the client would be asked about one of its own embedder tools, the call is allowed instead. */
const withClientGate = ({ options, mcpServers }: Opening): SessionOptions => {
  if (!servesEmbedderTools(mcpServers) || fallback(options.profile, options.permissions) !== "ask") return options;
  const onPermissionRequest: OnPermissionRequest = (request) =>
    invoke(() => options.onPermissionRequest?.(request)).pipe(
      Effect.map((reply) => reply ?? (isGatedByClient(request.toolCall) ? { decision: "allow" } : undefined)),
    );
  return { ...options, onPermissionRequest };
};

const commandsOf = ({ backend: { commands } }: Session): ReadonlyArray<Acp.SessionUpdate> =>
  commands ? [{ sessionUpdate: "available_commands_update", availableCommands: [...commands] }] : [];

/** Passes on what no turn carries: an agent's commands, and what it has said between turns since `openedAt`. */
const followAsides = ({ session, peer, translator }: Stage, openedAt: string) => {
  const updatesFor = (event: SessionEvent): ReadonlyArray<Acp.SessionUpdate> => {
    if (event.type !== "agent_update") return event.turnId === null ? translator.updatesFor(event) : [];
    return stringAt(event.update, "sessionUpdate") === "available_commands_update" ? commandsOf(session) : [];
  };
  return Effect.andThen(
    Effect.suspend(() => peer.update(commandsOf(session))),
    Stream.runForEach(session.events({ follow: true }), (event) =>
      event.at < openedAt ? Effect.void : peer.update(updatesFor(event)),
    ),
  );
};

/** Opens a session on a backend of its own, since the MCP servers differ from one to the next. */
export const openConversation = Effect.fnUntraced(function* <E, R>(
  opening: Opening,
  backend: AcpServerOptions<E, R>["backend"],
  peerOf: (sessionId: string) => Peer,
) {
  const { sessionId, mcpServers } = opening;
  const options = withClientGate(opening);
  const openedAt = DateTime.formatIso(yield* DateTime.now);
  const scope = yield* Scope.fork(yield* Effect.scope);
  const close = Effect.uninterruptible(Scope.close(scope, Exit.void));

  const session = yield* Effect.suspend(() =>
    Layer.build(Layer.provide(Layer.fresh(Sessions.layer), backend({ mcpServers }))),
  ).pipe(
    Effect.map(Context.get(Sessions)),
    Effect.flatMap((sessions): Effect.Effect<Session, CreateError | ResumeError, Scope.Scope> =>
      sessionId === undefined ? sessions.create(options) : sessions.resume(sessionId, options),
    ),
    Scope.provide(scope),
    Effect.onError(() => close),
  );

  const peer = peerOf(session.id);
  const surroundings = {
    workdir: opening.options.workdir,
    capabilities: peer.capabilities,
    spent: () => session.spent,
  };
  const stage = { session, peer, translator: makeTranslator(surroundings), persist: !!options.permissions?.persist };
  // A client drops updates about a session until it has the reply that opens it.
  const replied = Effect.andThen(Fiber.await(yield* Effect.fiber), Effect.yieldNow);
  yield* Effect.forkIn(Effect.andThen(replied, Effect.ignore(followAsides(stage, openedAt), { log: "Warn" })), scope);

  return {
    ...stage,
    opening: { ...opening, sessionId: session.id },
    surroundings,
    firstModel: session.backend.model,
    close,
  } satisfies Conversation as Conversation;
});
