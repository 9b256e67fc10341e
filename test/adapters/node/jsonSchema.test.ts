import * as Effect from "effect/Effect";
import { expect, test } from "vitest";
import { JsonSchemas } from "../../../src/ports/JsonSchemas.ts";
import { onHost } from "./host.ts";

const compile = (schema: Record<string, unknown>) => JsonSchemas.use((schemas) => schemas.compile(schema));
const draft = (name: string) => `http://json-schema.org/${name}/schema#`;

test("each wrong field is named once, with what is wrong", async () => {
  const check = await onHost(
    compile({
      type: "object",
      properties: { "a/b c": { type: "string" }, rows: { items: { properties: { n: { maximum: 3 } } } } },
      required: ["id"],
      additionalProperties: false,
    }),
  );
  expect(check({ "a/b c": 1, rows: [{ n: 1 }, { n: 4 }], extra: true })).toBe(
    'Value does not have required property "id". a/b c: Value type "number" is invalid. Expected "string". ' +
      "rows.1.n: 4 is greater than 3. extra: Not allowed here.",
  );
});

test("a pattern that backtracks without end costs one check", async () => {
  const check = await onHost(compile({ pattern: "^(\\w+ ?)*$" }));
  expect(check(`${"a".repeat(60)}!`)).toMatch(/could not be checked.*timed out/);
  expect(check("two words")).toBeUndefined();
});

test("the message stays short however much is wrong", async () => {
  const check = await onHost(compile({ items: { type: "string" } }));
  expect(check(Array.from({ length: 5000 }, () => 0))).toMatch(/^.{0,1000}And 4990 more\.$/);
});

test.for<[string, Record<string, unknown>, unknown, unknown]>([
  ["not", { not: { const: 1 } }, 2, 1],
  ["unevaluatedProperties", { allOf: [{ properties: { a: true } }], unevaluatedProperties: false }, { a: 1 }, { b: 1 }],
  ["a conditional", { if: { type: "number" }, else: { type: "string" } }, "a", true],
  ["prefixItems", { prefixItems: [{ type: "string" }], items: false }, ["a"], ["a", 1]],
  ["a recursive reference", { properties: { next: { $ref: "#" } }, type: "object" }, { next: {} }, { next: 1 }],
  ["a dynamic reference", { $dynamicAnchor: "n", type: "array", items: { $dynamicRef: "#n" } }, [[]], [1]],
  ["a draft 4 exclusive bound", { $schema: draft("draft-04"), minimum: 1, exclusiveMinimum: true }, 2, 1],
  ["an undeclared flag bound", { maximum: 5, exclusiveMaximum: false }, 5, 6],
  [
    "a draft 7 tuple",
    { $schema: draft("draft-07"), items: [{ type: "string" }], additionalItems: false },
    ["a"],
    ["a", 1],
  ],
  [
    "draft 7's lone reference",
    { $schema: draft("draft-07"), definitions: { n: { type: "number" } }, $ref: "#/definitions/n", maximum: 1 },
    5,
    "a",
  ],
  ["dependencies", { dependencies: { a: ["b"], c: { required: ["d"] } } }, { a: 1, b: 1 }, { c: 1 }],
  ["a pattern with needless escapes", { pattern: "^[a-z\\_\\-]+\\:\\d\\\\_$" }, "a_-:1\\_", "A:1\\_"],
  ["a Unicode pattern", { pattern: "^\\p{L}+$" }, "é", "1"],
  [
    "properties named like keywords",
    { properties: { id: { type: "string" }, type: { enum: [1] } } },
    { id: "a", type: 1 },
    { id: 1 },
  ],
  ["a required name that every object inherits", { required: ["constructor"] }, { constructor: 1 }, {}],
])("it holds a value to %s", async ([, schema, good, bad]) => {
  const check = await onHost(compile(schema));
  expect(check(good)).toBeUndefined();
  expect(check(bad)).toMatch(/\w/);
});

const circular: Record<string, unknown> = {};
circular.not = circular;

test.for<[string, Record<string, unknown>, string]>([
  ["an unknown type", { properties: { a: { type: "text" } } }, "properties.a.type"],
  ["a string for required", { required: "a" }, "required"],
  ["a type in place of a schema", { properties: { a: "string" } }, "properties.a"],
  ["a bad pattern", { pattern: "(" }, "regular expression"],
  ["a dangling reference", { properties: { a: { $ref: "#/$defs/gone" } } }, "#/$defs/gone"],
  ["a remote reference", { $ref: "https://example.com/s.json" }, "nothing is fetched"],
  ["a reference to itself", { $ref: "#" }, "Invalid JSON Schema"],
  ["a circular object", circular, "circular"],
])("a schema with %s is refused", async ([, schema, words]) => {
  const error = await onHost(Effect.flip(compile(schema)));
  expect(error.code).toBe("AGENT_SESSION_INVALID_OPTIONS");
  expect(error.message).toContain(words);
});

test("the given schema is left as it was, and later changes to it have no effect", async () => {
  const schema = { minimum: 1, exclusiveMinimum: true };
  const check = await onHost(compile(schema));
  expect(Reflect.ownKeys(schema)).toEqual(["minimum", "exclusiveMinimum"]);
  expect(schema.exclusiveMinimum).toBe(true);
  schema.minimum = 9;
  expect(check(2)).toBeUndefined();
});

test("a value that is not JSON is refused, not thrown at", async () => {
  expect((await onHost(compile({})))(undefined)).toContain("could not be checked");
});
