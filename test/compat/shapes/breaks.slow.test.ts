import { expect, it } from "vitest";
import { tempDir } from "../../support/temp.ts";
import { breaks } from "./breaks.ts";
import { fromOpenApi } from "./fromSchemas.ts";
import { fromTypes } from "./fromTypes.ts";
import { makeTable, type Surface } from "./shape.ts";

const takes = (type: string) => `export declare const f: (given: ${type}) => void;`;
const gives = (type: string) => `export declare const f: () => Promise<${type}>;`;
const hook = (type: string) => takes(`{ hook?: ${type} }`);
const reexport = (form: string) => `declare class A {}; ${form} { A };`;

/** How a type is used, what it was, what it is, and the break if that is one. */
const CHANGES: Array<[use: (type: string) => string, was: string, is: string, found?: string]> = [
  [takes, "{ a: string }", "{ a?: string | number; b?: 1 }"],
  [takes, "{ a?: string; b?: string }", "{ a?: string }", "b: was removed"],
  [takes, "{ a: string }", "{ a: string; b: string }", "b: is now required"],
  [takes, "{ a?: string }", "{ a: string | undefined }", "a: is now required"],
  [takes, "string", '"a" | "b"', "lost the case string"],
  [takes, '"a" | "b"', "string"],
  [takes, '"a" | "b"', '"a"', 'lost the case "b"'],
  [takes, "ReadonlyArray<string>", "Array<string>", "push: is now required"],
  [takes, "string", "string, more?: number"],
  [takes, "string", "string, more: number", "1: is now required"],
  [takes, "{ a: string; b: string } | Date", "{ a: number; b: string; c?: 1 } | Date", "a: lost the case string"],
  [gives, "{ a?: string }", "{ a: string; b(): void }"],
  [gives, "{ a: string; b?: string }", "{ a: string }", "b: was removed"],
  [gives, "{ a: string }", "{ a?: string }", "a: may now be missing"],
  [gives, "{ a: string }", "{ a: string | null }", "may now be null"],
  [gives, '{ type: "a" } | { type: "b" }', '{ v: 1; type: "a" } | { type: "b" } | { type: "c" }'],
  [gives, '{ type: "a" } | { type: "b" }', '{ type: "a" } | { type: "c" }', 'lost the case "b"'],
  [gives, "never", '{ _tag: "Failed" }', 'may now be "Failed"'],
  [gives, "{ send(text: string | number): void }", "{ send(text: string): void }", "lost the case number"],
  [gives, "Array<string>", "Set<string>", "is no longer ReadonlyArray"],
  [hook, "(call: { a: string }) => string", "(call: { a: string; b: string }, more: number) => string | number"],
  [hook, "(call: { a: string }) => void", "(call: {}) => void", "a: was removed"],
  [hook, "() => { a: string }", "() => { a: string; b: string }", "b: is now required"],
  [hook, "() => string | Promise<string>", "() => Promise<string>", "lost the case string"],
  [(type) => `export interface Tree { below: Tree[]; a: ${type} }`, "string", "number", "may now be number"],
  [(type) => `export type Box<${type}> = { a: A };`, "A", "A, B = never"],
  [(type) => `export type Box<${type}> = { a: A };`, "A", "A, B", "1: is now required"],
  [(name) => `interface ${name} { a: string }; ${takes(name)} export {};`, "Before", "Renamed"],
  [(name) => `export declare const ${name}: string;`, "a", "b", "a: was removed"],
  [reexport, "export", "export type", "A: was removed"],
];

it("tells additions to a type from breaks, by which way the type flows", () => {
  const [released, today] = [1, 2].map((column): Surface => {
    const files = CHANGES.map((change, row) => [`dist/${row}.d.ts`, change[0](change[column] as string)] as const);
    const table = makeTable();
    const entries = Object.fromEntries(files.map(([file], row) => [row, file]));
    return { ...fromTypes(tempDir(Object.fromEntries(files)), entries, table), in: {}, nodes: table.nodes };
  });
  CHANGES.forEach(([, was, is, found], row) => {
    const only = (group: Surface["out"]) =>
      Object.fromEntries(Object.entries(group).filter(([name]) => new RegExp(`^(type )?${row} `).test(name)));
    const seen = breaks({ ...released!, out: only(released!.out), either: only(released!.either) }, today!);
    expect.soft(seen, `${was} → ${is}`).toEqual(found ? [expect.stringContaining(found)] : []);
  });
});

function route(request: object, response: object, status = 200): Surface {
  const body = (properties: object) => ({ content: { json: { schema: { type: "object", ...properties } } } });
  const post = { requestBody: body(request), responses: { [status]: body(response) } };
  const table = makeTable();
  return { out: fromOpenApi({ paths: { "/a": { post } } }, table), in: {}, either: {}, nodes: table.nodes };
}

const text = { properties: { text: { type: "string" } }, required: ["text"] };
const more = { properties: { ...text.properties, more: { type: "integer" } }, required: ["text"] };

it.for([
  ["may gain optional fields", route(more, more)],
  ["may not require a field", route({ ...more, required: ["text", "more"] }, text), "more: is now required"],
  ["may not bound a field", route({ properties: { text: { type: "string", maxLength: 9 } } }, text), "narrower bounds"],
  ["may not drop a field of its response", route(text, {}), "text: was removed"],
  ["may not change its status", route(text, text, 201), "200: was removed"],
] as const)("a route %s", ([, today, found]) => {
  expect(breaks(route(text, text), today)).toEqual(found ? [expect.stringContaining(found)] : []);
});
