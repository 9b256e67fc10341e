import { pathToFileURL } from "node:url";
import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import type * as Scope from "effect/Scope";
import type { McpServer } from "../../../../domain/mcp.ts";
import type { ToolSession } from "../toolSession.ts";
import { httpTransport, sseTransport } from "./http.ts";
import { routingHeaders } from "./routing.ts";
import {
  asUnknown,
  type Fields,
  fieldsOf,
  type Receiver,
  listOf,
  makeRpc,
  McpError,
  METHOD_NOT_FOUND,
  stringOf,
  type Transport,
} from "./rpc.ts";
import { stdioTransport } from "./stdio.ts";

// Effect's client drops every notification, and a whole list or result for one odd field. Hence this one.

const LATEST = "2025-11-25";
/** Versions with a handshake. They differ only in optional fields, so one reader serves them all. */
const VERSIONS = [LATEST, "2025-06-18", "2025-03-26", "2024-11-05"];
/** The version with no handshake and no session: each request says who is asking. */
const STATELESS = "2026-07-28";
const CLIENT = { name: "turnwise", version: "1" };

/** Fails a request that takes longer than `limit`. */
export const within =
  (limit: `${number} ${"seconds" | "minutes"}`) =>
  <A, E, R>(request: Effect.Effect<A, E, R>): Effect.Effect<A, E | McpError, R> =>
    Effect.timeoutOrElse(request, {
      duration: limit,
      orElse: () => Effect.fail(new McpError({ outcome: "unknown", message: `It did not answer within ${limit}.` })),
    });

/** One session with a server. */
export interface Connection {
  readonly capabilities: Fields;
  readonly instructions: string | undefined;
  /** Whether it can run a call as a task. */
  readonly hasTasks: boolean;
  /** A call gives its tool's `inputSchema`. */
  readonly request: (method: string, params: Fields, inputSchema?: Fields) => Effect.Effect<Fields, McpError>;
  /** Whether the server still knows this session. It is asked only after a request has failed. */
  readonly isAlive: Effect.Effect<boolean>;
}

/** What a connection reports. */
export interface Listener {
  /** The server's tools may not be those that it last listed. */
  readonly onStale: () => void;
  readonly onProgress: (report: Fields) => void;
}

/**
 * Opens a stream again whenever it ends: at once, then ever more slowly while it does not last. A server that refuses
 * the first has none. One that refuses a later one may have restarted, or may not have seen the old one drop.
 */
const keepOpen = Effect.fnUntraced(function* (stream: Effect.Effect<unknown, McpError>, onRefused: () => void) {
  for (let [isFirst, wait] = [true, 0]; ; isFirst = false) {
    const [lasted, outcome] = yield* Effect.timed(
      Effect.match(stream, { onSuccess: () => "ended", onFailure: (error) => error.outcome }),
    );
    if (outcome === "refused" && isFirst) return;
    if (outcome === "refused") onRefused();
    if (Duration.toSeconds(lasted) > 10) wait = 0;
    yield* Effect.sleep(wait);
    wait = Math.min(wait * 2 + 250, 30_000);
  }
});

const refusesHandshake = ({ outcome, status }: McpError) =>
  outcome === "refused" && (status === undefined || [400, 404, 405].includes(status));

