import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fromOpenApi, fromSchema } from "./fromSchemas.ts";
import { fromTypes } from "./fromTypes.ts";
import { makeTable, type Surface } from "./shape.ts";

const PRINT_ROUTES = 'console.log(JSON.stringify((await import("turnwise/server")).openApiDocument()))';

/** The exports, routes and schemas of the built package in `root`. */
export function surfaceOf(root: string): Surface {
  const read = (path: string) => JSON.parse(readFileSync(join(root, path), "utf8"));
  const entries = Object.entries<{ types?: string }>(read("package.json").exports).flatMap(([path, { types }]) =>
    types ? [[`turnwise${path.slice(1)}`, types]] : [],
  );
  const table = makeTable();
  const { out, either } = fromTypes(root, Object.fromEntries(entries), table);
  const routes = execFileSync(process.execPath, ["--input-type=module", "-e", PRINT_ROUTES], { cwd: root });
  const schemas = (...names: Array<string>) =>
    Object.fromEntries(names.map((name) => [name, fromSchema(read(name), table)]));

  return {
    out: {
      ...out,
      ...fromOpenApi(JSON.parse(String(routes)), table),
      ...schemas("schemas/events.json", "schemas/transcript.json"),
    },
    in: schemas("schemas/workflow.json", "schemas/transcript.json"),
    either,
    nodes: table.nodes,
  };
}
