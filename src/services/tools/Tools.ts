import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import { invoke } from "../../domain/callbacks.ts";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { type EmbedderTool, type ToolDefinition, ToolOutput } from "../../domain/tools.ts";
import type { Channel } from "../../ports/AgentBackend.ts";
import { type Check, JsonSchemas } from "../../ports/JsonSchemas.ts";

/** The turn in which embedder tools run. */
export interface ToolTurn {
  readonly sessionId: string;
  readonly turnId: string;
  readonly authorize: Channel["authorize"];
  readonly stopped: Effect.Effect<void>;
}

/** A session's embedder tools. */
export interface ToolSet {
  readonly definitions: ReadonlyArray<ToolDefinition>;
  readonly during: (turn: ToolTurn) => Channel["callTool"];
}

interface ToolsShape {
  /** @internal */
  readonly compile: (tools: ReadonlyArray<EmbedderTool>) => Effect.Effect<ToolSet, InvalidOptionsError>;
}

/** Checks, gates and runs the application's own tools, the same way on every backend. */
export class Tools extends Context.Service<Tools, ToolsShape>()("turnwise/Tools") {
  static readonly layer: Layer.Layer<Tools, never, JsonSchemas> = Layer.effect(
    Tools,
    JsonSchemas.useSync((schemas) => ({ compile: (tools) => compile(schemas, tools) })),
  );
}

/** A tool result that tells the model what went wrong. */
export const toolError = (content: string): ToolOutput => ({ content, isError: true });

const isToolOutput = Schema.is(ToolOutput);

const run = Effect.fnUntraced(function* (
  tool: EmbedderTool,
  input: unknown,
  callId: string | undefined,
  turn: ToolTurn,
) {
  const { name, approval = "always" } = tool;
  const verdict = yield* turn.authorize({
    gate: approval,
    call: { callId, name, kind: "other", title: name, rawInput: input },
  });
  if (verdict.decision === "deny") return toolError(`The call was denied. ${verdict.reason ?? ""}`.trim());

  const { sessionId, turnId } = turn;
  return yield* Effect.match(
    invoke((signal) => tool.run(input, { signal, sessionId, turnId, callId })),
    {
      onFailure: (message) => toolError(`${name} failed: ${message}`),
      onSuccess: (output) => (isToolOutput(output) ? output : toolError(`${name} did not return { content: string }.`)),
    },
  );
});

const compile = Effect.fnUntraced(function* (schemas: JsonSchemas["Service"], tools: ReadonlyArray<EmbedderTool>) {
  const byName = new Map<string, { readonly tool: EmbedderTool; readonly check: Check }>();
  for (const tool of tools) {
    const invalid = (problem: string): InvalidOptionsError =>
      new InvalidOptionsError({ message: `Invalid tool "${tool.name}". ${problem}` });
    if (byName.has(tool.name)) return yield* invalid("Another tool has the same name.");
    if ((tool.inputSchema.type ?? "object") !== "object") return yield* invalid('inputSchema.type must be "object".');
    const check = yield* Effect.mapError(schemas.compile(tool.inputSchema), ({ message }) => invalid(message));
    byName.set(tool.name, { tool, check });
  }

  return {
    // Providers and MCP both insist on the type, which JSON Schema lets an author leave out.
    definitions: tools.map(({ name, description, inputSchema }) => ({
      name,
      description,
      inputSchema: { ...inputSchema, type: "object" },
    })),
    during:
      (turn) =>
      ({ name, input, callId }) =>
        Effect.suspend(() => {
          const entry = byName.get(name);
          if (entry === undefined) return Effect.succeed(toolError(`There is no tool named "${name}".`));
          const problem = entry.check(input);
          if (problem !== undefined) return Effect.succeed(toolError(`Invalid input for ${name}: ${problem}`));
          const abandoned = Effect.as(turn.stopped, toolError("The call was abandoned: the turn ended."));
          return Effect.raceFirst(abandoned, run(entry.tool, input, callId, turn));
        }),
  } satisfies ToolSet as ToolSet;
});