const connectOver = Effect.fnUntraced(function* (
  open: (receiver: Receiver) => Effect.Effect<Transport, McpError, Scope.Scope>,
  { features = {} }: McpServer,
  workdir: string,
  listener: Listener,
) {
  const capabilities = features.roots ? { roots: {} } : {};
  const answer = (method: unknown) => {
    if (method === "ping") return {};
    return method === "roots/list" && features.roots ? { roots: [{ uri: pathToFileURL(workdir).href }] } : undefined;
  };
  const rpc = yield* makeRpc(open, {
    answer,
    onClose: listener.onStale,
    onNotification: (method, params) => {
      if (method === "notifications/progress") listener.onProgress(params);
      if (/^notifications\/(tools\/list_changed|subscriptions\/acknowledged)$/.test(method)) listener.onStale();
    },
  });
  const { transport } = rpc;
  const explain = ({ outcome, status, code, message }: McpError) =>
    new McpError({ outcome, status, code, message: `${message}\n${transport.diagnostics?.() ?? ""}`.trim() });

  /** A stateless server asks for input by pausing the request, which then goes on with the answers. */
  const requestStateless = Effect.fnUntraced(function* (method: string, params: Fields, inputSchema?: Fields) {
    const _meta = {
      ...fieldsOf(params._meta),
      "io.modelcontextprotocol/protocolVersion": STATELESS,
      "io.modelcontextprotocol/clientInfo": CLIENT,
      "io.modelcontextprotocol/clientCapabilities": capabilities,
    };
    const send = (more?: Fields) =>
      rpc.request(method, { ...params, ...more, _meta }, routingHeaders(method, params, inputSchema));
    let result = yield* send();
    for (let pauses = 1; result.resultType === "input_required"; pauses++) {
      const answers = Record.map(fieldsOf(result.inputRequests), (asked) => answer(fieldsOf(asked).method));
      if (pauses > 10 || Object.values(answers).includes(undefined)) {
        return yield* new McpError({ outcome: "refused", message: "It asked for input that this client cannot give." });
      }
      result = yield* Effect.mapError(send({ inputResponses: answers, requestState: result.requestState }), asUnknown);
    }
    return result;
  });

  const initialize = Effect.gen(function* () {
    const greeting = yield* rpc.request("initialize", { protocolVersion: LATEST, capabilities, clientInfo: CLIENT });
    const version = stringOf(greeting.protocolVersion) ?? "no version";
    if (!VERSIONS.includes(version)) {
      const message = `It speaks ${version} of MCP, and this client speaks ${VERSIONS.join(", ")} and ${STATELESS}.`;
      return yield* new McpError({ outcome: "unsent", message });
    }
    transport.agree?.(version);
    yield* rpc.tell({ method: "notifications/initialized" });
    const request: Connection["request"] = (method, params) => rpc.request(method, params);
    // Servers announce changes that their capabilities do not promise, so the stream is opened whatever those say.
    return { greeting, request, probe: "ping", stream: transport.listen?.(listener.onStale) };
  });

  const discover = Effect.gen(function* () {
    transport.agree?.(STATELESS);
    const greeting = yield* requestStateless("server/discover", {});
    if (!listOf(greeting.supportedVersions).includes(STATELESS)) return yield* Effect.fail("unsupported");
    const stream = fieldsOf(fieldsOf(greeting.capabilities).tools).listChanged
      ? requestStateless("subscriptions/listen", { notifications: { toolsListChanged: true } })
      : undefined;
    return { greeting, request: requestStateless, probe: "server/discover", stream };
  });

  const { greeting, request, probe, stream } = yield* initialize.pipe(
    Effect.catchIf(refusesHandshake, (error) => Effect.mapError(discover, () => error)),
    within("60 seconds"),
    Effect.mapError(explain),
  );
  const offered = fieldsOf(greeting.capabilities);
  if (stream !== undefined && (features.toolChanges !== false || features.roots)) {
    yield* Effect.forkScoped(keepOpen(stream, listener.onStale));
  }

  let inDoubt = false;
  return {
    capabilities: offered,
    instructions: stringOf(greeting.instructions),
    hasTasks: Predicate.isObject(fieldsOf(fieldsOf(fieldsOf(offered.tasks).requests).tools).call),
    request: (...args) =>
      request(...args).pipe(
        Effect.tapError(() => Effect.sync(() => (inDoubt = true))),
        Effect.mapError((error) => (error.outcome === "refused" ? error : explain(error))),
      ),
    isAlive: Effect.suspend(() => {
      if (rpc.isClosed() || !inDoubt) return Effect.succeed(!rpc.isClosed());
      // The list has worked before. A server that lacks `ping` may refuse it just as it refuses a lost session.
      return request(offered.tools ? "tools/list" : probe, {}).pipe(
        Effect.match({
          onSuccess: () => true,
          onFailure: ({ outcome, status, code }) =>
            code === METHOD_NOT_FOUND || status === 429 || (outcome === "refused" && status === undefined),
        }),
        // A server that is silent may only be busy, and starting it again would lose its state.
        Effect.timeoutOrElse({ duration: "5 seconds", orElse: () => Effect.succeed(true) }),
        Effect.tap((isAlive) => Effect.sync(() => (inDoubt = !isAlive))),
      );
    }),
  } satisfies Connection;
});

/** Connects to a server, for as long as the scope lasts. */
export const connect = (
  server: McpServer,
  session: ToolSession,
  listener: Listener,
): Effect.Effect<Connection, McpError, Scope.Scope> => {
  const over = (open: Parameters<typeof connectOver>[0]) =>
    connectOver(open, server, session.context.workdir, listener);
  if (!("url" in server)) return over((receiver) => stdioTransport(server, session, receiver));
  const overSse = over((receiver) => within("60 seconds")(sseTransport(server, receiver)));
  if (server.type === "sse") return overSse;
  // A server that has only the older transport refuses a POST to the address of its stream.
  return Effect.catchIf(
    over((receiver) => httpTransport(server, receiver)),
    ({ status }) => status === 404 || status === 405,
    (error) => Effect.mapError(overSse, () => error),
  );
};
