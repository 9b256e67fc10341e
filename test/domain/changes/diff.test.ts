import { describe, expect, it } from "vitest";
import { diffStat, unifiedDiff } from "../../../src/domain/changes/diff.ts";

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
