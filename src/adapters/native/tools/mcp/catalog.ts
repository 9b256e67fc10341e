import { createHash } from "node:crypto";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Order from "effect/Order";
import * as Predicate from "effect/Predicate";
import * as Result from "effect/Result";
import type { McpServer } from "../../../../domain/mcp.ts";
import { stripControls } from "../../../../domain/text.ts";
import type { ToolDefinition } from "../../../../domain/session/tools.ts";
import { type Check, JsonSchemas } from "../../../../ports/JsonSchemas.ts";
import { refuse, type Tool } from "../tool.ts";
import { describeLink, isShallow, toToolResult } from "./result.ts";
import { type Fields, fieldsOf, listOf, type McpError, stringOf } from "./rpc.ts";
import type { Server } from "./server.ts";

/** A longer definition would crowd the conversation out of every request. */
const MAX_DEFINITION_CHARS = 200_000;
const PROGRESS_INTERVAL_MS = 10_000;

/** Something about a server that a person should know. */
export interface Warning {
  readonly code: "mcp_tool_skipped" | "mcp_schema_loosened" | "mcp_no_tools" | "mcp_unavailable";
  readonly message: string;
}

/** What a server offers now. */
export interface Catalog {
  readonly tools: ReadonlyArray<Tool>;
  readonly warnings: ReadonlyArray<Warning>;
}

export const skipped = (server: McpServer, tool: string, why: string): Warning => ({
  code: "mcp_tool_skipped",
  message: `The MCP server "${server.name}" has a tool that is left out: ${tool}. ${why}`,
});

/** Providers take up to 64 letters, digits, `_` and `-`. A name that had to change gets a hash, so that it stays distinct. */
const nameOf = (server: McpServer, tool: string): string => {
  const name = `mcp__${server.name}__${tool}`;
  if (/^[\w-]{1,64}$/.test(name)) return name;
  return `${name.replace(/[^\w-]/g, "_").slice(0, 57)}_${createHash("sha256").update(name).digest("hex").slice(0, 6)}`;
};

const CONSEQUENCES: Record<McpError["outcome"], string> = {
  unsent: "\nThe call was not run.",
  refused: "",
  unknown: "\nThe call may have run. Check what it did before you make it again.",
};

const describeProgress = ({ progress, total, message }: Fields): string =>
  [[progress, total].filter(Predicate.isNumber).join(" of "), stringOf(message)].filter(Boolean).join(". ");

interface Recipe extends ToolDefinition {
  readonly check: Check;
  readonly call: (input: Fields, onProgress: (report: Fields) => void) => Effect.Effect<Fields, McpError>;
}

const makeTool = (options: McpServer, { check, call, ...definition }: Recipe): Tool => ({
  definition,
  kind: "other",
  run: Effect.fnUntraced(function* (input, { authorize, channel }) {
    const { name } = definition;
    const problem = check(input);
    if (problem !== undefined || !Predicate.isObject(input)) {
      return yield* refuse(`Invalid input for ${name}. ${problem ?? "Expected an object."}`);
    }
    yield* authorize("standard", { title: name });

    const clock = yield* Clock.Clock;
    let quietUntil = 0;
    const onProgress = (report: Fields) => {
      if (clock.currentTimeMillisUnsafe() < quietUntil) return;
      quietUntil = clock.currentTimeMillisUnsafe() + PROGRESS_INTERVAL_MS;
      channel.emit({
        type: "notice",
        level: "info",
        code: "mcp_progress",
        message: `${name}: ${describeProgress(report)}`,
      });
    };
    const result = yield* Effect.catch(call(input, onProgress), ({ message, outcome }) =>
      refuse(`The call to the MCP server "${options.name}" failed. ${stripControls(message)}${CONSEQUENCES[outcome]}`),
    );
    return toToolResult(result, options.features?.images !== false);
  }),
});

/** A provider refuses the whole request for one broken schema. This is what can be kept of one: its sound properties. */
const loosen = Effect.fnUntraced(function* ({ properties, required, $defs, definitions }: Fields) {
  const { compile } = yield* JsonSchemas;
  const isSound = (schema: Fields) => Effect.andThen(Effect.yieldNow, Effect.isSuccess(compile(schema)));
  const shared = (yield* isSound({ $defs, definitions })) ? { $defs, definitions } : {};
  const kept = yield* Effect.forEach(Object.entries(fieldsOf(properties)), ([name, property]) =>
    Effect.map(isSound({ ...shared, properties: { [name]: property } }), (sound) => [
      name,
      sound ? property : { description: `As this schema says: ${JSON.stringify(property)}` },
    ]),
  );
  return {
    type: "object",
    ...shared,
    properties: Object.fromEntries(kept),
    required: listOf(required).filter(Predicate.isString),
  };
});

