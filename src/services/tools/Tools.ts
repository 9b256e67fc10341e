import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import { call, describeFailure } from "../../domain/callbacks.ts";
import { type InvalidOptionsError, ToolFailedError } from "../../domain/errors.ts";
import { type EmbedderTool, invalidTool, type ToolContext, ToolOutput } from "../../domain/session/tools.ts";
import { type Check, JsonSchemas } from "../../ports/JsonSchemas.ts";

/**
 * Checks and runs the application's own tools, the same way on every backend. Permission is settled between the two, so a
 * layer of your own can stand in for the tools and never for the gate.
 */
export class Tools extends Context.Service<
  Tools,
  {
    /** Makes the check of a tool's input, which returns what is wrong with it. A session does this once, as it opens. */
    readonly compile: (tool: EmbedderTool) => Effect.Effect<Check, InvalidOptionsError>;
    /** Runs a call that has been checked and allowed. Interrupting it aborts the tool's `signal`. A defect stays one. */
    readonly run: (
      tool: EmbedderTool,
      input: unknown,
      context: Omit<ToolContext, "signal">,
    ) => Effect.Effect<ToolOutput, ToolFailedError>;
  }
>()("turnwise/Tools") {
  static readonly layer: Layer.Layer<Tools, never, JsonSchemas> = Layer.effect(
    Tools,
    JsonSchemas.useSync((schemas) => make(schemas)),
  );
}

const isToolOutput = Schema.is(ToolOutput);

/** The default `Tools`. */
export const make = (schemas: JsonSchemas["Service"]): Tools["Service"] => ({
  compile: (tool) =>
    (tool.inputSchema.type ?? "object") === "object"
      ? Effect.mapError(schemas.compile(tool.inputSchema), ({ message }) => invalidTool(tool, message))
      : Effect.fail(invalidTool(tool, 'inputSchema.type must be "object".')),
  run: (tool, input, context) =>
    call((signal) => tool.run(input, { ...context, signal })).pipe(
      Effect.mapError(
        (cause) =>
          new ToolFailedError({ message: `${tool.name} failed: ${describeFailure(cause)}`, tool: tool.name, cause }),
      ),
      Effect.filterOrFail(
        isToolOutput,
        () => new ToolFailedError({ message: `${tool.name} did not return { content: string }.`, tool: tool.name }),
      ),
    ),
});
