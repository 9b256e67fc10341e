import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import { messageOf } from "../../domain/errors.ts";

/** The client, as one session sees it. */
export interface Peer {
  readonly sessionId: string;
  readonly capabilities: Acp.ClientCapabilities;
  /** Sends updates in order, and waits until the client's stream has taken them. */
  readonly update: (updates: Iterable<Acp.SessionUpdate>) => Effect.Effect<void>;
  /** The reply is unchecked, and an error reply is its message. Interrupting it withdraws the request. */
  readonly request: <Method extends Acp.ClientRequestMethod>(
    method: Method,
    params: Acp.ClientRequestParamsByMethod[Method],
  ) => Effect.Effect<unknown, string>;
}

/** Makes a `Peer`. */
export const makePeer = (client: Acp.AgentContext, capabilities: Acp.ClientCapabilities, sessionId: string): Peer => ({
  sessionId,
  capabilities,
  update: (updates) =>
    Effect.forEach(
      updates,
      // A write that fails closes the connection, which ends everything that the client started.
      (update) => Effect.ignore(Effect.tryPromise(() => client.notify("session/update", { sessionId, update }))),
      { discard: true },
    ),
  request: (method, params) =>
    Effect.tryPromise({
      try: (cancellationSignal) => client.request(method, params, { cancellationSignal }),
      catch: messageOf,
    }),
});
