// Reads JSON Schemas and OpenAPI documents.
import type { Node, Shape, Table } from "./shape.ts";

/** The keywords that the package's schemas use. */
interface JsonSchema {
  $ref?: string;
  type?: string;
  enum?: Array<unknown>;
  anyOf?: Array<JsonSchema>;
  not?: JsonSchema;
  contentSchema?: JsonSchema;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: Array<string>;
  additionalProperties?: JsonSchema | boolean;
  pattern?: string;
  minimum?: number;
  exclusiveMinimum?: number;
  minLength?: number;
  minItems?: number;
  maximum?: number;
  maxLength?: number;
  maxItems?: number;
}

interface Body {
  required?: boolean;
  content?: Record<string, { schema: JsonSchema }>;
}

interface Operation {
  parameters?: Array<{ in: string; name: string; required?: boolean; schema: JsonSchema }>;
  requestBody?: Body;
  responses: Record<string, Body>;
}

const keyOf = (name: string, required: boolean | undefined) => (required ? name : `${name}?`);

/** The shape of `schema`, whose references point into `document`. */
export function fromSchema(schema: JsonSchema, table: Table, document: object = schema): Shape {
  const shapeOf = (inner: JsonSchema) => fromSchema(inner, table, document);

  function unbounded(): Node | Shape {
    const { $ref, anyOf, contentSchema, type, items = {}, properties = {}, required, additionalProperties } = schema;
    if ($ref) return shapeOf($ref.split("/").slice(1).reduce(Reflect.get, document));
    if (contentSchema) return shapeOf(contentSchema);
    if (anyOf ?? schema.not) return { or: anyOf?.map(shapeOf) ?? [] };
    const literals = schema.enum?.map((value) => JSON.stringify(value));
    if (literals) return literals.length === 1 ? literals[0]! : { or: literals };
    if (type === "boolean") return { or: ["false", "true"] };
    if (type === "array") return { is: "array", has: { "<0>": shapeOf(items) } };
    if (type !== "object") return type ?? "unknown";
    const has = Object.entries(properties).map(([name, one]) => [keyOf(name, required?.includes(name)), shapeOf(one)]);
    if (typeof additionalProperties === "object") has.push(["[string]?", shapeOf(additionalProperties)]);
    return { has: Object.fromEntries(has) };
  }

  return table.once(schema, () => {
    const min = schema.minimum ?? schema.exclusiveMinimum ?? schema.minLength ?? schema.minItems;
    const max = schema.maximum ?? schema.maxLength ?? schema.maxItems;
    const { pattern } = schema;
    return (min ?? max ?? pattern) === undefined ? unbounded() : { or: [table.add(unbounded())], min, max, pattern };
  });
}

/** Each route, as a function from its request to its responses. */
export function fromOpenApi(document: { paths: Record<string, Record<string, Operation>> }, table: Table) {
  const record = (members: Array<[string, Shape]>) => table.add({ has: Object.fromEntries(members) });
  const shapeOf = (schema: JsonSchema) => fromSchema(schema, table, document);
  const bodyOf = ({ content = {} }: Body) =>
    record(Object.entries(content).map(([type, { schema }]) => [`${type}?`, shapeOf(schema)]));

  const routes: Record<string, Shape> = {};
  for (const [path, methods] of Object.entries(document.paths)) {
    for (const [method, { parameters = [], requestBody = {}, responses }] of Object.entries(methods)) {
      const request = parameters
        .filter((one) => one.in !== "path")
        .map((one): [string, Shape] => [keyOf(`${one.in} ${one.name}`, one.required), shapeOf(one.schema)]);
      routes[`${method.toUpperCase()} ${path.replaceAll(/\{\w+\}/g, "{}")}`] = table.add({
        takes: record([...request, [keyOf("body", requestBody.required), bodyOf(requestBody)]]),
        has: Object.fromEntries(Object.entries(responses).map(([status, body]) => [status, bodyOf(body)])),
      });
    }
  }
  return routes;
}
