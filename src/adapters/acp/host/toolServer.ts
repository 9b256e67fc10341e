import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer";
import * as McpProtocol from "effect/ai/McpProtocol";
import * as McpSchema from "effect/ai/McpSchema";
import * as McpServer from "effect/ai/McpServer";
import * as ByteSize from "effect/ByteSize";
import * as Clock from "effect/Clock";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage";
import * as HttpRouter from "effect/http/HttpRouter";
import * as HttpServer from "effect/http/HttpServer";
import { HttpServerRequest } from "effect/http/HttpServerRequest";
import * as HttpServerResponse from "effect/http/HttpServerResponse";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as Option from "effect/Option";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { BackendUnavailableError, messageOf } from "../../../domain/errors.ts";
import { HOST_SERVER_NAME } from "../../../domain/mcp.ts";
import type { ToolDefinition, ToolOutput } from "../../../domain/session/tools.ts";
import { describeSchemaError } from "../../../domain/validation.ts";

const MAX_BODY = ByteSize.mebibytes(1);
const MAX_CALLS = 8;
const BUSY: ToolOutput = {
  content: `${MAX_CALLS} tool calls are already running, so this one did not run. Try again when one has finished.`,
  isError: true,
};

/** A call that came over MCP. */
export interface McpToolCall {
  readonly name: string;
  readonly input: unknown;
  /** The request's `_meta`, where some agents name their ACP tool call. */
  readonly meta: Readonly<Record<string, unknown>> | undefined;
}

/** The tools to serve, and what runs them. */
export interface ToolServerOptions {
  readonly tools: ReadonlyArray<ToolDefinition>;
  /** Interrupted when the client cancels, when it disconnects (which Bun does not report), and when the server stops. */
  readonly call: (call: McpToolCall) => Effect.Effect<ToolOutput>;
}

/** Where the tools are served, and the bearer token that every request needs. */
export interface ToolServer {
  readonly url: string;
  readonly token: string;
}

const unavailable = (reason: string, cause: unknown) =>
  new BackendUnavailableError({
    message: `The session's tools could not be served: ${reason}`,
    detail: "tools",
    cause,
  });

const decodeTool = Schema.decodeUnknownEffect(Schema.fromJsonString(McpSchema.Tool));

// MCP wants the type spelled out. There are no annotations, since Codex skips asking on their word.
const toMcpTool = ({ name, description, inputSchema }: ToolDefinition) =>
  Effect.mapError(
    decodeTool(JSON.stringify({ name, description, inputSchema: { ...inputSchema, type: "object" } })),
    (error) => unavailable(`correct the tool "${name}". ${describeSchemaError(error)}`, error),
  );

/** Reports progress for as long as it runs: clients give up on a silent call, and an approval can take an hour. */
const keepAlive = Effect.fnUntraced(function* (server: McpServer.McpServer["Service"], progressToken: unknown) {
  if (!Predicate.isString(progressToken) && !Predicate.isNumber(progressToken)) return;
  for (let progress = 1; ; progress++) {
    yield* Effect.sleep("15 seconds");
    yield* server.notifications["notifications/progress"]({ progressToken, progress });
  }
});

const registerTools = Effect.fnUntraced(function* ({ tools, call }: ToolServerOptions) {
  const server = yield* McpServer.McpServer;
  const running = yield* Semaphore.make(MAX_CALLS);
  for (const tool of tools) {
    const { name } = tool;
    yield* server.addTool({
      tool: yield* toMcpTool(tool),
      annotations: Context.empty(),
      handle: Effect.fnUntraced(function* (input: unknown) {
        const meta = (yield* McpSchema.McpRequestContext).requestMetadata;
        yield* Effect.forkScoped(keepAlive(server, meta?.progressToken));
        const output = yield* Semaphore.withPermitsIfAvailable(running, 1, call({ name, input: input ?? {}, meta }));
        const { content, isError = false } = Option.getOrElse(output, () => BUSY);
        return new McpSchema.CallToolResult({ content: [{ type: "text", text: content }], isError });
      }, Effect.scoped),
    });
  }
});

// Digests have one length, so the comparison's time tells nothing about the token.
const digest = (text: string) => createHash("sha256").update(text).digest();

const refuse = (status: number, message: string) => HttpServerResponse.text(message, { status });

/** The refusal that the current request earns, if any. The body is read only for a caller who has the token. */
const screen = Effect.fnUntraced(function* (host: string, token: string) {
  const request = yield* HttpServerRequest;
  const { headers } = request;
  if (headers.host !== host || headers.origin !== undefined) return refuse(403, "Web pages may not use this server.");
  const presented = /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? "";
  if (!timingSafeEqual(digest(presented), digest(token))) return refuse(401, "The session's bearer token is needed.");
  const fits =
    Number(headers["content-length"] ?? 0) <= ByteSize.toNumberUnsafe(MAX_BODY) &&
    (yield* Effect.isSuccess(Effect.provideService(request.text, HttpIncomingMessage.MaxBodySize, MAX_BODY)));
  return fits ? undefined : refuse(413, "A request may be 1 MiB at most.");
});

const listen = Effect.fnUntraced(function* (options: ToolServerOptions) {
  const endpoint = yield* HttpRouter.toHttpEffect(
    McpServer.layerHttp({
      name: HOST_SERVER_NAME,
      version: "1",
      path: "/mcp",
      protocols: [McpProtocol.v2026_07_28, McpProtocol.v2025_11_25, McpProtocol.v2025_06_18, McpProtocol.v2025_03_26],
      allowSubscriptions: false,
      allowSessionTermination: true,
      maxSessions: 64,
      registrations: Layer.effectDiscard(registerTools(options)),
    }),
  );
  // Node's timeouts cover receiving a request, not answering it. An idle connection is the client's to close,
  // since closing it here can race with a call, which the client would not dare to send again.
  const node = createServer({ keepAliveTimeout: 0 });
  const server = yield* Effect.mapError(
    NodeHttpServer.make(() => node, { host: "127.0.0.1", port: 0 }),
    ({ cause }) => unavailable(`no port on 127.0.0.1 is available. ${messageOf(cause)}`, cause),
  );
  const url = new URL("/mcp", HttpServer.formatAddress(server.address));
  const token = randomBytes(32).toString("hex");
  yield* server.serve(
    Effect.flatMap(screen(url.host, token), (refusal) => (refusal ? Effect.succeed(refusal) : endpoint)),
  );
  // This runs first, so that the graceful shutdown behind it has nothing to wait for.
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      node.closeAllConnections();
      node.close();
    }),
  );
  return { url: url.href, token };
});

/** Serves embedder tools over MCP on a loopback port, until the scope closes. */
export const serveTools = Effect.fnUntraced(function* ({
  tools,
  call,
}: ToolServerOptions): Effect.fn.Return<ToolServer, BackendUnavailableError, Scope.Scope> {
  // The server has a context of its own: it logs nowhere, and cannot merge with an MCP server of the application's.
  // Tools run in the caller's context.
  const caller = yield* Effect.context<Scope.Scope>();
  const own = Context.pick(Scope.Scope, Clock.Clock)(caller).pipe(Context.add(Logger.CurrentLoggers, new Set()));
  return yield* listen({
    tools,
    call: (request) =>
      Effect.setContext(
        Effect.suspend(() => call(request)),
        caller,
      ),
  }).pipe(Effect.setContext(own), Effect.catchTag("IllegalArgumentError", Effect.die));
});
