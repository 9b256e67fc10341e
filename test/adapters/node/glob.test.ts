import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { nodeRuntime } from "../../../src/index.ts";
import { tempDir } from "../../support/temp.ts";

const NAMES = `a.ts aa.ts ab.js b.test.ts .env f1.md f2.md f9.md src/a.ts src/b.js src/deep/c.ts src/.cache/d.ts
  lib/a.ts skip/d.ts skip/in/e.ts app/(admin)/p.ts app/[id]/p.ts ../sibling/s.ts ../top.ts`.split(/\s+/);

const PATTERNS =
  `** * */* **/*.ts src/** src/**/* src src/ src/a.ts ./src/*.ts src/../lib/* missing/** {src,lib}/a.ts {src/deep,lib}/*
  **/*.{ts,js} f{1..2}.md {a..b}*.ts f[1-2].md f[!1].md f[[:digit:]].md ?.ts **/*.@(ts|js) @(src|lib)/* (src|lib)/*.ts a?(a).ts
  +(a|b).* a*(a).ts !(a|aa).ts !(src|skip)/*.ts src/!(*.js) @(+(a)|f1).* @(src/deep|lib)/*.ts app/\\(admin\\)/* app/\\[id\\]/* !src/**
  ../*.ts ../sibling/** ../project/src/*.ts ROOT/src/*.ts ROOT/../sibling/* link/* linked.ts`.split(/\s+/);

const IGNORES = [
  [],
  ["skip"],
  ["skip/**", "**/*.js"],
  ["**/deep/", "!a.ts", ""],
  ["ROOT/src/**"],
  ["**/@(src|lib)/**"],
];

// The first release had this package expand them.
test.for(PATTERNS)("the default runtime expands %s as tinyglobby does", async (written) => {
  const cwd = join(tempDir(Object.fromEntries(NAMES.map((name) => [join("project", name), ""]))), "project");
  symlinkSync(join(cwd, "lib"), join(cwd, "link"));
  symlinkSync(join(cwd, "a.ts"), join(cwd, "linked.ts"));
  const pattern = written.replace("ROOT", cwd);
  for (const entries of IGNORES) {
    const options = { cwd, ignore: entries.map((entry) => entry.replace("ROOT", cwd)) };
    const expected = globSync(pattern, { ...options, dot: true, followSymbolicLinks: false, expandDirectories: false });
    const found = [nodeRuntime.globSync(pattern, options), await nodeRuntime.glob(pattern, options)];
    expect(
      found.map((files) => files.toSorted()),
      `without ${entries.join()}`,
    ).toEqual(Array(2).fill(expected.toSorted()));
  }
});

test("a negated group leaves out only what fits it whole, as in bash", () => {
  expect(nodeRuntime.globSync("!(a).ts", { cwd: tempDir({ "a.ts": "", "aa.ts": "" }) })).toEqual(["aa.ts"]);
});
