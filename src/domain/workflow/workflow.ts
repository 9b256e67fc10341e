import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { ContentBlock } from "../session/content.ts";
import { messageOf } from "../errors.ts";
import { ToolKind } from "../session/events.ts";
import { ModelString } from "../model/model.ts";
import { Settings } from "../session/options.ts";
import { namesSomething, PermissionPolicy } from "../permissions/permissions.ts";
import { Profile } from "../permissions/profile.ts";
import { InvalidWorkflowError } from "./stepErrors.ts";
import { describeSchemaError, Milliseconds } from "../validation.ts";

const { optional, optionalKey: key } = Schema;

/** How long a step's agent lives: for the step, for the root run, or until `closeAcpSessions()`. */
export const KeepAlive = Schema.Literals(["step", "run", "harness"]);
export type KeepAlive = typeof KeepAlive.Type;

/** The `session` option of an agent step. */
export const SessionLifetime = Schema.Struct({
  keepAlive: optional(KeepAlive),
  /** Steps with the same key take turns on one agent. */
  reuse: optional(Schema.NonEmptyString),
  /** The agent's own id of a session to continue. */
  load: optional(Schema.NonEmptyString),
});
export type SessionLifetime = typeof SessionLifetime.Type;

/** How many branches run at once. All of them when omitted. */
export const Concurrency = Schema.Int.check(Schema.isGreaterThan(0));

/** A document past one of these is refused. `length` is in characters of JSON. */
export const WORKFLOW_LIMITS = { length: 1_048_576, depth: 32, nodes: 256 } as const;

const Name = Schema.NonEmptyString;
const Rules = key(Schema.Array(Schema.Struct({ kind: key(ToolKind), title: key(Name) }).check(namesSomething)));
const Flag = key(Schema.Boolean);

// A document may come from anyone, so it has no field that runs a program, widens the sandbox or leaves the workdir.
const turn = {
  id: Name,
  prompt: key(Schema.String),
  content: key(Schema.Array(ContentBlock)),
  instructions: key(Schema.String),
  /** A JSON Schema of the answer. */
  output: key(Schema.JsonObject),
  /** Names in the `tools` that hydration is given. */
  tools: key(Schema.Array(Name)),
  profile: key(Profile),
  permissions: key(Schema.Struct({ default: PermissionPolicy.fields.default, allow: Rules, deny: Rules })),
  turnTimeoutMs: key(Milliseconds),
  emit: Flag,
};

const AgentNode = Schema.Struct({
  kind: Schema.Literal("acp-agent"),
  ...turn,
  /** A key of the agent registry. */
  agent: Name,
  ...Settings.fields,
  session: key(SessionLifetime),
  clientCapabilities: key(Schema.Struct({ readTextFile: Flag, writeTextFile: Flag, terminal: Flag })),
});

const ModelNode = Schema.Struct({ kind: Schema.Literal("call-model"), ...turn, model: ModelString });

/** One node of a workflow. */
export type WorkflowNode =
  | typeof AgentNode.Type
  | typeof ModelNode.Type
  | { readonly kind: "sequence"; readonly id: string; readonly steps: ReadonlyArray<WorkflowNode> }
  | {
      readonly kind: "parallel";
      readonly id: string;
      readonly steps: ReadonlyArray<WorkflowNode>;
      readonly concurrency?: number;
    };

const Node = Schema.suspend((): Schema.Codec<WorkflowNode> => WorkflowNode);
const group = { id: Name, steps: Schema.Array(Node).check(Schema.isMinLength(1)) };
const SequenceNode = Schema.Struct({ kind: Schema.Literal("sequence"), ...group });
const ParallelNode = Schema.Struct({ kind: Schema.Literal("parallel"), ...group, concurrency: key(Concurrency) });

const WorkflowNode: Schema.Codec<WorkflowNode> = Schema.Union([
  AgentNode,
  ModelNode,
  SequenceNode,
  ParallelNode,
]).annotate({
  identifier: "WorkflowNode",
});

const root = Schema.fieldsAssign({ $schema: key(Schema.String) });

/** A workflow: one node, which may point an editor to its schema. */
export const WorkflowDocument: Schema.Codec<WorkflowDocument> = Schema.Union([
  root(AgentNode),
  root(ModelNode),
  root(SequenceNode),
  root(ParallelNode),
]);
export type WorkflowDocument = WorkflowNode & { readonly $schema?: string };

const invalid = (problem: string): InvalidWorkflowError =>
  new InvalidWorkflowError({ message: `Invalid workflow. ${problem}` });

const tooLong = (): InvalidWorkflowError => invalid(`It is longer than ${WORKFLOW_LIMITS.length} characters.`);

const KINDS = ["acp-agent", "call-model", "sequence", "parallel"];

/** Walks the nodes before the schema does, so that nothing recurses into a document that is past a limit. */
const problemWithShape = (document: unknown): string | undefined => {
  const nodes = [{ node: document, path: "", depth: 1 }];
  for (const { node, path, depth } of nodes) {
    const { kind, steps } = Predicate.isObject(node) ? node : {};
    if (!KINDS.includes(kind as string)) return `${path}kind: Expected one of ${KINDS.join(", ")}`;
    if (depth > WORKFLOW_LIMITS.depth) return `Its nodes are nested more than ${WORKFLOW_LIMITS.depth} deep.`;
    if (!Array.isArray(steps)) continue;
    if (nodes.length + steps.length > WORKFLOW_LIMITS.nodes) return `It has more than ${WORKFLOW_LIMITS.nodes} nodes.`;
    nodes.push(
      ...steps.map((step: unknown, index) => ({ node: step, path: `${path}steps.${index}.`, depth: depth + 1 })),
    );
  }
  return undefined;
};

const decodeDocument = Schema.decodeUnknownEffect(Schema.fromJsonString(Schema.toCodecJson(WorkflowDocument)), {
  onExcessProperty: "error",
  errors: "all",
});

/** Checks a document. The error names the path of each bad field. */
export const decodeWorkflow = Effect.fnUntraced(function* (document: unknown) {
  const problem = problemWithShape(document);
  if (problem !== undefined) return yield* invalid(problem);
  const text = yield* Effect.try({ try: () => JSON.stringify(document), catch: (cause) => invalid(messageOf(cause)) });
  if (text.length > WORKFLOW_LIMITS.length) return yield* tooLong();
  return yield* decodeDocument(text).pipe(
    Effect.mapError((error) => invalid(describeSchemaError(error))),
    Effect.catchDefect(() => invalid("A value in it is nested too deeply.")),
  );
});

/** Reads and checks the text of a document. */
export const readWorkflow = (text: string): Effect.Effect<WorkflowDocument, InvalidWorkflowError> =>
  text.length > WORKFLOW_LIMITS.length
    ? tooLong()
    : Effect.try({
        // `trim` also takes off a byte-order mark.
        try: (): unknown => JSON.parse(text.trim()),
        catch: (cause) => invalid(`It is not JSON: ${messageOf(cause)}`),
      }).pipe(Effect.flatMap(decodeWorkflow));
