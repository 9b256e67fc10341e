import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import type { Path } from "effect/Path";
import type * as Scope from "effect/Scope";
import { messageOf, ToolNameReservedError } from "../../../domain/errors.ts";
import type { ToolKind } from "../../../domain/session/events.ts";
import { type Enforcement, isReadOnly } from "../../../domain/permissions/profile.ts";
import type { ToolDefinition } from "../../../domain/session/tools.ts";
import type { BackendContext, Channel, OpenError } from "../../../ports/AgentBackend.ts";
import type { AgentRuntime } from "../../../ports/AgentRuntime.ts";
import type { JsonSchemas } from "../../../ports/JsonSchemas.ts";
import type { Sandbox } from "../../../ports/Sandbox.ts";
import type { Workspace } from "../../../ports/Workspace.ts";
import { makeSystemPrompt } from "../systemPrompt.ts";
import { AskUser } from "./askUser.ts";
import { Delete, Edit, Write } from "./change.ts";
import { Bash, makeRunCommand } from "./commands.ts";
import { enforcementOf } from "./confinement.ts";
import { Git } from "./git.ts";
import { GitCommit } from "./gitCommit.ts";
import type { ToolboxOptions } from "./options.ts";
import { clip } from "./output.ts";
import { Read } from "./read.ts";
import { Glob, Grep } from "./search.ts";
import { type ActiveCall, describeDenial, refuse, type Tool, type ToolResult } from "./tool.ts";
import { openToolSession } from "./toolSession.ts";

/** One session's tools, as the model loop sees them. */
export interface Toolbox {
  /**
   * The tools to offer in the next request: the profile's built-in ones, then those of MCP servers, then the embedder's.
   * It is the same array for as long as they stay the same.
   */
  readonly offer: (channel: Channel) => Effect.Effect<ReadonlyArray<ToolDefinition>>;
  /** What was last offered. */
  readonly definitions: () => ReadonlyArray<ToolDefinition>;
  /** The same for the life of the session, so that providers can cache it. */
  readonly systemPrompt: string;
  readonly enforcement: Enforcement;
  /** Tells the tools that the model has lost their earlier results, as it does to a summary. */
  readonly forget: () => void;
  /** Takes unknown names too. `concurrent` calls may run beside each other. */
  readonly describe: (name: string) => { kind: ToolKind; embedderTool?: string; concurrent: boolean };
  /** Checks the input, gets permission and runs the tool. Every failure is a result that the model can act on. */
  readonly run: (call: { callId: string; name: string; input: unknown }, channel: Channel) => Effect.Effect<ToolResult>;
}

/** No result is longer, so that one call cannot fill the model's context. */
const MAX_RESULT_CHARS = 100_000;

/** Opens the tools that the session's profile allows. */
export const makeToolbox: (
  options: ToolboxOptions,
  context: BackendContext,
) => Effect.Effect<
  Toolbox,
  OpenError,
  Scope.Scope | FileSystem | Path | Workspace | Sandbox | AgentRuntime | JsonSchemas
> = Effect.fnUntraced(function* (options, context) {
  const { profile } = context;
  const readers = [Read, Glob, Grep, Git];
  const builtIn = [...readers, Write, Edit, Delete, GitCommit, Bash, makeRunCommand(options.hostPorts), AskUser];
  const embedded = new Set(context.tools.map(({ name }) => name));
  yield* reserve(builtIn, embedded);

  const session = yield* openToolSession(options, context);
  // A read-only profile would deny every call of an MCP tool, so its servers are not even started.
  const servers = isReadOnly(profile) ? [] : (options.mcpServers ?? []);
  const remote =
    servers.length === 0
      ? undefined
      : yield* (yield* Effect.promise(() => import("./mcp/tools.ts"))).connectAll(servers, session);
  yield* reserve(remote?.tools ?? [], embedded);

  const allowed = profile === "none" ? [] : profile === "read" ? readers : builtIn;
  const own = allowed.filter((tool) => tool !== AskUser || options.askUser !== false);
  const arrange = (served: ReadonlyArray<Tool> = []) => {
    const all = [...own, ...served];
    const offered = all.filter((tool) => tool.works?.(session) ?? true);
    return {
      tools: new Map(all.map((tool) => [tool.definition.name, tool])),
      definitions: [...offered.map((tool) => tool.definition), ...context.tools],
    };
  };
  let { tools, definitions } = arrange(remote?.tools);

  const dispatch = ({ callId, name, input }: Parameters<Toolbox["run"]>[0], channel: Channel) => {
    if (embedded.has(name)) return channel.callTool({ callId, name, input });
    const tool = tools.get(name);
    if (tool === undefined) {
      const names = definitions.map((definition) => definition.name).join(", ");
      return refuse(`This session has no tool named ${name}. Its tools are: ${names || "none"}.`);
    }
    const authorize: ActiveCall["authorize"] = (gate, details) =>
      Effect.flatMap(
        channel.authorize({ gate, call: { callId, name, kind: tool.kind, rawInput: input, ...details } }),
        (verdict) => (verdict.decision === "allow" ? Effect.succeed(verdict) : refuse(describeDenial(verdict))),
      );
    return Effect.map(tool.run(input, { channel, authorize }, session), (result): ToolResult =>
      typeof result === "string" ? { content: result } : result,
    );
  };

  return {
    offer: Effect.fnUntraced(function* (channel) {
      session.memory.deliver();
      const changed = remote && (yield* remote.changes(channel));
      if (changed !== undefined) ({ tools, definitions } = arrange(changed));
      return definitions;
    }),
    definitions: () => definitions,
    systemPrompt: [yield* makeSystemPrompt(session), ...(remote?.instructions ?? [])].join("\n\n"),
    enforcement: enforcementOf(session, profile),
    forget: session.forget,
    describe: (name) => ({
      kind: tools.get(name)?.kind ?? "other",
      concurrent: readers.some(({ definition }) => definition.name === name),
      ...(embedded.has(name) && { embedderTool: name }),
    }),
    run: (call, channel) =>
      Effect.suspend((): Effect.Effect<ToolResult, unknown> => dispatch(call, channel)).pipe(
        Effect.catchCause((cause) => Effect.succeed({ content: messageOf(Cause.squash(cause)), isError: true })),
        Effect.map((output) => ({ ...output, content: clip(context.scrub(output.content), MAX_RESULT_CHARS) })),
      ),
  } satisfies Toolbox;
});

// A name is reserved under every profile, so that widening the profile never breaks an application.
const reserve = (tools: ReadonlyArray<Tool>, embedded: ReadonlySet<string>) => {
  const taken = tools.find(({ definition }) => embedded.has(definition.name))?.definition.name;
  return taken === undefined
    ? Effect.void
    : Effect.fail(
        new ToolNameReservedError({
          message: `The native backend has a tool named ${taken}. Give yours another name.`,
          tool: taken,
        }),
      );
};
