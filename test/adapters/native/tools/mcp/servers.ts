import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import type { SessionEvent } from "../../../../../src/domain/session/events.ts";
import type { McpServer } from "../../../../../src/domain/mcp.ts";
import { ofType } from "../../../../support/events.ts";
import { type Setup, withTools } from "../harness.ts";

/** A real session with these servers. */
export async function withServers(mcpServers: Array<McpServer>, setup?: Setup) {
  const tools = await withTools({ ...setup, native: { mcpServers } });
  return {
    ...tools,
    /** The names of the servers' tools, as a new turn offers them. */
    offered: async () =>
      (await tools.request()).tools.map(({ name }) => name).filter((name) => name.startsWith("mcp__")),
    /** The images that the model is sent with the last result. */
    images: async () => (await tools.request()).messages.findLast((message) => message.role === "tool")?.images,
  };
}

export const noticesOf = (events: ReadonlyArray<SessionEvent>) =>
  ofType(events, "notice").map(({ code, message }) => `${code}: ${message}`);

export const until = <A>(condition: () => A | Promise<A>) => vi.waitUntil(condition, { timeout: 15_000, interval: 5 });

export async function listen(handle: (request: IncomingMessage, response: ServerResponse) => unknown) {
  const server = createServer((request, response) => void handle(request, response)).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await new Promise((resolve) => server.once("listening", resolve));
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
}

export interface Received {
  id?: number | string;
  method?: string;
  params?: Record<string, unknown>;
  result?: unknown;
  error?: unknown;
  headers: IncomingHttpHeaders;
}

/** Returns the result, or nothing if it answers by itself. */
type Method = (message: Received, response: ServerResponse) => object | void;

export const say = (text: string) => ({ content: [{ type: "text", text }] });
export const tool = (name: string, more?: object) => ({ name, inputSchema: { type: "object" }, ...more });
export const event = (message: object) => `data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`;
export const startStream = (response: ServerResponse) => {
  response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  return response;
};

/** A Streamable HTTP server with sessions, written out by hand so that it can break rules that an SDK would keep. */
export async function oddServer(methods: Record<string, Method> = {}, greeting: object = {}) {
  const state = {
    tools: [tool("go")] as Array<unknown>,
    /** Raising it is a restart. */
    session: 1,
    unknownSessionStatus: 404,
    /** Set, it is the answer to everything. */
    outageStatus: undefined as number | undefined,
    streams: [] as Array<ServerResponse>,
    received: [] as Array<Received>,
    all: (method: string) => state.received.filter((message) => message.method === method),
  };
  const handlers: Record<string, Method> = {
    initialize: () => ({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, ...greeting }),
    ping: () => ({}),
    "tools/list": () => ({ tools: state.tools }),
    "tools/call": ({ params }) => say(`Ran ${String(params?.name)}`),
    GET: (_, response) => void state.streams.push(startStream(response)),
    DELETE: (_, response) => void response.end(),
    ...methods,
  };
  const url = await listen(async (request, response) => {
    const { headers, method } = request;
    const message: Received = { ...(method === "POST" ? ((await json(request)) as object) : { method }), headers };
    if (state.outageStatus) return response.writeHead(state.outageStatus).end("Down for now");
    if (message.method !== "initialize" && headers["mcp-session-id"] !== String(state.session)) {
      return response.writeHead(state.unknownSessionStatus).end("No such session");
    }
    state.received.push(message);
    response.setHeader("mcp-session-id", state.session);
    if (method === "POST" && (message.id === undefined || !message.method)) return response.writeHead(202).end();
    const handler = handlers[message.method!];
    const reply = handler
      ? { result: handler(message, response) }
      : { error: { code: -32601, message: "No such method" } };
    if (handler && reply.result === undefined) return;
    response.setHeader("content-type", "application/json");
    return response.end(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...reply }));
  });
  return Object.assign(state, { entry: { type: "http", name: "odd", url } as const });
}
