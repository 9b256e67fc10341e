import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Predicate from "effect/Predicate";
import * as Queue from "effect/Queue";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import type { McpServer } from "../../../../domain/mcp.ts";
import type { ToolSession } from "../toolSession.ts";
import { connect, type Connection, within } from "./connection.ts";
import { asUnknown, type Fields, fieldsOf, listOf, McpError, METHOD_NOT_FOUND, stringOf } from "./rpc.ts";

const MAX_PAGES = 100;
const MAX_ITEMS = 10_000;

/** A tool as its server knows it. */
export interface ServerTool {
  readonly name: string;
  readonly inputSchema: Fields;
  /** Whether it runs only as a task. */
  readonly isTask: boolean;
}

/** A server, for the life of a session, over as many connections as that takes. */
export interface Server {
  /** The connection that was last made. */
  readonly connection: () => Connection;
  readonly request: (method: string, params: Fields) => Effect.Effect<Fields, McpError>;
  /** Every page of a list, up to the limits. A server that lacks the method has an empty one. */
  readonly list: (
    method: string,
    key: string,
  ) => Effect.Effect<{ items: ReadonlyArray<unknown>; isCut: boolean }, McpError>;
  readonly call: (
    tool: ServerTool,
    input: Fields,
    onProgress: (report: Fields) => void,
  ) => Effect.Effect<Fields, McpError>;
}

/** The specification has 404 for a session that a server does not know. Servers also use these others. */
const wasTurnedAway = ({ outcome, status }: McpError) =>
  outcome === "unsent" || (status !== undefined && [400, 401, 404, 410].includes(status));

/** Connects to a server. `onStale` is called whenever its tools may have changed. */
export const openServer = Effect.fnUntraced(function* (options: McpServer, session: ToolSession, onStale: () => void) {
  // A later connection is made during some turn, but with what the session was given, such as its `Fetch`.
  const context = yield* Effect.context<Scope.Scope>();
  const sessionScope = yield* Effect.scope;
  const lock = yield* Semaphore.make(1);
  const watchers = new Map<unknown, (report: Fields) => void>();
  const listener = { onStale, onProgress: (report: Fields) => watchers.get(report.progressToken)?.(report) };

  const open = Effect.flatMap(Scope.fork(sessionScope), (scope) =>
    connect(options, session, listener).pipe(
      Scope.provide(scope),
      Effect.provideContext(context),
      Effect.onError(() => Scope.close(scope, Exit.void)),
      Effect.map((connection) => ({ connection, scope })),
    ),
  );
  let current = yield* open;

  // The old connection stays until there is a new one: its session may outlast an outage.
  const alive = lock.withPermit(
    Effect.gen(function* () {
      const old = current;
      if (yield* old.connection.isAlive) return old.connection;
      current = yield* Effect.mapError(open, ({ message }) => new McpError({ outcome: "unsent", message }));
      onStale();
      yield* Effect.forkIn(Effect.uninterruptible(Scope.close(old.scope, Exit.void)), sessionScope, {
        startImmediately: true,
      });
      return current.connection;
    }),
  );

  /** A request is sent again only if it was turned away, and the server then proves to have lost the session. */
  const send = <A>(request: (connection: Connection) => Effect.Effect<A, McpError>) =>
    Effect.flatMap(alive, (first) =>
      Effect.catchIf(request(first), wasTurnedAway, (error) =>
        Effect.flatMap(alive, (second) => (second === first ? Effect.fail(error) : request(second))),
      ),
    );
  const request: Server["request"] = (method, params) =>
    send((connection) => within("60 seconds")(connection.request(method, params)));

  const list: Server["list"] = Effect.fnUntraced(
    function* (method, key) {
      let items: ReadonlyArray<unknown> = [];
      const cursors = new Set<string>();
      for (let params = {}; ;) {
        const page = yield* request(method, params);
        items = items.concat(listOf(page[key]));
        // The last page may also have a null or empty cursor, or the one that asked for it.
        const cursor = stringOf(page.nextCursor);
        const hasMore = cursor !== undefined && !cursors.has(cursor);
        const isCut = items.length > MAX_ITEMS || (hasMore && cursors.size + 1 >= MAX_PAGES);
        if (isCut || !hasMore) return { items: items.slice(0, MAX_ITEMS), isCut };
        cursors.add(cursor);
        params = { cursor };
      }
    },
    within("60 seconds"),
    Effect.catchIf(
      ({ code }) => code === METHOD_NOT_FOUND,
      () => Effect.succeed({ items: [], isCut: false }),
    ),
  );

  const callOver = Effect.fnUntraced(function* (connection: Connection, tool: ServerTool, params: Fields) {
    const result = yield* connection.request(
      "tools/call",
      tool.isTask ? { ...params, task: {} } : params,
      tool.inputSchema,
    );
    const { taskId } = fieldsOf(result.task);
    if (!tool.isTask || !Predicate.isString(taskId)) return result;
    const cancel = Effect.ignore(within("10 seconds")(connection.request("tasks/cancel", { taskId })));
    return yield* connection.request("tasks/result", { taskId }).pipe(
      Effect.mapError(asUnknown),
      Effect.onInterrupt(() => Effect.forkIn(cancel, sessionScope, { startImmediately: true })),
    );
  });

  let calls = 0;
  const call: Server["call"] = Effect.fnUntraced(function* (tool, input, onProgress) {
    const progressToken = `call-${++calls}`;
    const heard = yield* Queue.sliding<void>(1);
    watchers.set(progressToken, (report) => {
      Queue.offerUnsafe(heard, undefined);
      onProgress(report);
    });
    const params = { name: tool.name, arguments: input, _meta: { progressToken } };
    return yield* send((connection) => callOver(connection, tool, params)).pipe(
      Effect.raceFirst(Effect.forever(within("10 minutes")(Queue.take(heard)))),
      within("60 minutes"),
      Effect.ensuring(Effect.sync(() => watchers.delete(progressToken))),
    );
  });

  return { connection: () => current.connection, request, list, call } satisfies Server;
});
