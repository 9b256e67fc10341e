import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import { at } from "../json.ts";

/** A JSON Schema, from anyone: no keyword can be trusted to have its proper type. */
export type JsonSchema = Readonly<Record<string, unknown>>;

const MAX_HOPS = 16;

/** The schemas in a keyword that holds a list of them. */
export const objectsIn = (list: unknown): Array<JsonSchema> =>
  Array.isArray(list) ? list.filter(Predicate.isObject) : [];

/** The schema that `$ref` leads to within `root`, or `schema` itself. */
export const follow = (schema: JsonSchema, root: JsonSchema, hops = 0): JsonSchema => {
  const { $ref } = schema;
  if (!Predicate.isString($ref) || !/^#(\/|$)/.test($ref) || hops === MAX_HOPS) return schema;
  const steps = $ref.split("/").map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  const target = at(root, ...steps.slice(1));
  return Predicate.isObject(target) ? follow(target, root, hops + 1) : schema;
};

const HOLD_SCHEMAS = new Set(["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"]);
const NAME_SCHEMAS = new Set(["properties", "patternProperties", "$defs", "definitions"]);

/** `schema` with `change` applied to each schema directly inside it. */
export const mapSubschemas = (schema: JsonSchema, change: (inner: JsonSchema) => JsonSchema): JsonSchema => {
  const visit = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(visit) : Predicate.isObject(value) ? change(value) : value;
  return Record.map(schema, (value, keyword) => {
    if (NAME_SCHEMAS.has(keyword) && Predicate.isObject(value)) return Record.map(value, visit);
    return HOLD_SCHEMAS.has(keyword) ? visit(value) : value;
  });
};
