import { posix } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { accessTo, isAbsolutePath, isWithinRoots, normalizePath } from "../../../src/domain/permissions/paths.ts";
import type { AccessPolicy } from "../../../src/domain/permissions/sandbox.ts";

test("a path is absolute at a slash, a drive or a share", () => {
  expect(["/", "/a", "C:\\a", "c:/a", "\\\\host\\share"].filter((path) => !isAbsolutePath(path))).toEqual([]);
  expect(["", "a", "./a", "~/a", "C:a", "\\a"].filter(isAbsolutePath)).toEqual([]);
});

test("POSIX paths normalize as Node's do, without the trailing slash", () => {
  const paths = fc.array(fc.constantFrom("a", "b\\c", "..", ".", "", "...")).map((names) => names.join("/"));
  fc.assert(
    fc.property(paths, (path) => normalizePath(path) === posix.normalize(path).replace(/(?<=.)\/$/, "")),
    { seed: 1, numRuns: 500 },
  );
});

test("Windows paths normalize, and never climb out of their drive or share", () => {
  expect(normalizePath("C:/a/./b\\..\\c\\")).toBe("C:\\a\\c");
  expect(normalizePath("C:\\..\\a")).toBe("C:\\a");
  expect(normalizePath("\\\\host\\share\\..\\a")).toBe("\\\\host\\share\\a");
});

test.for([
  ["/work", "/work/", true],
  ["/work/a/../b", "/work", true],
  ["/anything", "/", true],
  ["c:/WORK/a", "C:\\work", true],
  ["/workshop", "/work", false],
  ["/work/../etc", "/work", false],
  ["/Work/a", "/work", false],
  ["/work\\a", "/work", false],
  ["C:\\work\\..\\other", "C:\\work", false],
  ["work/a", "work", false],
  ["/a", "", false],
] as const)("%s within %s is %s", ([path, root, expected]) => {
  expect(isWithinRoots(path, [root])).toBe(expected);
});

const policy: AccessPolicy = {
  workdir: "/tmp/work",
  writable: ["/tmp/work", "/tmp/work/.claude/notes", "/vault/out", "/tie"],
  readable: ["/tmp/work", "/tmp/work/src", "/tmp/work/logs/public", "/proc/self"],
  hidden: ["/tmp/work/logs", "/vault", "/tie"],
  protected: ["/tmp/work/.claude"],
  network: false,
};

test.for([
  ["/etc/hosts", "readable"],
  ["/tmp/work/src/a", "writable"],
  ["/tmp/other", "private"],
  ["/run/user/0/bus", "private"],
  ["/dev/shm/x", "private"],
  ["/proc/self/environ", "private"],
  ["/tmp/work/logs/a", "hidden"],
  ["/tmp/work/logs/public/a", "readable"],
  ["/tmp/work/.claude/settings.json", "protected"],
  ["/tmp/work/.CLAUDE/settings.json", "protected"],
  ["/tmp/work/.claude/notes/a", "writable"],
  ["/vault/key", "hidden"],
  ["/vault/out/a", "writable"],
  ["/tie/a", "hidden"],
  ["relative", "hidden"],
] as const)("a policy makes %s %s", ([path, expected]) => {
  expect(accessTo(policy, path)).toBe(expected);
});

test("a writable root does not open the private directories below it", () => {
  expect(accessTo({ ...policy, writable: ["/"] }, "/tmp/other")).toBe("private");
  expect(accessTo({ ...policy, writable: ["/tmp"] }, "/tmp/other")).toBe("writable");
});
