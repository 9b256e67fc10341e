import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import type { Path } from "effect/Path";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import type { AgentRuntime } from "../../../ports/AgentRuntime.ts";
import type { Sandbox } from "../../../ports/Sandbox.ts";
import type { Workspace } from "../../../ports/Workspace.ts";
import { makeConfine } from "./confinement.ts";
import { type FileOptions, makeFileMethods } from "./files.ts";
import { type Handler, type Method, toHandler } from "./method.ts";
import { methodNotFound } from "./rpcError.ts";
import { makeTerminalMethods, type TerminalOptions } from "./terminals.ts";

/** The `clientCapabilities` option: what an agent may have the host do for it. */
export const ClientCapabilities = Schema.Struct({
  readTextFile: Schema.optional(Schema.Boolean),
  writeTextFile: Schema.optional(Schema.Boolean),
  /** Has `fs/write_text_file` store UTF-8 with the given line ends, whatever the file had. */
  exactWrites: Schema.optional(Schema.Boolean),
  terminal: Schema.optional(Schema.Boolean),
  /** Reachable besides the workdir, at which a relative one starts. In a sandbox, writes also need `sandbox.writable`. */
  additionalDirectories: Schema.optional(Schema.Array(Schema.NonEmptyString)),
  /** Lifts the confinement to those directories. The sandbox, and hidden and protected paths, still hold. */
  allowAnyPath: Schema.optional(Schema.Boolean),
});
export type ClientCapabilities = typeof ClientCapabilities.Type;

/** What the client methods of one agent process work with. */
export interface ClientMethodOptions extends TerminalOptions, Pick<FileOptions, "scrub"> {
  /** A method is off unless its capability is `true`. */
  readonly capabilities: ClientCapabilities;
  /** For an agent that reads a file before it creates it, and gives up on "not found". */
  readonly missingFileReadsEmpty?: boolean | undefined;
}

/** The `fs/*` and `terminal/*` side of a connection. */
export interface ClientMethods {
  /** The methods that are on, by name. */
  readonly handlers: Readonly<Record<string, Handler>>;
  /** The methods that are off. Each records the attempt, and answers that there is no such method. */
  readonly withdrawn: Readonly<Record<string, Handler>>;
  readonly killTerminals: Effect.Effect<void>;
}

const withdraw =
  (name: string, read: Method): Method =>
  (params) =>
    Effect.match(read(params), { onSuccess: ({ subject }) => subject, onFailure: () => ({}) }).pipe(
      Effect.map((subject) => ({ subject, admit: Effect.fail(methodNotFound(`Method not found: ${name}`)) })),
    );

/** Makes the methods by which an agent has the host read files, write files and run commands. */
export const makeClientMethods = Effect.fnUntraced(function* (
  options: ClientMethodOptions,
): Effect.fn.Return<ClientMethods, never, Scope.Scope | FileSystem | Path | Workspace | Sandbox | AgentRuntime> {
  const { capabilities, policy, sandboxed, channel } = options;
  const confine = yield* makeConfine({ ...capabilities, policy, sandboxed });
  const files = yield* makeFileMethods(confine, { ...options, exactWrites: capabilities.exactWrites });
  const terminals = yield* makeTerminalMethods(confine, options);

  const handlers: Record<string, Handler> = {};
  const withdrawn: Record<string, Handler> = {};
  for (const [name, on, read] of [
    ["fs/read_text_file", capabilities.readTextFile, files.read],
    ["fs/write_text_file", capabilities.writeTextFile, files.write],
    ["terminal/create", capabilities.terminal, terminals.create],
    ["terminal/output", capabilities.terminal, terminals.output],
    ["terminal/wait_for_exit", capabilities.terminal, terminals.waitForExit],
    ["terminal/kill", capabilities.terminal, terminals.kill],
    ["terminal/release", capabilities.terminal, terminals.release],
  ] as const) {
    if (on) handlers[name] = toHandler(name, read, channel);
    else withdrawn[name] = toHandler(name, withdraw(name, read), channel);
  }
  return { handlers, withdrawn, killTerminals: terminals.killAll };
});
