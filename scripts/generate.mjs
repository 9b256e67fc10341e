// Writes every generated file from the source and its build. With --check it fails if one has changed.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import * as Schema from "effect/Schema";
import * as Struct from "effect/Struct";
import { buildSync } from "esbuild";
import { apiReport } from "./api-report.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (path) => (existsSync(join(root, path)) ? readFileSync(join(root, path), "utf8") : undefined);
const json = (value) => `${JSON.stringify(value, null, 2)}\n`;

// Some of these schemas are not exported by the package.
const outfile = join(root, "node_modules/.cache/turnwise-generate.mjs");
const contents = ["session/events", "session/log", "session/transcript", "workflow/workflow"]
  .map((name) => `export * from "./${name}.ts";`)
  .join("\n");
buildSync({
  stdin: { contents, resolveDir: join(root, "src/domain") },
  outfile,
  bundle: true,
  packages: "external",
  format: "esm",
});
const domain = await import(pathToFileURL(outfile).href);
const { openApiDocument } = await import("../dist/server.js");

function jsonSchema(title, description, source, options) {
  const { schema, definitions } = Schema.toJsonSchemaDocument(source, options);
  const $defs = Object.keys(definitions).length > 0 ? definitions : undefined;
  return json({ $schema: "https://json-schema.org/draft/2020-12/schema", title, description, ...schema, $defs });
}

const record = (kind, data) => Schema.Struct({ seq: Schema.Int, kind: Schema.Literal(kind), data });
const StoredEvent = Schema.Union(domain.SessionEvent.members.map((event) => event.mapFields(Struct.omit(["cursor"]))));
const TranscriptLine = Schema.Union([
  domain.TranscriptHeader,
  record("event", StoredEvent),
  record("state", domain.StateRecord),
]);
const open = { onExcessProperty: "ignore" };

const entries = Object.entries(JSON.parse(read("package.json")).exports).flatMap(([path, { types }]) =>
  types ? [[`turnwise${path.slice(1)}`, types]] : [],
);

const files = {
  "api/report.md": apiReport(root, entries),
  "schemas/events.json": jsonSchema(
    "turnwise event",
    "A later release may add types and fields.",
    domain.SessionEvent,
    open,
  ),
  "schemas/transcript.json": jsonSchema(
    "turnwise transcript, version 1",
    "One line of a transcript: the header, or a record. A later release may add kinds, types and fields.",
    TranscriptLine,
    open,
  ),
  "schemas/workflow.json": jsonSchema("turnwise workflow", "One node.", domain.WorkflowDocument, {
    onExcessProperty: "error",
  }),
  "schemas/openapi.json": json(openApiDocument()),
};

const PRICES = "src/adapters/models/prices.gen.ts";
const before = [...Object.keys(files), PRICES].map((path) => [path, read(path)]);
for (const [path, content] of Object.entries(files)) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), content);
}
await import("./generate-prices.mjs");

const changed = before.filter(([path, content]) => read(path) !== content).map(([path]) => path);
if (changed.length > 0) console.log(`Rewrote ${changed.join(", ")}.`);
if (changed.length > 0 && process.argv.includes("--check")) {
  console.error("These were out of date. Review the changes and commit them.");
  process.exitCode = 1;
}
