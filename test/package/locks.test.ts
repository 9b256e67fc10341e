import { readFileSync } from "node:fs";
import { expect, it } from "vitest";

// npm writes such an entry for a platform's binary that its registry lacks, and `npm ci` crashes on a registry that has it.
it.for([".", "bench/peers", "test/agents/packages"])("every package in the lockfile of %s has a version", (project) => {
  const lock = JSON.parse(readFileSync(new URL(`../../${project}/package-lock.json`, import.meta.url), "utf8"));
  expect(Object.keys(lock.packages).filter((path) => path !== "" && !lock.packages[path].version)).toEqual([]);
});
