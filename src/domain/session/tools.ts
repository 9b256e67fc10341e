import type * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import { InvalidOptionsError } from "../errors.ts";
import { AnySchema } from "../standardSchema.ts";
import { callback } from "../validation.ts";

/** What a callback of yours may return: a value, a Promise or an Effect that requires `R`. */
export type Awaitable<A, R = never> = A | PromiseLike<A> | Effect.Effect<A, unknown, R>;

/** What a caller must provide for callbacks that require `R`. Each call has a scope of its own, and `any` or `unknown` names none. */
export type Needs<R> = unknown extends R ? never : Exclude<R, Scope.Scope>;

/** What a tool hands back to the model. */
export const ToolOutput = Schema.Struct({ content: Schema.String, isError: Schema.optional(Schema.Boolean) });
export type ToolOutput = typeof ToolOutput.Type;

/** What an embedder tool knows about its call. */
export interface ToolContext {
  /** Aborts when the turn is cancelled, times out or ends. */
  readonly signal: AbortSignal;
  readonly sessionId: string;
  readonly turnId: string;
  readonly callId: string | undefined;
}

/** A tool as a model sees it. */
export const ToolDefinition = Schema.Struct({
  name: Schema.String.check(
    Schema.isPattern(/^[A-Za-z][\w-]{0,63}$/, {
      expected: "up to 64 letters, digits, _ and -, starting with a letter",
    }),
  ),
  description: Schema.String,
  /** Any JSON Schema that describes an object. */
  inputSchema: Schema.Record(Schema.String, Schema.Unknown),
});
export type ToolDefinition = typeof ToolDefinition.Type;

/** A tool that the application gives to the agent. Its input has been checked by the time `run` sees it. */
export interface EmbedderTool<Input = unknown, R = never> extends ToolDefinition {
  /** `always` asks a person before each run, under every profile; `never` does not. Omitted, it is `always`. */
  readonly approval?: "always" | "never" | undefined;
  /** Checks and decodes the input, in place of `inputSchema`. `defineTool` sets it. */
  readonly input?: AnySchema | undefined;
  run(input: Input, context: ToolContext): Awaitable<ToolOutput, R>;
}

/** What the Effects of these tools require. */
export type ToolNeeds<Tool> = Tool extends { run(...args: never): infer Result } ? Needs<ServicesOf<Result>> : never;
type ServicesOf<Result> = 0 extends 1 & Result
  ? never
  : Result extends Effect.Effect<unknown, unknown, infer R>
    ? R
    : never;

/** The error for a tool that cannot be offered. */
export const invalidTool = ({ name }: Pick<EmbedderTool, "name">, problem: string): InvalidOptionsError =>
  new InvalidOptionsError({ message: `Invalid tool "${name}". ${problem}` });

// A validator's own schema object would pass for a JSON Schema that allows anything.
const isPlainData = (value: unknown): value is ToolDefinition["inputSchema"] =>
  Predicate.isObject(value) &&
  Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null &&
  !Object.values(value).some(Predicate.isFunction);

export const EmbedderTool = Schema.Struct({
  ...ToolDefinition.fields,
  inputSchema: Schema.declare(isPlainData, { expected: "a JSON Schema, such as z.toJSONSchema(schema) gives" }),
  approval: Schema.optional(Schema.Literals(["always", "never"])),
  input: Schema.optional(AnySchema),
  run: callback<EmbedderTool["run"]>(),
});
