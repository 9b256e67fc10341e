import * as Effect from "effect/Effect";
import type { EmbedderTool, ToolDefinition, ToolOutput } from "../../domain/session/tools.ts";
import type { Channel } from "../../ports/AgentBackend.ts";
import type { Check } from "../../ports/JsonSchemas.ts";
import { invalidTool, type Tools } from "./Tools.ts";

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

/** A tool result that tells the model what went wrong. */
export const toolError = (content: string): ToolOutput => ({ content, isError: true });

/** Readies a session's tools. Each call is checked, then gated, then run. */
export const makeToolSet = Effect.fnUntraced(function* (service: Tools["Service"], tools: ReadonlyArray<EmbedderTool>) {
  const byName = new Map<string, { readonly tool: EmbedderTool; readonly check: Check }>();
  for (const tool of tools) {
    if (byName.has(tool.name)) return yield* invalidTool(tool, "Another tool has the same name.");
    byName.set(tool.name, { tool, check: yield* service.compile(tool) });
  }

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
    return yield* Effect.catch(service.run(tool, input, { sessionId, turnId, callId }), ({ message }) =>
      Effect.succeed(toolError(message)),
    );
  });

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
