import fc from "fast-check";
import { expect, it } from "vitest";
import { hunksOf } from "../../../src/entrypoints/acp-server/diffs.ts";
import { unifiedDiff } from "../../../src/domain/changes/diff.ts";

const line = fc.constantFrom("a", "b", "", "é😀", "-- x", "++ x", "@@ -1 +1 @@", "\\ No newline at end of file", "c\r");
const file = fc.array(line, { maxLength: 4 }).map((lines) => lines.join("\n"));

it("gives back both texts of a short file exactly, whatever its lines look like", () => {
  const property = fc.property(file, file, (before, after) => {
    const expected = before === after ? [] : [{ path: "a.txt", oldText: before || null, newText: after }];
    expect(hunksOf(unifiedDiff("a.txt", before, after))).toEqual(expected);
  });
  fc.assert(property, { seed: 6, numRuns: 300 });
});

it("gives one pair for each hunk of each file", () => {
  const middle = "same\n".repeat(10);
  const odd = 'a "b"\n.txt';
  const diff = unifiedDiff("one", `1\n${middle}2\n`, `I\n${middle}II\n`) + unifiedDiff(odd, "x\n", "");
  expect(hunksOf(diff)).toEqual([
    { path: "one", oldText: "1\nsame\nsame\nsame\n", newText: "I\nsame\nsame\nsame\n" },
    { path: "one", oldText: "same\nsame\nsame\n2\n", newText: "same\nsame\nsame\nII\n" },
    { path: odd, oldText: "x\n", newText: "" },
  ]);
});

it("refuses a diff that was cut, wherever the cut falls", () => {
  const diff = unifiedDiff("one", "a\nb\n", "a\nc\n") + unifiedDiff("two", "", "d\n");
  for (let end = 0; end < diff.length; end++) expect(hunksOf(`${diff.slice(0, end)}…`)).toBeUndefined();
});
