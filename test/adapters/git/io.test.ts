import type { Stats } from "node:fs";
import { expect, it } from "vitest";
import { isUnchanged, stampOf } from "../../../src/adapters/git/io.ts";

// Recent kernels give each write a time of its own, so a real file cannot be relied on to show this.
it.for([
  [1000.25, 1010, false],
  [1000.25, 2000, true],
  [2000, 3900, false],
  [2000, 6000, true],
] as const)("a file changed at %d and read at %d need not be read again: %s", ([ctimeMs, since, trusted]) => {
  const stat = { ctimeMs, mtimeMs: ctimeMs, size: 1, ino: 1 } as Stats;
  expect(isUnchanged(stampOf(stat, since), stat)).toBe(trusted);
});
