import { Readable, Writable } from "node:stream";
import type * as Acp from "@agentclientprotocol/sdk";
import { agent, MessageTooLargeError, ndJsonStream } from "@agentclientprotocol/sdk";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { MAX_FRAME_BYTES } from "../../adapters/acp/framing.ts";
import { stringAt } from "../../adapters/acp/json.ts";
import type { AcpTransport } from "../../adapters/acp/options.ts";
import { onAbort } from "../promise/signals.ts";
import { toRequestError } from "./errors.ts";
import { makeMethods } from "./methods.ts";
import type { AcpServerOptions } from "./options.ts";
import { makePeer } from "./peer.ts";

/** Stated before any backend is open. One that cannot take an image or a server says so when it is given one. */
const CAPABILITIES: Acp.AgentCapabilities = {
  loadSession: true,
  promptCapabilities: { image: true, embeddedContext: true },
  mcpCapabilities: { http: true, sse: true },
  sessionCapabilities: { list: {}, resume: {}, close: {}, delete: {}, systemPrompt: {} },
};

const stdio = (): AcpTransport => ({
  readable: Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>,
  writable: Writable.toWeb(process.stdout),
});

const aborted = (signal: AbortSignal): Effect.Effect<void> =>
  Effect.callback((resume) => Effect.sync(onAbort(signal, () => resume(Effect.void))));

/** Serves one client until it disconnects, and then closes its sessions. */
export const serve = Effect.fnUntraced(function* <E, R>({ transport, agentInfo, ...options }: AcpServerOptions<E, R>) {
  let capabilities: Acp.ClientCapabilities = {};
  const methods = yield* makeMethods(options, (sessionId) => makePeer(connection.client, capabilities, sessionId));

  // Scopes close in reverse: the connection, then the requests with their turns, then the sessions side by side.
  const fork = yield* FiberSet.makeRuntime();

  const handle =
    <Params, A>(method: (params: Params, withdrawn: Effect.Effect<void>) => Effect.Effect<A, unknown>) =>
    ({ params, signal }: Acp.AgentRequestContext<Params>) =>
      new Promise<A>((resolve, reject) => {
        fork(Effect.suspend(() => method(params, aborted(signal)))).addObserver((exit) =>
          exit._tag === "Success"
            ? resolve(exit.value as A)
            : reject(toRequestError(Cause.squash(exit.cause), stringAt(params, "sessionId"))),
        );
      });

  const app = agent()
    .onRequest("initialize", ({ params }) => {
      capabilities = params.clientCapabilities ?? {};
      return { protocolVersion: 1, agentCapabilities: CAPABILITIES, authMethods: [], ...(agentInfo && { agentInfo }) };
    })
    .onRequest("authenticate", () => {
      const message = "This agent has no way to log in. Give it credentials where it is started.";
      throw toRequestError(new InvalidOptionsError({ message }));
    })
    .onRequest("session/new", handle(methods.create))
    .onRequest("session/load", handle(methods.load))
    .onRequest("session/resume", handle(methods.resume))
    .onRequest("session/list", handle(methods.list))
    .onRequest("session/close", handle(methods.close))
    .onRequest("session/delete", handle(methods.delete))
    .onRequest("session/set_mode", handle(methods.setMode))
    .onRequest("session/set_config_option", handle(methods.setOption))
    .onRequest("session/prompt", handle(methods.prompt))
    // The SDK's own parser would report a malformed one on the console.
    .onNotification(
      "session/cancel",
      (params) => stringAt(params, "sessionId") ?? "",
      ({ params }) => methods.cancel(params),
    );

  const { readable, writable } = transport ?? stdio();
  const connection: Acp.AgentConnection = yield* Effect.acquireRelease(
    Effect.sync(() => app.connect(ndJsonStream(writable, readable, { maxMessageBytes: MAX_FRAME_BYTES }))),
    (open) => Effect.sync(() => open.close()),
  );
  yield* aborted(connection.signal);
  if (connection.signal.reason instanceof MessageTooLargeError) {
    const message = `The client sent a message of more than ${MAX_FRAME_BYTES / 2 ** 20} MiB, and was disconnected.`;
    return yield* new InvalidOptionsError({ message, detail: "frame_too_large" });
  }
}, Effect.scoped);
