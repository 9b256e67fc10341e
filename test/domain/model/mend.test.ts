import fc from "fast-check";
import { expect, test } from "vitest";
import { mendCall } from "../../../src/domain/model/mend.ts";

const strings = { type: "array", items: { type: "string" } };
const toolOf = (name: string, value: object = {}) => ({
  name,
  description: "",
  inputSchema: { type: "object", properties: { value }, $defs: { strings, loop: { $ref: "#/$defs/loop" } } },
});
const call = (name: string, input: Record<string, unknown> = {}, malformed?: string) =>
  ({ type: "tool_call", callId: "1", name, input, malformed }) as const;
const mend = (schema: object, value: unknown) => mendCall(call("t", { value }), [toolOf("t", schema)]).input.value;

test.each([
  [strings, '["a"]', ["a"]],
  [strings, "src/a.ts", ["src/a.ts"]],
  [strings, '"a"', ["a"]],
  [{ $ref: "#/$defs/strings" }, '["a"]', ["a"]],
  [{ anyOf: [strings, { type: "null" }] }, '["a"]', ["a"]],
  [{ type: "integer" }, "12", 12],
  [{ type: "boolean" }, "True", true],
  [{ type: "string" }, 404, "404"],
  [{ type: "string" }, null, undefined],
  [{ type: "array", items: { type: "object", properties: { n: { type: "number" } } } }, '[{"n":"1.5"}]', [{ n: 1.5 }]],
])("for %j, %j means %j", (schema, written, meant) => {
  expect(mend(schema, written)).toEqual(meant);
});

test.each([
  [strings, "a, b"],
  [strings, "null"],
  [strings, '["a"'],
  [{ type: "integer" }, "1.5"],
  [{ type: "integer" }, "12345678901234567890"],
  [{ type: "boolean" }, "yes"],
  [{ type: "string" }, { a: 1 }],
  [{ type: "string" }, '["a"]'],
  [{ type: ["string", "array"] }, '["a"]'],
  [{ type: ["string", "null"] }, null],
  [{ $ref: "#/$defs/loop" }, "1"],
  [{}, "1"],
])("for %j, %j is left as it is", (schema, written) => {
  expect(mend(schema, written)).toEqual(written);
});

test("a value that fits its schema never changes", () => {
  const schemaOf = (value: any): object =>
    Array.isArray(value)
      ? { type: "array", items: { anyOf: value.map(schemaOf) } }
      : value === null
        ? { type: "null" }
        : typeof value === "object"
          ? {
              type: "object",
              properties: Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, schemaOf(inner)])),
            }
          : { type: typeof value };
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      expect(mend(schemaOf(value), value)).toEqual(value);
    }),
    { seed: 1 },
  );
});

test.each(["read", "functions.Read", "Read<|channel|>commentary", " Read"])("%j is the tool Read", (name) => {
  expect(mendCall(call(name), [toolOf("Read")]).name).toBe("Read");
});

test("a name that could be either of two tools is neither", () => {
  expect(mendCall(call("READ"), [toolOf("Read"), toolOf("read")]).name).toBe("READ");
});

test.each([
  [JSON.stringify('{"value":"a"}'), "a"],
  ['{\n"value":"one \\" \\\\\n\ttwo"\n}', 'one " \\\n\ttwo'],
])("the arguments %j can be read", (written, value) => {
  expect(mendCall(call("t", {}, written), [toolOf("t")])).toEqual(call("t", { value }));
});
