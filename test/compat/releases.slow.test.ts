import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { needs } from "../support/needs.ts";
import { usePostgres } from "../support/postgres.ts";
import { compile, observe, programsOf, RELEASES } from "./release.ts";
import { breaks } from "./shapes/breaks.ts";
import type { Surface } from "./shapes/shape.ts";
import { surfaceOf } from "./shapes/surface.ts";

const root = join(import.meta.dirname, "../..");
const readJson = (...path: Array<string>) => JSON.parse(readFileSync(join(...path), "utf8"));
const CHROMIUM = (process.env.PATH ?? "")
  .split(delimiter)
  .map((directory) => join(directory, "chromium"))
  .find(existsSync);

// Today's package is built from a copy of the work tree. The copy is in the checkout, to share its dependencies, and
// the releases are in the copy, so that their "turnwise" resolves through today's exports.
let today: string;
beforeAll(() => {
  mkdirSync(join(root, ".compat"), { recursive: true });
  today = mkdtempSync(join(root, ".compat/package-"));
  for (const name of readdirSync(root).filter((name) => !/^(\.|(node_modules|dist|test)$)/.test(name))) {
    cpSync(join(root, name), join(today, name), { recursive: true });
  }
  // The build copies licences from here.
  symlinkSync(join(root, "node_modules"), join(today, "node_modules"));
  execFileSync("npm", ["run", "build"], { cwd: today, encoding: "utf8", stdio: "pipe" });
  cpSync(RELEASES, join(today, "releases"), { recursive: true });
});
afterAll(() => rmSync(today, { recursive: true, force: true }));

let surface: Surface | undefined;

describe.each(readdirSync(RELEASES))("release %s", (version) => {
  const frozen = join(RELEASES, version);
  const copy = () => join(today, "releases", version);

  it("has lost nothing of its exports, types, routes and schemas", () => {
    expect(breaks(readJson(frozen, "surface.json"), (surface ??= surfaceOf(today)))).toEqual([]);
  });

  it("has programs, examples and samples that still compile", async () => {
    expect(await compile(copy())).toBe("");
  });

  describe.each(programsOf(frozen))("%s", (program) => {
    const postgres = program === "postgres" ? usePostgres() : undefined;
    const run = async () =>
      observe(copy(), program, {
        CHROMIUM,
        POSTGRES_URL: await postgres?.database(),
        NODE_COMPILE_CACHE: join(today, ".cache"),
      });
    let running: ReturnType<typeof run> | undefined;

    it.for(Object.entries(readJson(frozen, "seen", `${program}.json`)))("%s", async ([name, then], context) => {
      if (program === "browser") needs(context, CHROMIUM !== undefined, "chromium");
      // Any object may have gained members.
      expect({ seen: (await (running ??= run()))[name] }).toMatchObject({ seen: then });
    });
  });
});
