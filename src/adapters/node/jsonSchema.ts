import { runInNewContext } from "node:vm";
import {
  dereference,
  type OutputUnit,
  type Schema,
  type SchemaDraft,
  schemaArrayKeyword,
  schemaKeyword,
  schemaMapKeyword,
  validate,
} from "@cfworker/json-schema";
import * as Predicate from "effect/Predicate";
import { messageOf } from "../../domain/errors.ts";
import { cap } from "../../domain/text.ts";
import type { Check } from "../../ports/JsonSchemas.ts";

const MAX_ISSUES = 10;
const MAX_ISSUE_BYTES = 500;
const MAX_CHECK_MS = 1000;

/** Keywords with which a short value can take hours to check. */
const SUPERLINEAR = ["pattern", "patternProperties", "format", "uniqueItems", "$ref"];

const each = (keywords: string, schema: Schema) =>
  Object.fromEntries(keywords.split(" ").map((keyword) => [keyword, schema]));
const TYPES = ["array", "boolean", "integer", "null", "number", "object", "string"];

/** What one schema object looks like in any draft. The validator takes a malformed keyword for a missing one. */
const SHAPE: Schema = {
  type: ["object", "boolean"],
  properties: {
    type: { if: { type: "array" }, items: { enum: TYPES }, else: { enum: TYPES } },
    required: { type: "array", items: { type: "string" } },
    multipleOf: { type: "number", exclusiveMinimum: 0 },
    ...each("$id $ref $schema $anchor pattern format", { type: "string" }),
    ...each("minimum maximum", { type: "number" }),
    ...each("exclusiveMinimum exclusiveMaximum", { type: ["number", "boolean"] }),
    ...each("minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties", {
      type: "integer",
      minimum: 0,
    }),
    ...each("enum allOf anyOf oneOf prefixItems", { type: "array" }),
    ...each("properties patternProperties $defs definitions dependencies dependentSchemas dependentRequired", {
      type: "object",
    }),
  },
};

/** Names each field that is wrong. Units that only say "a part of this failed" are left out. */
const describe = (units: ReadonlyArray<OutputUnit>, prefix: ReadonlyArray<string> = []): string => {
  const issues = units.flatMap(({ keyword, keywordLocation, instanceLocation, error }, index) => {
    const next = units[index + 1];
    const isSummary =
      next !== undefined && (next.keyword === "false" || next.keywordLocation.startsWith(`${keywordLocation}/`));
    if (keyword === "if" || (isSummary && keyword !== "anyOf" && keyword !== "oneOf")) return [];
    const names = instanceLocation
      .split("/")
      .slice(1)
      .map((name) => decodeURI(name).replaceAll("~1", "/").replaceAll("~0", "~"));
    const field = [...prefix, ...names].join(".");
    const message = keyword === "false" ? "Not allowed here." : error.replace(/^Instance\b/, "Value");
    return [cap(field === "" ? message : `${field}: ${message}`, MAX_ISSUE_BYTES)];
  });
  const distinct = [...new Set(issues)];
  const more = distinct.length > MAX_ISSUES ? [`And ${distinct.length - MAX_ISSUES} more.`] : [];
  return [...distinct.slice(0, MAX_ISSUES), ...more].join(" ");
};

/** The validator compiles patterns in Unicode mode, which refuses needless escapes, such as `\_`, that others allow. */
const unicodePattern = (pattern: string): string => {
  const strict = pattern.replace(/\\(.)/gsu, (escape, character: string) =>
    /[\dA-Za-z^$\\.*+?()[\]{}|/]/.test(character) ? escape : `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
  return new RegExp(strict, "u").source;
};

const subschemasOf = (schema: Schema): ReadonlyArray<readonly [ReadonlyArray<string>, unknown]> =>
  Object.entries(schema).flatMap(([keyword, value]): Array<[Array<string>, unknown]> => {
    const isList = Array.isArray(value) && schemaArrayKeyword[keyword] === true;
    if (!isList && schemaMapKeyword[keyword] !== true && keyword !== "dependencies") {
      return schemaKeyword[keyword] === true ? [[[keyword], value]] : [];
    }
    return Object.entries(value as object)
      .filter(([, member]) => keyword !== "dependencies" || !Array.isArray(member))
      .map(([name, member]) => [[keyword, name], member]);
  });

/** Checks a schema and all below it, rewrites in place what the validator would misread, and lists them. */
const prepare = (candidate: unknown, path: ReadonlyArray<string>, draft: SchemaDraft): ReadonlyArray<Schema> => {
  const { valid, errors } = validate(candidate, SHAPE, "2020-12", {}, false);
  if (!valid) throw new Error(describe(errors, path));
  if (!Predicate.isObject(candidate)) return [];
  const schema: Schema = candidate;

  // The validator looks for ids everywhere, so also in OpenAPI's sample values.
  delete schema.example;
  if (draft !== "4") delete schema.id;
  if (schema.pattern !== undefined) schema.pattern = unicodePattern(schema.pattern);
  if (schema.patternProperties !== undefined) {
    schema.patternProperties = Object.fromEntries(
      Object.entries(schema.patternProperties).map(([key, value]) => [unicodePattern(key), value]),
    );
  }
  // It ignores dynamic references. They equal static ones unless another schema overrides the anchor.
  if (Predicate.isString(schema.$dynamicAnchor)) schema.$anchor ??= schema.$dynamicAnchor;
  if (Predicate.isString(schema.$dynamicRef)) schema.$ref ??= schema.$dynamicRef;
  // Draft 4 and OpenAPI 3.0 make a bound exclusive with a flag.
  for (const [flag, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (Predicate.isBoolean(schema[flag])) schema[flag] = schema[flag] ? schema[bound] : undefined;
  }
  return [
    schema,
    ...subschemasOf(schema).flatMap(([names, subschema]) => prepare(subschema, [...path, ...names], draft)),
  ];
};

/** Makes the check for a schema of any draft. It throws if the schema is broken, and never changes it. */
export const compile = (given: Readonly<Record<string, unknown>>): Check => {
  const schema: Schema = JSON.parse(JSON.stringify(given));
  const declared = /draft-0([3-7])/.exec(String(schema.$schema))?.[1];
  const all = prepare(schema, [], declared === "4" ? "4" : "2020-12");
  const lookup = dereference(schema);
  const dangling = all.find(
    ({ $ref, __absolute_ref__ }) => $ref !== undefined && lookup[__absolute_ref__ ?? $ref] === undefined,
  );
  if (dangling !== undefined)
    throw new Error(`The reference "${dangling.$ref}" leads nowhere. Put what it names in $defs: nothing is fetched.`);

  // With the bounds rewritten, all that sets the older drafts apart is that they ignore the neighbours of a `$ref`.
  const draft = declared === undefined ? "2020-12" : "7";
  // A schema that refers to itself without descending overflows the stack: let that happen now.
  validate(null, schema, draft, lookup);
  const check: Check = (value) => {
    const { valid, errors } = validate(value, schema, draft, lookup, false);
    return valid ? undefined : describe(errors);
  };
  const isRisky = all.some((part) => SUPERLINEAR.some((keyword) => part[keyword] !== undefined));
  return (value) => {
    try {
      // Nothing but a script's timeout can stop a regular expression.
      return isRisky
        ? (runInNewContext("check(value)", { check, value }, { timeout: MAX_CHECK_MS }) as string | undefined)
        : check(value);
    } catch (cause) {
      return `The value could not be checked: ${messageOf(cause)}`;
    }
  };
};
