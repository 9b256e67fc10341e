import { type AnyMessage, client, RequestError } from "@agentclientprotocol/sdk";
import * as Data from "effect/Data";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { messageOf } from "../../domain/errors.ts";
import { makeAnswers, type RequestHandler } from "./answers.ts";
import { type Frame, makeLineSplitter, MAX_FRAME_BYTES, parseFrame } from "./framing.ts";
import { RpcError } from "./host/rpcError.ts";
import { at, stringAt } from "./json.ts";
import type { Transport } from "./transport.ts";

/** The agent went away before it answered. `fate` completes the sentence "The agent …". */
export class Disconnected extends Data.TaggedError("Disconnected")<{
  readonly fate: string;
  readonly detail: "exited" | "frame_too_large";
}> {}

/** Our side of the traffic that an agent starts. Both are called in the order of the wire. */
export interface Inbound {
  readonly update: (params: unknown) => void;
  readonly request: RequestHandler;
}

/** JSON-RPC with one agent. */
export interface Connection {
  /** Sends at once. The result can be awaited any number of times, and interrupting that sends nothing. */
  readonly start: (method: string, params: unknown) => Effect.Effect<unknown, RpcError | Disconnected>;
  readonly request: (method: string, params: unknown) => Effect.Effect<unknown, RpcError | Disconnected>;
  readonly notify: (method: string, params: unknown) => void;
  /** Ends the agent's open requests, as if it had withdrawn them. */
  readonly dismissRequests: Effect.Effect<void>;
  readonly isOpen: () => boolean;
  readonly close: Effect.Effect<void>;
  readonly closed: Effect.Effect<void>;
}

const isId = (id: unknown): id is string | number => Predicate.isString(id) || Number.isFinite(id);

const isRequest = (frame: Frame | "end") => frame !== "end" && Predicate.isString(frame.method) && isId(frame.id);

/** A reply in the one form that the SDK accepts. Some agents send both fields, one of them `null`. */
const toReply = (id: string | number, { result, error }: Frame): AnyMessage => {
  if (Predicate.isNullish(error)) return { jsonrpc: "2.0", id, result: result ?? null };
  const code = at(error, "code");
  const message = stringAt(error, "message") ?? JSON.stringify(error);
  return {
    jsonrpc: "2.0",
    id,
    error: { code: Number.isInteger(code) ? Number(code) : -32603, message, data: at(error, "data") },
  };
};

/**
 * Speaks JSON-RPC over a transport. The SDK sends our messages and pairs them with their replies, and gets nothing else: it
 * would spend a task of the event loop on each frame, drop the updates that it does not know, answer noise, and log to
 * the console.
 */
export const connect = Effect.fnUntraced(function* (
  transport: Transport,
  inbound: Inbound,
): Effect.fn.Return<Connection, never, Scope.Scope> {
  const awaited = new Set<unknown>();
  let lost: Disconnected | undefined;

  let toSdk!: ReadableStreamDefaultController<AnyMessage>;
  const readable = new ReadableStream<AnyMessage>({ start: (controller) => void (toSdk = controller) });
  const write = (message: object) => transport.write(`${JSON.stringify(message)}\n`);
  const writable = new WritableStream<AnyMessage>({
    write: (message) => {
      if ("method" in message && "id" in message) awaited.add(message.id);
      write(message);
    },
  });
  const sdk = client().connect({ readable, writable });
  const closed = Effect.promise(() => sdk.closed);

  // The SDK writes a moment after it is asked to, and an answer must not overtake `session/cancel`.
  let notified = Promise.resolve();
  const answers = yield* makeAnswers(inbound.request, (reply) => {
    notified.then(() => sdk.signal.aborted || write(reply)).catch((error: unknown) => sdk.close(error));
  });
  yield* Effect.forkScoped(Effect.andThen(closed, answers.withdrawAll));

  let repliesInSdk = 0;
  const route = (frame: Frame | "end") => {
    if (sdk.signal.aborted) return;
    if (frame === "end") return toSdk.close();
    const { id, method, params } = frame;
    if (!Predicate.isString(method)) {
      if (!isId(id) || !("result" in frame || "error" in frame) || !awaited.delete(id)) return;
      repliesInSdk++;
      toSdk.enqueue(toReply(id, frame));
    } else if (isId(id)) answers.start(id, method, params);
    else if (method === "session/update") inbound.update(params);
    else if (method === "$/cancel_request") answers.withdraw(at(params, "requestId"));
  };

  // A reply can end a turn or a restore, so a request behind it waits until it has taken effect, with all that follows.
  const backlog: Array<Frame | "end"> = [];
  const receive = (frame: Frame | "end") =>
    backlog.length > 0 || (repliesInSdk > 0 && isRequest(frame)) ? void backlog.push(frame) : route(frame);
  const replied = () => {
    repliesInSdk--;
    for (const frame of backlog.splice(0)) receive(frame);
  };

  const close = Effect.sync(() => sdk.close());
  yield* Effect.addFinalizer(() => close);

  const lines = makeLineSplitter((line) => {
    const frame = parseFrame(line);
    if (frame !== undefined) receive(frame);
    else if (line.trim() !== "") transport.diagnostics.add(`${line}\n`);
  });
  const tooLarge = `sent a message of more than ${MAX_FRAME_BYTES / 2 ** 20} MiB`;
  yield* transport.output.pipe(
    Stream.runForEach((bytes) =>
      lines.push(bytes) ? Effect.void : Effect.fail(new Disconnected({ fate: tooLarge, detail: "frame_too_large" })),
    ),
    Effect.andThen(Effect.sync(lines.end)),
    Effect.andThen(transport.fate),
    Effect.catchDefect((defect) => Effect.succeed(`sent what could not be read (${messageOf(defect)})`)),
    Effect.match({ onSuccess: (fate) => new Disconnected({ fate, detail: "exited" }), onFailure: (error) => error }),
    Effect.map((error) => {
      lost = error;
      receive("end");
    }),
    Effect.forkScoped,
  );

  const start: Connection["start"] = (method, params) => {
    const reply = sdk.agent.request(method, params);
    void reply.catch(() => {}).then(() => setImmediate(replied));
    return Effect.tryPromise({
      try: () => reply,
      catch: (error) =>
        error instanceof RequestError
          ? new RpcError({ code: error.code, message: error.message, data: error.data })
          : (lost ?? new Disconnected({ fate: "was stopped", detail: "exited" })),
    });
  };
  return {
    start,
    request: (method, params) => Effect.suspend(() => start(method, params)),
    notify: (method, params) => void (notified = sdk.agent.notify(method, params).catch(() => {})),
    dismissRequests: answers.withdrawAll,
    isOpen: () => lost === undefined && !sdk.signal.aborted,
    close,
    closed,
  };
});
