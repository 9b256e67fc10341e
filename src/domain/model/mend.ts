import * as Option from "effect/Option";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { isTooDeep } from "../json.ts";
import { follow, type JsonSchema, objectsIn } from "./jsonSchema.ts";
import type { ToolCallPart } from "./modelMessage.ts";
import type { ToolDefinition } from "../session/tools.ts";

const MAX_DEPTH = 32;

const decodeJson = Schema.decodeOption(
  Schema.fromJsonString(Schema.Unknown.check(Schema.makeFilter((json) => !isTooDeep(json)))),
);

/** The JSON that a model wrote, or `undefined`. A line break or a tab that it left bare inside a string stands for itself. */
export const parseLeniently = (text: string): unknown =>
  Option.getOrElse(decodeJson(text), () => {
    let quoted = false;
    const escaped = text.replace(/\\[^]|["\n\r\t]/g, (token) => {
      if (token === '"') quoted = !quoted;
      return quoted && /^\s$/.test(token) ? JSON.stringify(token).slice(1, -1) : token;
    });
    return Option.getOrUndefined(decodeJson(escaped));
  });

const typesOf = (value: unknown): ReadonlyArray<string> => {
  if (value === null) return ["null"];
  if (Array.isArray(value)) return ["array"];
  return Number.isInteger(value) ? ["integer", "number"] : [typeof value];
};

/** The schemas that say something about one value: those given, and all their parts and alternatives. */
const formsOf = (schemas: ReadonlyArray<unknown>, root: JsonSchema): Array<JsonSchema> => {
  const forms = new Set(objectsIn(schemas).map((schema) => follow(schema, root)));
  for (const { anyOf, oneOf, allOf } of forms)
    for (const part of [anyOf, oneOf, allOf].flatMap(objectsIn)) forms.add(follow(part, root));
  return [...forms];
};

/** Whether the forms leave room for a value of this type. One that names no type leaves room for all. */
const admits = (forms: ReadonlyArray<JsonSchema>, value: unknown): boolean =>
  forms.length === 0 ||
  forms.some(({ type, anyOf, oneOf, allOf }) =>
    type === undefined
      ? (anyOf ?? oneOf ?? allOf) === undefined
      : typesOf(value).some((name) => [type].flat().includes(name)),
  );

/** What a value of the wrong type can only have meant, most literal first. */
const readingsOf = (value: unknown): ReadonlyArray<unknown> => {
  if (Number.isSafeInteger(value)) return [String(value), [value]];
  if (!Predicate.isString(value)) return Predicate.isObject(value) ? [[value]] : [];
  const parsed = parseLeniently(/^(True|False)$/.test(value) ? value.toLowerCase() : value);
  // A long id would lose digits as a number, and "a, b" may be one item or two.
  const exact = !Predicate.isNumber(parsed) || Math.abs(parsed) <= Number.MAX_SAFE_INTEGER;
  const item = Predicate.isString(parsed) ? parsed : value;
  const single = parsed !== null && /^[^\s,[\]]+$/.test(item);
  return [...(parsed !== undefined && exact ? [parsed] : []), ...(single ? [[item]] : [])];
};

const mendValue = (given: unknown, schemas: ReadonlyArray<unknown>, root: JsonSchema, depth: number): unknown => {
  const forms = formsOf(schemas, root);
  if (forms.length === 0 || depth === MAX_DEPTH) return given;
  const value = admits(forms, given) ? given : (readingsOf(given).find((reading) => admits(forms, reading)) ?? given);
  if (Array.isArray(value)) {
    const items = forms.flatMap((form) => (form.prefixItems === undefined ? [form.items] : []));
    return value.map((item) => mendValue(item, items, root, depth + 1));
  }
  if (!Predicate.isObject(value)) return value;
  const entries = Object.entries(value).flatMap(([name, field]) => {
    const fields = forms.map(({ properties }) =>
      Predicate.hasProperty(properties, name) ? properties[name] : undefined,
    );
    // OpenAI's models write `null` for a parameter that they mean to omit.
    if (field === null && !admits(formsOf(fields, root), null)) return [];
    return [[name, mendValue(field, fields, root, depth + 1)] as const];
  });
  return Object.fromEntries(entries);
};

/** A tool's name without the prefix, the stray token or the change of case that models give it. */
const bare = (name: string) => name.replace(/^(functions?|tools?|default_api)[.:]|<\|[^]*|\s/g, "").toLowerCase();

const toolFor = (name: string, tools: ReadonlyArray<ToolDefinition>): ToolDefinition | undefined => {
  const exact = tools.find((tool) => tool.name === name);
  const [near, another] = exact ? [exact] : tools.filter((tool) => tool.name.toLowerCase() === bare(name));
  return another === undefined ? near : undefined;
};

const parseArguments = (text: string): ToolCallPart["input"] | undefined => {
  const once = parseLeniently(text);
  const parsed = Predicate.isString(once) ? parseLeniently(once) : once;
  return Predicate.isObject(parsed) ? parsed : undefined;
};

/**
 * A call as its model meant it, where that is beyond doubt: a name in the wrong case, or a value in the wrong type, such
 * as an array written as a string. A value of a type that the schema allows is never changed.
 */
export const mendCall = (call: ToolCallPart, tools: ReadonlyArray<ToolDefinition>): ToolCallPart => {
  const tool = toolFor(call.name, tools);
  const input = call.malformed === undefined ? call.input : parseArguments(call.malformed);
  if (tool === undefined || input === undefined) return call;
  const mended = mendValue(input, [tool.inputSchema], tool.inputSchema, 0);
  return { ...call, name: tool.name, input: Predicate.isObject(mended) ? mended : input, malformed: undefined };
};
