// node test/compat/freeze.ts BUILT: fills the folder of the release that is built in BUILT. See README.md.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { compile, node, observe, programsOf, RELEASES } from "./release.ts";
import { surfaceOf } from "./shapes/surface.ts";

const built = realpathSync(process.argv[2]!);
const read = (path: string) => readFileSync(join(built, path), "utf8");
const folder = join(RELEASES, JSON.parse(read("package.json")).version);
const { POSTGRES_URL, CHROMIUM } = process.env;
assert(POSTGRES_URL && CHROMIUM, "Set POSTGRES_URL to a scratch server, and CHROMIUM to the browser's path.");

/** JSON with one line for each member down to `depth`. */
function layOut(value: unknown, depth: number, indent = ""): string {
  if (depth === 0 || typeof value !== "object" || JSON.stringify(value).length < 100) return JSON.stringify(value);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const lines = Object.entries(value!).map(
    ([key, one]) =>
      `${indent} ${open === "{" ? `${JSON.stringify(key)}: ` : ""}${layOut(one, depth - 1, `${indent} `)}`,
  );
  return `${open}\n${lines.join(",\n")}\n${indent}${close}`;
}

// Inside the package, "turnwise" resolves through its own exports.
const work = join(built, "release");
const GENERATED = ["examples", "manual", "seen", "stored", "surface.json"];
rmSync(work, { recursive: true, force: true });
for (const name of GENERATED) rmSync(join(folder, name), { recursive: true, force: true });
cpSync(folder, work, { recursive: true });

cpSync(join(built, "examples"), join(work, "examples"), { recursive: true, filter: (path) => !path.endsWith(".md") });
mkdirSync(join(work, "manual"));
for (const page of ["README.md", ...readdirSync(join(built, "docs")).map((name) => `docs/${name}`)]) {
  const samples = page.endsWith(".md") ? [...read(page).matchAll(/^ *```ts\n([^]*?)^ *```/gm)] : [];
  samples.forEach(([, code], index) =>
    writeFileSync(join(work, `manual/${basename(page, ".md")}-${index + 1}.ts`), code!),
  );
}
assert.equal(await compile(work), "");
writeFileSync(join(work, "surface.json"), `${layOut(surfaceOf(built), 2)}\n`);

await node([join(work, "write.ts")], { POSTGRES_URL });
mkdirSync(join(work, "seen"));
for (const program of programsOf(work)) {
  const seen = await observe(work, program, { POSTGRES_URL, CHROMIUM });
  writeFileSync(join(work, `seen/${program}.json`), `${layOut(seen, 2)}\n`);
}
for (const name of GENERATED) cpSync(join(work, name), join(folder, name), { recursive: true });
