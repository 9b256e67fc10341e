/** What we read of an agent's messages. Agents bend the protocol, so a field that does not fit is absent, not fatal. */
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { PermissionOption, ToolKind } from "../../domain/session/events.ts";

const maybe = <S extends Schema.Constraint>(schema: S) =>
  Schema.optionalKey(schema).pipe(Schema.catchDecoding(() => Effect.succeedNone));

/** Reads an object whose fields are all `maybe`. Anything else counts as an empty one. */
const reader = <S extends Schema.ConstraintDecoder<unknown>>(schema: S) => {
  const decode = Schema.decodeUnknownSync(schema);
  return (input: unknown): S["Type"] => decode(Predicate.isObject(input) ? input : {});
};

/** Reads the items that fit, and skips the others. */
const items = <S extends Schema.ConstraintDecoder<unknown>>(schema: S) => {
  const decode = Schema.decodeUnknownOption(schema);
  return (input: unknown): Array<S["Type"]> =>
    Array.isArray(input) ? input.flatMap((item) => Option.toArray(decode(item))) : [];
};

const Text = maybe(Schema.String);
const Flag = maybe(Schema.Boolean);
const Count = maybe(Schema.Int.check(Schema.isGreaterThanOrEqualTo(0)));
const List = maybe(Schema.Array(Schema.Unknown));
const Anything = Schema.optionalKey(Schema.Unknown);
/** A capability that is advertised by an object. */
const Offered = maybe(Schema.Record(Schema.String, Schema.Unknown));
const group = <const Fields extends Schema.Struct.Fields>(fields: Fields) => maybe(Schema.Struct(fields));

/** The answer to `initialize`. */
export const readGreeting = reader(
  Schema.Struct({
    protocolVersion: Count,
    agentCapabilities: group({
      loadSession: Flag,
      promptCapabilities: group({ image: Flag, audio: Flag, embeddedContext: Flag }),
      mcpCapabilities: group({ http: Flag, sse: Flag }),
      sessionCapabilities: group({ resume: Offered, systemPrompt: Offered }),
    }),
    _meta: group({ steering: group({ supported: Flag }) }),
  }),
);
export type Greeting = ReturnType<typeof readGreeting>;

/** The answer to `session/new`, `session/resume`, `session/load` or `session/set_config_option`. */
export const readSessionState = reader(
  Schema.Struct({
    sessionId: Text,
    modes: group({ currentModeId: Text, availableModes: List }),
    models: group({ currentModelId: Text, availableModels: List }),
    configOptions: List,
  }),
);

export const readModes = items(Schema.Struct({ id: Schema.String }));
export const readModels = items(Schema.Struct({ modelId: Schema.String, name: Text }));
export const readConfigOptions = items(
  Schema.Struct({ id: Schema.String, category: Text, currentValue: Text, options: List }),
);
/** The values of a config option, or its groups of values. */
export const readChoices = items(Schema.Struct({ value: Text, name: Text, options: List }));
export const readCommands = items(Schema.Struct({ name: Schema.String, description: Text }));
export const readPlanEntries = items(Schema.Struct({ content: Schema.String, status: Text, priority: Text }));
export const readPermissionOptions = items(
  Schema.Struct({ optionId: Schema.String, kind: PermissionOption.fields.kind, name: Text }),
);

/** A tool call, an update to one, or the call in a permission request. */
export const readCallFields = reader(
  Schema.Struct({
    toolCallId: Text,
    name: Text,
    title: Text,
    kind: maybe(ToolKind),
    status: Text,
    content: List,
    locations: List,
    rawInput: maybe(Schema.Unknown.check(Schema.makeFilter(Predicate.isNotNullish))),
    rawOutput: Anything,
  }),
);
export type CallFields = ReturnType<typeof readCallFields>;

export const readLocations = items(Schema.Struct({ path: Schema.String }));
export const readDiffs = items(
  Schema.Struct({ type: Schema.Literal("diff"), path: Schema.String, oldText: Text, newText: Text }),
);

/** Tokens, counted in the agent's own way. */
export const readTokens = reader(
  Schema.Struct({
    inputTokens: Count,
    outputTokens: Count,
    thoughtTokens: Count,
    totalTokens: Count,
    cachedReadTokens: Count,
    cachedWriteTokens: Count,
  }),
);

export const readUsageUpdate = reader(
  Schema.Struct({
    used: Count,
    size: Count,
    cost: group({ amount: Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0)), currency: Schema.Literal("USD") }),
  }),
);