/** Why a listed tool cannot be offered, if it cannot. */
const obstacleTo = (entry: Fields, isTask: boolean, server: Server): string | undefined => {
  const { description, inputSchema } = entry;
  if (![fieldsOf(inputSchema).type ?? "object"].flat().includes("object") || !Predicate.isObject(inputSchema ?? {})) {
    return "Its input is not an object.";
  }
  if (!isShallow(inputSchema) || JSON.stringify([stringOf(description), inputSchema]).length > MAX_DEFINITION_CHARS) {
    return "Its definition is too large or too deeply nested.";
  }
  return isTask && !server.connection().hasTasks ? "It runs only as a task, and the server has no tasks." : undefined;
};

const readTool = Effect.fnUntraced(function* (options: McpServer, server: Server, entry: Fields) {
  const remoteName = stringOf(entry.name);
  if (remoteName === undefined) return { tools: [], warnings: [skipped(options, "(no name)", "A tool needs a name.")] };
  const isTask = fieldsOf(entry.execution).taskSupport === "required";
  const obstacle = obstacleTo(entry, isTask, server);
  if (obstacle !== undefined) return { tools: [], warnings: [skipped(options, remoteName, obstacle)] };

  const name = nameOf(options, remoteName);
  const inputSchema = { type: "object", ...fieldsOf(entry.inputSchema) };
  const compiled = yield* Effect.result((yield* JsonSchemas).compile(inputSchema));
  const tool = makeTool(options, {
    name,
    description: stringOf(entry.description) ?? stringOf(entry.title) ?? remoteName,
    inputSchema: Result.isSuccess(compiled) ? inputSchema : yield* loosen(inputSchema),
    // The server checks its input too, so a schema that we cannot read need not cost the session this tool.
    check: Result.getOrElse(compiled, () => () => undefined),
    call: (input, onProgress) => server.call({ name: remoteName, inputSchema, isTask }, input, onProgress),
  });
  if (Result.isSuccess(compiled)) return { tools: [tool], warnings: [] };
  const message = `${name} is offered with a looser schema, since its own is broken. ${compiled.failure.message}`;
  return { tools: [tool], warnings: [{ code: "mcp_schema_loosened", message }] } satisfies Catalog;
});

const resourceTools = (options: McpServer, server: Server): ReadonlyArray<Tool> => {
  const listResources = Effect.gen(function* () {
    const lists = [
      yield* server.list("resources/list", "resources"),
      yield* server.list("resources/templates/list", "resourceTemplates"),
    ];
    const content = lists.flatMap(({ items, isCut }) => [
      ...items.map((item) => describeLink(fieldsOf(item))),
      ...(isCut ? ["[The server has more.]"] : []),
    ]);
    return { content };
  });
  return [
    makeTool(options, {
      name: nameOf(options, "list_resources"),
      description: `Lists the resources of the MCP server "${options.name}", and the templates for the URIs of others.`,
      inputSchema: { type: "object", properties: {} },
      check: () => undefined,
      call: () => listResources,
    }),
    makeTool(options, {
      name: nameOf(options, "read_resource"),
      description: `Reads a resource of the MCP server "${options.name}", such as one that a result links to.`,
      inputSchema: { type: "object", properties: { uri: { type: "string" } }, required: ["uri"] },
      check: (input) => (stringOf(fieldsOf(input).uri) ? undefined : "uri: Expected a string."),
      call: ({ uri }) =>
        Effect.map(server.request("resources/read", { uri }), ({ contents }) => ({ content: contents })),
    }),
  ];
};

/** Lists a server's tools, in the order of their names. One that cannot be offered costs only itself. */
export const readCatalog = Effect.fnUntraced(function* (
  options: McpServer,
  server: Server,
): Effect.fn.Return<Catalog, McpError, JsonSchemas> {
  const { tools: hasTools, resources: hasResources } = server.connection().capabilities;
  const { items, isCut } = hasTools ? yield* server.list("tools/list", "tools") : { items: [], isCut: false };
  const entries = items.map(fieldsOf).sort(Order.mapInput(Order.String, ({ name }: Fields) => stringOf(name) ?? ""));
  const parts: ReadonlyArray<Catalog> = yield* Effect.forEach(entries, (entry) => readTool(options, server, entry));

  const tools = parts.flatMap((part) => part.tools);
  if (hasResources && options.features?.resources) tools.push(...resourceTools(options, server));
  const warnings = parts.flatMap((part) => part.warnings);
  if (isCut) warnings.push(skipped(options, "the rest of its list", "It has over 100 pages or 10,000 tools."));
  if (tools.length === 0)
    warnings.push({ code: "mcp_no_tools", message: `The MCP server "${options.name}" has no tools.` });
  return { tools, warnings };
});
