import * as Effect from "effect/Effect";
import { type EmbedderTool, invalidTool, type ToolDefinition, type ToolOutput } from "../../domain/session/tools.ts";
import { decodeJson } from "../../domain/standardSchema.ts";
import type { Channel } from "../../ports/AgentBackend.ts";
import type { Check } from "../../ports/JsonSchemas.ts";
import type { Contain } from "./contain.ts";
import type { Tools } from "./Tools.ts";

/** The turn in which embedder tools run. */
export interface ToolTurn {
  readonly sessionId: string;
  readonly turnId: string;
  readonly authorize: Channel["authorize"];
  readonly contain: Contain;
  readonly stopped: Effect.Effect<void>;
}

/** A session's embedder tools. */
export interface ToolSet {
  readonly definitions: ReadonlyArray<ToolDefinition>;
  readonly during: (turn: ToolTurn) => Channel["callTool"];
}

/** A tool result that tells the model what went wrong. */
export const toolError = (content: string): ToolOutput => ({ content, isError: true });

interface Entry {
  readonly tool: EmbedderTool;
  readonly check: Check;
}

const decodeInput = ({ tool, check }: Entry, input: unknown): Effect.Effect<unknown, string> => {
  if (tool.input !== undefined) return decodeJson(tool.input, input);
  const problem = check(input);
  return problem === undefined ? Effect.succeed(input) : Effect.fail(problem);
};

/** Readies a session's tools. Each call is checked, then gated, then run. */
export const makeToolSet = Effect.fnUntraced(function* (service: Tools["Service"], tools: ReadonlyArray<EmbedderTool>) {
  const byName = new Map<string, Entry>();
  for (const tool of tools) {
    if (byName.has(tool.name)) return yield* invalidTool(tool, "Another tool has the same name.");
    byName.set(tool.name, { tool, check: yield* service.compile(tool) });
  }

  const run = Effect.fnUntraced(
    function* (entry: Entry, rawInput: unknown, callId: string | undefined, turn: ToolTurn) {
      const { name, approval = "always" } = entry.tool;
      const { sessionId, turnId } = turn;
      const decoding = Effect.mapError(decodeInput(entry, rawInput), (why) => `Invalid input for ${name}: ${why}`);
      const input = yield* turn.contain(name, decoding);
      const verdict = yield* turn.authorize({
        gate: approval,
        call: { callId, name, kind: "other", title: name, rawInput },
      });
      if (verdict.decision === "deny") return toolError(`The call was denied. ${verdict.reason ?? ""}`.trim());
      const running = Effect.suspend(() => service.run(entry.tool, input, { sessionId, turnId, callId }));
      return yield* turn.contain(
        name,
        Effect.mapError(running, ({ message }) => message),
      );
    },
    Effect.catch((message) => Effect.succeed(toolError(message))),
  );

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
          const abandoned = Effect.as(turn.stopped, toolError("The call was abandoned: the turn ended."));
          return Effect.raceFirst(abandoned, run(entry, input, callId, turn));
        }),
  } satisfies ToolSet as ToolSet;
});
