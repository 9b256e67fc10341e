import type * as Acp from "@agentclientprotocol/sdk";
import * as Context from "effect/Context";
import * as DateTime from "effect/DateTime";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import * as Struct from "effect/Struct";
import { invoke } from "../../domain/callbacks.ts";
import type { SessionEvent } from "../../domain/session/events.ts";
import type { McpServer } from "../../domain/mcp.ts";
import type { SessionOptions } from "../../domain/session/options.ts";
import { fallback, type OnPermissionRequest } from "../../domain/permissions/permissions.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { Sessions } from "../../services/sessions/Sessions.ts";
import { stringAt } from "../../adapters/acp/json.ts";
import { isGatedByClient, servesEmbedderTools } from "./mcp.ts";
import type { AcpServerOptions } from "./options.ts";
import type { Peer } from "./peer.ts";
import type { ClientSession } from "./turn.ts";
import { makeTranslator, type Surroundings } from "./updates.ts";

/** All that it takes to open a session, or to open it again under another profile. */
export interface Opening {
  readonly sessionId: string;
  readonly isNew: boolean;
  readonly options: Omit<SessionOptions, "workdir"> & { readonly workdir: string };
  readonly mcpServers: ReadonlyArray<McpServer>;
}

/** A session that the client has open. */
export interface Conversation extends ClientSession {
  readonly opening: Opening;
  readonly surroundings: Surroundings;
  /** The model that it opened with, which the client can always go back to. */
  readonly firstModel: string | undefined;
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
const followAsides = ({ session, peer, translator }: ClientSession, openedAt: string) => {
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
  peer: Peer,
  request: Fiber.Fiber<unknown, unknown>,
) {
  const { sessionId, isNew, mcpServers } = opening;
  const options = withClientGate(opening);
  const openedAt = DateTime.formatIso(yield* DateTime.now);
  const client = { askUser: Boolean(peer.capabilities.elicitation?.form) };
  const layer = Layer.provide(Layer.fresh(Sessions.layer), backend({ mcpServers }, client));
  const sessions = Context.get(yield* Layer.build(layer), Sessions);
  const session = yield* isNew
    ? sessions.create(Struct.assign(options, { sessionId }))
    : sessions.resume(sessionId, options);

  const surroundings = {
    workdir: session.workdir,
    capabilities: peer.capabilities,
    spent: () => session.spent,
  };
  const served = { session, peer, translator: makeTranslator(surroundings), persist: !!options.permissions?.persist };
  // A client drops updates about a session until it has the reply that opens it.
  const replied = Effect.andThen(Fiber.await(request), Effect.yieldNow);
  yield* Effect.forkScoped(Effect.andThen(replied, Effect.ignore(followAsides(served, openedAt), { log: "Warn" })));

  return {
    ...served,
    opening: { ...opening, isNew: false },
    surroundings,
    firstModel: session.backend.model,
  } satisfies Conversation as Conversation;
});
