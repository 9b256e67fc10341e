import { createServer } from "node:http";
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer";
import * as Effect from "effect/Effect";
import { formatAddress } from "effect/http/HttpServer";
import * as Scope from "effect/Scope";
import { messageOf } from "../../domain/errors.ts";
import { makeApp } from "./app.ts";
import { ListenError } from "./errors.ts";
import { BODY_TIMEOUT_MS, type HttpServerOptions, type NodeHandler } from "./options.ts";

const HEADERS_MS = 30_000;

/** Serves the API until the scope closes, and returns the server's URL. */
export const listen = Effect.fnUntraced(function* (options: HttpServerOptions) {
  const { host = "127.0.0.1", port = 0, bodyTimeoutMs = BODY_TIMEOUT_MS } = options;
  const app = yield* makeApp(options);
  // Node's own deadline covers what the API never reads: headers, and the body of a request that it has refused.
  const node = createServer({ requestTimeout: HEADERS_MS + bodyTimeoutMs, connectionsCheckingInterval: 5000 });
  // A graceful shutdown would wait for event streams, which never end. Their readers lose nothing by reconnecting.
  const server = yield* NodeHttpServer.make(() => node, { host, port, disablePreemptiveShutdown: true }).pipe(
    Effect.mapError(
      ({ cause }) =>
        new ListenError({
          message: `Cannot listen on ${host}, port ${port}: ${messageOf(cause)}. Choose another address.`,
          cause,
        }),
    ),
  );
  yield* Effect.addFinalizer(() => Effect.sync(() => node.close().closeAllConnections()));
  yield* server.serve(app);
  return formatAddress(server.address);
});

/**
 * The API as a listener for a server that is the application's. No request is interrupted when the API closes: its
 * streams end by themselves, and what comes later is answered as the `fetch` handler answers it.
 */
export const nodeHandler = (app: Effect.Success<ReturnType<typeof makeApp>>): Effect.Effect<NodeHandler> =>
  NodeHttpServer.makeHandler(app, { scope: Scope.makeUnsafe() });
