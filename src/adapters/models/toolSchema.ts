import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import { follow, type JsonSchema, mapSubschemas, objectsIn } from "../../domain/model/jsonSchema.ts";

// What a model is shown of a tool's schema may be looser than the schema. Each call is checked against the real one.

const MAX_DEPTH = 8;
/** References that are written out can multiply without end. Past this many values, no more objects are opened. */
const MAX_VALUES = 1000;
/** Anthropic refuses a whole request for one parameter with any other name. */
const PARAMETER_NAME = /^[\w.-]{1,64}$/;

interface Shape {
  readonly properties: ReadonlyArray<readonly [string, unknown]>;
  readonly required: ReadonlyArray<unknown>;
}

const alternativesOf = (schema: JsonSchema) => [...objectsIn(schema.anyOf), ...objectsIn(schema.oneOf)];

/** Every parameter that some alternative has, and those that all of them require. */
const shapeOf = (given: JsonSchema, root: JsonSchema, seen: Set<JsonSchema>): Shape => {
  const schema = follow(given, root);
  if (seen.has(schema)) return { properties: [], required: [] };
  seen.add(schema);
  const parts = objectsIn(schema.allOf).map((part) => shapeOf(part, root, seen));
  const choices = alternativesOf(schema).map((choice) => shapeOf(choice, root, seen));
  return {
    properties: [
      ...Object.entries(Predicate.isObject(schema.properties) ? schema.properties : {}),
      ...[...parts, ...choices].flatMap(({ properties }) => properties),
    ],
    required: [
      ...(Array.isArray(schema.required) ? schema.required : []),
      ...parts.flatMap(({ required }) => required),
      ...(choices[0]?.required ?? []).filter((name) => choices.every(({ required }) => required.includes(name))),
    ],
  };
};

/** Anthropic and OpenAI take only a plain object at the root, so alternatives are merged, and named in the description. */
const withObjectRoot = (root: JsonSchema): JsonSchema => {
  const { anyOf, oneOf, allOf, $ref, not: _not, enum: _enum, const: _const, ...rest } = root;
  if ((anyOf ?? oneOf ?? allOf ?? $ref) === undefined)
    return { ...rest, type: "object", properties: rest.properties ?? {} };

  const shape = shapeOf(root, root, new Set());
  const forms = new Map<string, Map<string, unknown>>();
  for (const [name, form] of shape.properties)
    forms.set(name, (forms.get(name) ?? new Map()).set(JSON.stringify(form), form));
  const properties = [...forms].map(([name, distinct]) => {
    const all = [...distinct.values()];
    return [name, all.length === 1 ? all[0] : { anyOf: all }];
  });
  const choices = alternativesOf(follow(root, root)).map((choice) =>
    JSON.stringify(shapeOf(choice, root, new Set()).required),
  );
  const note = new Set(choices).size > 1 ? `Give one of these sets of parameters: ${choices.join(" or ")}.` : "";
  const description = [rest.description, note].filter(Boolean).join("\n") || undefined;
  return {
    ...rest,
    type: "object",
    description,
    properties: Object.fromEntries(properties),
    required: [...new Set(shape.required)],
  };
};

/** OpenAI refuses an array that does not say what it holds, and Anthropic the tuples of drafts before 2020-12. */
const withItems = (given: JsonSchema): JsonSchema => {
  const schema = mapSubschemas(given, withItems);
  if (Array.isArray(schema.items)) return { ...schema, prefixItems: schema.items, items: {} };
  return [schema.type].flat().includes("array") && schema.items === undefined ? { ...schema, items: {} } : schema;
};

const portable = new WeakMap<JsonSchema, JsonSchema>();

/** A tool's schema in a form that the providers document as accepted. */
export const portableSchema = (schema: JsonSchema): JsonSchema => {
  const known = portable.get(schema) ?? withItems(withObjectRoot(schema));
  portable.set(schema, known);
  return known;
};

const simplify = (
  given: JsonSchema,
  root: JsonSchema,
  trail: ReadonlyArray<JsonSchema>,
  budget: { left: number },
): JsonSchema => {
  const target = follow(given, root);
  const chosen = follow(alternativesOf(target).find(({ type }) => type !== "null") ?? target, root);
  const { type: types, properties, required, items, enum: values } = chosen;
  const description = [given.description, target.description].find(Predicate.isString);
  const type =
    [types].flat().find((name) => Predicate.isString(name) && name !== "null") ?? (properties ? "object" : "string");
  const inner = (schema: unknown) =>
    simplify(Predicate.isObject(schema) ? schema : {}, root, [...trail, chosen], budget);
  const deeper = budget.left-- > 0 && trail.length < MAX_DEPTH && !trail.includes(chosen);
  if (type === "array") return { type, description, items: deeper ? inner(items) : { type: "string" } };
  if (type !== "object") {
    return { type, description, enum: Array.isArray(values) && values.every(Predicate.isString) ? values : undefined };
  }
  const named = Record.filter(deeper && Predicate.isObject(properties) ? properties : {}, (_, name) =>
    PARAMETER_NAME.test(name),
  );
  return {
    type,
    description,
    properties: Record.map(named, inner),
    required: Array.isArray(required) ? required.filter((name) => Object.hasOwn(named, name)) : undefined,
  };
};

/** A tool's schema in the few keywords that every server knows: one type for each value, and no references. */
export const plainSchema = (schema: JsonSchema): JsonSchema => {
  const root = portableSchema(schema);
  return simplify(root, root, [], { left: MAX_VALUES });
};
