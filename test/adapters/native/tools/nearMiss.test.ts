import * as fs from "node:fs";
import { expect, it } from "vitest";
import { withTools } from "./harness.ts";

const SCREENSHOT = "Screenshot 2026-01-02 at 9.41.00\u202fAM.txt";

it.each([
  ["curly quotes and a no-break space", "say(“a\u00a0b”);", 'say("a b")', "It has “ (U+201C), U+00A0, ” (U+201D)."],
  ["plain quotes", "say('a');", "say(‘a’)", "It does not have ‘ (U+2018), ’ (U+2019)."],
  ["a decomposed accent", "😀 cafe\u0301", "café", "It has U+0301. It does not have é (U+00E9)."],
  ["a zero-width space", "user\u200bname", "username", "It has U+200B."],
  ["a dash and an ellipsis", "a – b…", "a - b...", "– (U+2013), … (U+2026)"],
  ["a Cyrillic letter", "const pаth = 1", "const path", "а (U+0430)"],
  ["tabs and a trailing space", "\tif (a) { \n\t\tb();", "    if (a) {\n        b();", "different whitespace."],
])("Edit shows the lines that have %s, and changes nothing", async (_, real, old_string, said) => {
  const a = `${"filler 😀\r\n".repeat(1000)}${real}\r\nlast\r\n`;
  const { call, at } = await withTools({ files: { a } });
  const { content } = await call("Edit", { file_path: "a", old_string, new_string: "x" });
  expect(content).toContain("at line 1001");
  expect(content).toContain(said);
  expect(content.split("Copy it from here:\n")[1]).toBe(real);
  expect(fs.readFileSync(at("a"), "utf8")).toBe(a);
});

it.each([
  [SCREENSHOT, SCREENSHOT.replace("\u202f", " "), "It has U+202F."],
  ["re\u0301sume\u0301s/it’s.txt", "résumés/it's.txt", "U+0301, ’ (U+2019)"],
  ["docs/README.md", "Docs/readme.md ", ""],
  ["my notes.txt", "my\\ notes.txt", ""],
])("each tool names %j when it is given %j", async (real, given, said) => {
  const { call } = await withTools({ files: { [real]: "a" } });
  const inputs = {
    Read: { file_path: given },
    Edit: { file_path: given, old_string: "a", new_string: "b" },
    Delete: { file_path: given },
    ...(!given.includes("\\") && { Glob: { pattern: given }, Grep: { pattern: "a", path: given } }),
    Write: { file_path: given, content: "" },
  };
  for (const [name, input] of Object.entries(inputs)) {
    const { content } = await call(name, input);
    expect(content, name).toContain(`There is "${real}"`);
    expect(content, name).toContain(said);
  }
});

it("gives away no hidden name", async () => {
  const { call } = await withTools({
    files: { "Keys/a": "", Token: "" },
    native: { sandbox: { hidden: ["Keys", "Token"] } },
  });
  for (const file_path of ["keys/a", "token"])
    expect((await call("Read", { file_path })).content).toBe(
      `${file_path} does not exist. Look for it with the Glob pattern **/${file_path.split("/").at(-1)}`,
    );
});

it("Glob and Grep show what only looks like their pattern", async () => {
  const { call } = await withTools({
    profile: "read",
    files: { [`shots/${SCREENSHOT}`]: "Don’t\u00a0go (cafe\u0301)" },
  });
  expect((await call("Glob", { pattern: "**/*00 AM.txt" })).content).toBe(
    `shots/${SCREENSHOT}\n[These names only look like the pattern. It has U+202F.]`,
  );
  expect((await call("Grep", { pattern: "Don't go \\(café" })).content).toMatch(
    /^No matches in 1 file\.\n\[This only looks the same\. It has ’ \(U\+2019\), U\+00A0.*\n.*:1:Don’t/,
  );
  expect((await call("Grep", { pattern: "Do not go" })).content).toBe("No matches in 1 file.");
});

it("a path with a directory too many is pointed to the file, unless that is hidden", async () => {
  const { call } = await withTools({
    files: { "sum.js": "", "key.txt": "" },
    native: { sandbox: { hidden: ["key.txt"] } },
  });
  expect((await call("Read", { file_path: "src/lib/sum.js" })).content).toBe(
    'src/lib/sum.js does not exist. There is "sum.js".',
  );
  expect((await call("Read", { file_path: "src/key.txt" })).content).not.toContain("There is");
});
