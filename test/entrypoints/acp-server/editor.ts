import { EventEmitter, once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { makeLineSplitter } from "../../../src/adapters/acp/framing.ts";
import { createAcpLoopbackPair } from "../../../src/adapters/acp/loopback.ts";
import { createMemoryTranscriptStore, type SessionBackend } from "../../../src/index.ts";
import { serveAcp, type ServeAcpOptions } from "../../../src/entrypoints/acp-server/layer.ts";
import { tempDir } from "../../support/temp.ts";
import { watchFrames } from "../../adapters/acp/frames.ts";

/** Starts a server on one end of a pipe, and checks each frame that it sends against ACP's schema. */
export function startServer(options: Omit<ServeAcpOptions, "transport">) {
  const { client, agent } = createAcpLoopbackPair();
  // The watcher checks the side that it calls the client, which here is the server.
  const { sent, problems, fromClient: fromServer, fromAgent: toServer } = watchFrames();
  const tap = (see: (bytes: Uint8Array) => void) =>
    new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, controller) {
        see(bytes);
        controller.enqueue(bytes);
      },
    });
  const served = serveAcp({ ...options, transport: { ...agent, readable: agent.readable.pipeThrough(tap(toServer)) } });
  served.catch(() => {});
  const close = async () => {
    await client.close();
    await served.catch(() => {});
  };
  const transport = { readable: client.readable.pipeThrough(tap(fromServer)), writable: client.writable, close };
  return { transport, served, sent, problems };
}

const CAPABLE = { session: { notices: {}, compaction: {} }, elicitation: { form: {} } };
export const text = (text: string) => ({ type: "text", text });
export const selected = (optionId: string) => ({ outcome: { outcome: "selected", optionId } });

type Options = Partial<ServeAcpOptions> & { capabilities?: object; cwd?: string };

/** A client that speaks raw JSON-RPC, so that a test sees and controls every frame. It has sent `initialize`. */
export async function connect(
  backend: SessionBackend,
  { capabilities = CAPABLE, cwd = tempDir(), ...given }: Options = {},
) {
  const options = {
    backend: () => backend,
    profile: "ask" as const,
    transcriptStore: createMemoryTranscriptStore(),
    ...given,
  };
  const { transport, served, problems } = startServer(options);
  onTestFinished(async () => {
    await transport.close();
    expect(problems).toEqual([]);
  });

  const frames: Array<any> = [];
  const arrivals = new EventEmitter();
  const lines = makeLineSplitter((line) => arrivals.emit("frame", frames.push(JSON.parse(line))));
  void transport.readable.pipeTo(new WritableStream({ write: (bytes) => void lines.push(bytes) }));
  const writer = transport.writable.getWriter();
  const write = (data: string) => void writer.write(new TextEncoder().encode(data)).catch(() => {});
  const send = (frame: object) => write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);

  const taken = new Set<unknown>();
  /** Waits for a frame that no earlier call has returned. */
  async function next(matches: (frame: any) => boolean) {
    for (;;) {
      const frame = frames.find((each) => !taken.has(each) && matches(each));
      if (frame && taken.add(frame)) return frame;
      await once(arrivals, "frame");
    }
  }

  let lastId = 0;
  /** Resolves with the result, and rejects with the error object. */
  function request(method: string, params: unknown, id = `r${++lastId}`) {
    send({ id, method, params });
    return next((frame) => frame.id === id).then(({ result, error }) => (error ? Promise.reject(error) : result));
  }

  const updates = (kind?: string) =>
    frames.flatMap(({ method, params }) =>
      method === "session/update" && params.update.sessionUpdate === (kind ?? params.update.sessionUpdate)
        ? [params.update]
        : [],
    );

  /** The calls that are about one session. */
  const session = (sessionId: string) => ({
    id: sessionId,
    call: (method: string, params?: object) => request(`session/${method}`, { sessionId, ...params }),
    load: (params?: object) => request("session/load", { sessionId, cwd, mcpServers: [], ...params }),
    prompt: (prompt: string | Array<object> = "Go", id?: string) =>
      request("session/prompt", { sessionId, prompt: typeof prompt === "string" ? [text(prompt)] : prompt }, id),
    cancel: () => send({ method: "session/cancel", params: { sessionId } }),
  });

  return {
    greeting: await request("initialize", { protocolVersion: 1, clientCapabilities: capabilities }),
    cwd,
    store: options.transcriptStore,
    served,
    frames,
    problems,
    write,
    send,
    next,
    request,
    updates,
    session,
    disconnect: transport.close,
    async open(params?: object) {
      const opened = await request("session/new", { cwd, mcpServers: [], ...params });
      return { ...session(opened.sessionId), opened };
    },
    /** Waits for an update of this kind. */
    update: async (kind: string) => (await next(({ params }) => params?.update?.sessionUpdate === kind)).params.update,
    /** Waits for a request of the server's. */
    async asked(method = "session/request_permission") {
      const { id, params } = await next((frame) => frame.method === method);
      return { id, ...params, reply: (result: unknown) => send({ id, result }) };
    },
    said: () =>
      updates("agent_message_chunk")
        .map(({ content }) => content.text)
        .join(""),
  };
}
