import * as Effect from "effect/Effect";
import * as Equal from "effect/Equal";
import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import * as Schema from "effect/Schema";
import { messageOf } from "../errors.ts";
import { AnySchema, jsonSchemaOf } from "../standardSchema.ts";
import { decodeOptions } from "../validation.ts";
import { type Awaitable, EmbedderTool, invalidTool, type ToolContext, type ToolOutput } from "./tools.ts";

/** What `defineTool` takes. `R` is what the Effect of its `run` requires. */
export interface ToolOptions<Input, R = never> extends Pick<EmbedderTool, "name" | "description" | "approval"> {
  /** Any Standard Schema or Effect Schema of an object. `run` gets what it makes of the model's JSON. */
  readonly input: AnySchema<Input>;
  /** What the model is shown, in place of the JSON Schema that `input` gives. */
  readonly inputSchema?: EmbedderTool["inputSchema"] | undefined;
  readonly run: (input: Input, context: ToolContext) => Awaitable<string | ToolOutput, R>;
}

const decodeTool = decodeOptions(
  Schema.Struct({
    ...EmbedderTool.fields,
    input: AnySchema,
    inputSchema: Schema.optional(EmbedderTool.fields.inputSchema),
  }),
  "tool",
);

/** A named schema is only a reference to its definition, and providers want the properties at the top. */
const inlined = (schema: Record<string, unknown>): EmbedderTool["inputSchema"] => {
  const root = Record.remove(schema, "$schema");
  const { $ref, $defs, ...rest } = root;
  if (!Predicate.isString($ref) || !Predicate.isObject($defs)) return root;
  const definition = $defs[decodeURIComponent($ref).replace("#/$defs/", "")];
  if (!Predicate.isObject(definition)) return root;
  const refersOn = JSON.stringify(definition).includes('"$ref":');
  return { ...definition, ...rest, ...(refersOn && { $defs }) };
};

const inputSchemaOf = (tool: Pick<ToolOptions<unknown>, "name" | "input">) =>
  Effect.try({
    try: () => inlined(jsonSchemaOf(tool.input) ?? {}),
    catch: (cause) => invalidTool(tool, `Its input has no JSON Schema, so give an inputSchema. ${messageOf(cause)}`),
  }).pipe(
    Effect.filterOrFail(
      ({ type = "object" }) => type === "object",
      () => invalidTool(tool, "Its input must describe an object."),
    ),
    // To Effect a struct with no fields is anything but null, and providers take no such keyword at the top.
    Effect.map((schema) =>
      Equal.equals(schema, { not: { type: "null" } }) ? { type: "object", properties: {} } : schema,
    ),
  );

const asOutput = (result: string | ToolOutput): ToolOutput =>
  Predicate.isString(result) ? { content: result } : result;

/**
 * Makes a tool whose input is checked and typed by a schema.
 *
 * @example
 * ```ts
 * import { Schema } from "effect";
 * import { defineTool } from "turnwise";
 *
 * const shout = defineTool({
 *   name: "shout",
 *   description: "Puts text in capitals",
 *   approval: "never",
 *   input: Schema.Struct({ text: Schema.String }),
 *   run: ({ text }) => text.toUpperCase(),
 * });
 * console.log(shout.inputSchema.required); // => [ 'text' ]
 * ```
 */
export const defineTool = <Input, R = never>(options: ToolOptions<Input, R>): EmbedderTool<Input, R> => {
  Effect.runSync(decodeTool(options));
  return {
    ...options,
    inputSchema: options.inputSchema ?? Effect.runSync(inputSchemaOf(options)),
    run: (input, context) => {
      const result = options.run(input, context);
      if (Effect.isEffect(result))
        return Effect.map(result as Effect.Effect<string | ToolOutput, unknown, R>, asOutput);
      return Predicate.isPromiseLike(result)
        ? (result as PromiseLike<string | ToolOutput>).then(asOutput)
        : asOutput(result);
    },
  };
};
