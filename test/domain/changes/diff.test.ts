import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import * as TextDiff from "effect/TextDiff";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { diffStat, pausableDiff, unifiedDiff } from "../../../src/domain/changes/diff.ts";
import { tempDir } from "../../support/temp.ts";

const numbered = (count: number, prefix: string) => Array.from({ length: count }, (_, n) => `${prefix}${n}\n`).join("");

describe("unifiedDiff", () => {
  it("prints a change with its context", () => {
    expect(unifiedDiff("a.txt", "a\nb\n", "a\nc\n")).toBe("--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
  });

  it("is empty when nothing changes", () => {
    expect(unifiedDiff("a.txt", "a\n", "a\n")).toBe("");
  });

  it("shows a change of line endings", () => {
    expect(unifiedDiff("a.txt", "a\r\n", "a\n")).toContain("-a\r\n+a\n");
  });

  it("prints what Effect's own printer does", () => {
    const line = fc.constantFrom("a\n", "a\n", "b\n", "ab\n", "\n", "c");
    const piece = fc.oneof(
      { weight: 5, arbitrary: line.map((same) => [same, same]) },
      { weight: 1, arbitrary: fc.tuple(fc.option(line, { nil: "" }), fc.option(line, { nil: "", freq: 2 })) },
    );
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 60, size: "max" }), (pieces) => {
        const [before, after] = [0, 1].map((side) => pieces.map((pair) => pair[side]).join("")) as [string, string];
        expect(unifiedDiff("f", before, after)).toBe(
          TextDiff.unified(TextDiff.lines(before, after), { fromFile: "f" }),
        );
      }),
      { seed: 1, numRuns: 3000 },
    );
  });

  it.for([
    ["scattered insertions", (text) => text.replaceAll("500\n", "500\nnew\nnewer\n")],
    ["every other line changed", (text) => text.replace(/[02468]\n/g, "!\n")],
    ["a long deletion and a last line with no end", (text) => `${text.slice(0, 1000)}${text.slice(400_000, -1)}`],
  ] as Array<[string, (text: string) => string]>)("gives git a patch for a long file with %s", ([, change]) => {
    const before = numbered(70_000, "line ");
    const cwd = tempDir({ f: before });
    execFileSync("git", ["apply", "-p0"], { cwd, input: unifiedDiff("f", before, change(before)) });
    expect(readFileSync(`${cwd}/f`, "utf8") === change(before)).toBe(true);
  });

  it("pauses in a long comparison, and not for one change in a long file", () => {
    const before = numbered(100_000, "line ");
    expect([...pausableDiff("f", before, before.replaceAll("line", "row"))].length).toBeGreaterThan(3);
    expect([...pausableDiff("f", before, before.replace("line 50000", "row"))]).toEqual([]);
  });

  it("keeps a file name with a line break on its header line", () => {
    expect(unifiedDiff("a\n+b", "", "x\n").split("\n")[0]).toBe('--- "a\\n+b"');
  });
});

describe("diffStat", () => {
  it("counts added and removed lines", () => {
    expect(diffStat("a\nb\n", "a\nc\nd")).toEqual({ added: 2, removed: 1 });
    expect(diffStat("", "")).toEqual({ added: 0, removed: 0 });
  });

  it("finds scattered changes in a huge file", () => {
    const before = numbered(100_000, "line ");
    expect(diffStat(before, before.replaceAll("500\n", "changed\n"))).toEqual({ added: 100, removed: 100 });
  });

  it("finishes on huge files that share nothing", () => {
    expect(diffStat(numbered(100_000, "a"), numbered(100_000, "b"))).toEqual({ added: 100_000, removed: 100_000 });
  });
});
