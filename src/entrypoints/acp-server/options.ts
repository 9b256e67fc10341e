import type * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import * as Struct from "effect/Struct";
import type { McpServer } from "../../domain/mcp.ts";
import { SessionOptions } from "../../domain/session/options.ts";
import type { Profile } from "../../domain/permissions/profile.ts";
import { callback, decodeOptions } from "../../domain/validation.ts";
import type { AgentBackend } from "../../ports/AgentBackend.ts";
import type { AcpTransport } from "../../adapters/acp/options.ts";

const { optional, NonEmptyString } = Schema;

/** How sessions are served as an ACP agent. The session options apply to every session. */
export interface AcpServerOptions<E = never, R = never> extends Omit<SessionOptions, "sessionId" | "workdir"> {
  /** Makes a session's backend. Pass the client's `mcpServers` on to it, and to a native one `askUser`. */
  readonly backend: (
    session: { readonly mcpServers: ReadonlyArray<McpServer> },
    client?: { /** Whether it has forms, in which a question can be put. */ readonly askUser: boolean },
  ) => Layer.Layer<AgentBackend, E, R>;
  /** The mode that sessions open in, and the widest that the client can choose. */
  readonly profile: Profile;
  /** The client reaches only the sessions in this directory and below it. */
  readonly root?: string | undefined;
  /** The models that the client can switch to. By default an ACP agent's own, and no other on the native backend. */
  readonly models?: ReadonlyArray<string> | undefined;
  /** What the client calls this agent. */
  readonly agentInfo?: { readonly name: string; readonly version: string; readonly title?: string } | undefined;
  /** Standard input and output by default. */
  readonly transport?: AcpTransport | undefined;
}

/** Refuses what is not `AcpServerOptions`. */
export const checkOptions = decodeOptions(
  Schema.Struct({
    ...Struct.omit(SessionOptions.fields, ["sessionId", "workdir"]),
    backend: callback().annotate({ expected: "a function such as ({ mcpServers }) => nativeBackend({ … })" }),
    root: optional(NonEmptyString),
    models: optional(Schema.Array(NonEmptyString)),
    agentInfo: optional(
      Schema.Struct({ name: NonEmptyString, version: NonEmptyString, title: optional(NonEmptyString) }),
    ),
    transport: optional(
      Schema.declare(
        (value): value is AcpTransport =>
          Object(value).readable instanceof ReadableStream && Object(value).writable instanceof WritableStream,
        { expected: "{ readable, writable }, two web streams of bytes" },
      ),
    ),
  }),
  "ACP server options",
);
