import * as Predicate from "effect/Predicate";
import { type Fields, fieldsOf, stringOf } from "./rpc.ts";

/** A value that a header could not hold as it is goes in base64, between markers. */
const encode = (value: string): string =>
  /^[ -~]*$/.test(value) && value === value.trim() && !/^=\?base64\?.*\?=$/.test(value)
    ? value
    : `=?base64?${Buffer.from(value).toString("base64")}?=`;

const mirrored = (schema: unknown, value: unknown): ReadonlyArray<readonly [string, string]> => {
  const { "x-mcp-header": name, properties } = fieldsOf(schema);
  if (Predicate.isObject(value)) {
    return Object.entries(fieldsOf(properties)).flatMap(([key, property]) => mirrored(property, value[key]));
  }
  const isScalar = Predicate.isString(value) || Predicate.isNumber(value) || Predicate.isBoolean(value);
  return isScalar && Predicate.isString(name) ? [[`mcp-param-${name}`, encode(String(value))]] : [];
};

/** From 2026-07-28 on, headers repeat a request's method, its subject, and the arguments that a tool's schema marks. */
export const routingHeaders = (method: string, params: Fields, inputSchema?: Fields): Record<string, string> => {
  const subject = stringOf(params.name) ?? stringOf(params.uri);
  return {
    "mcp-method": method,
    ...(subject !== undefined && { "mcp-name": encode(subject) }),
    ...Object.fromEntries(mirrored(inputSchema, params.arguments)),
  };
};
