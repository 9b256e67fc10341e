import * as Schema from "effect/Schema";

/** The name of the MCP server that carries embedder tools to an ACP agent. */
export const HOST_SERVER_NAME = "turnwise";

const Name = Schema.NonEmptyString.check(
  Schema.makeFilter((name) => name !== HOST_SERVER_NAME || `The name "${HOST_SERVER_NAME}" is reserved`),
);
const Pairs = Schema.optional(Schema.Array(Schema.Struct({ name: Schema.NonEmptyString, value: Schema.String })));

const Flag = Schema.optional(Schema.Boolean);

/** What the native backend takes from a server besides its tools. An ACP agent decides that for itself. */
const Features = Schema.Struct({
  /** Add the server's instructions to the system prompt. On by default. */
  instructions: Flag,
  /** Show the model the images in results. On by default. */
  images: Flag,
  /** Follow changes to the server's list of tools. On by default. */
  toolChanges: Flag,
  /** Give the model tools that list and read the server's resources. Off by default. */
  resources: Flag,
  /** Name the workdir as the server's root. Off by default: a server may take it in place of its own directories. */
  roots: Flag,
});

/** An MCP server whose tools the agent may use. But for `features`, the shapes are ACP's, on both backends. */
export const McpServer = Schema.Union([
  Schema.Struct({
    type: Schema.optional(Schema.Literal("stdio")),
    name: Name,
    command: Schema.NonEmptyString,
    args: Schema.optional(Schema.Array(Schema.String)),
    env: Pairs,
    features: Schema.optional(Features),
  }),
  Schema.Struct({
    type: Schema.Literals(["http", "sse"]),
    name: Name,
    url: Schema.NonEmptyString,
    headers: Pairs,
    features: Schema.optional(Features),
  }),
]);
export type McpServer = typeof McpServer.Type;

/** A server's `env` or `headers`, by name. */
export const byName = (pairs: typeof Pairs.Type = []): Record<string, string> =>
  Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
