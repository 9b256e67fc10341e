import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { HOST_SERVER_NAME, McpServer } from "../../domain/mcp.ts";
import type { ToolCall } from "../../domain/permissions/permissions.ts";
import { describeSchemaError } from "../../domain/validation.ts";

// A client that is turnwise itself serves its embedder tools under the name that our own backends reserve.
const ALIAS = `${HOST_SERVER_NAME}-client`;
const ALIASED_TOOL = new RegExp(`^mcp__${ALIAS}__(?=[\\w-]+$)`);

const decode = Schema.decodeUnknownEffect(Schema.Array(McpServer));

/** The client's MCP servers as a backend takes them. */
export const serversOf = (
  given: ReadonlyArray<Acp.McpServer>,
): Effect.Effect<ReadonlyArray<McpServer>, InvalidOptionsError> =>
  Effect.mapError(
    decode(given.map((server) => (server.name === HOST_SERVER_NAME ? { ...server, name: ALIAS } : server))),
    (error) => new InvalidOptionsError({ message: `Invalid mcpServers. ${describeSchemaError(error)}` }),
  );

/** A tool's name as the client knows it. */
export const clientToolName = (name: string): string => name.replace(ALIASED_TOOL, `mcp__${HOST_SERVER_NAME}__`);

/** Whether the client is turnwise, with embedder tools. */
export const servesEmbedderTools = (servers: ReadonlyArray<McpServer>): boolean =>
  servers.some(({ name }) => name === ALIAS);

/** Whether a call is to one of those tools. The client gates each as it runs it, and would otherwise be asked twice. */
export const isGatedByClient = ({ name, kind, command }: ToolCall): boolean =>
  kind === "other" && command === undefined && ALIASED_TOOL.test(name);
