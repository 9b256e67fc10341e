import * as Result from "effect/Result";
import fc from "fast-check";
import { expect, it } from "vitest";
import { replaceText } from "../../../../src/adapters/native/tools/replace.ts";
import { atOnce } from "../../../../src/domain/changes/pausable.ts";

const edit = (bytes: Uint8Array | string, search: string, replacement: string, all = false) =>
  Result.match(atOnce(replaceText(Buffer.from(bytes), { search, replacement, all })), {
    onSuccess: (edited) => Buffer.from(edited.bytes),
    onFailure: (reason) => reason,
  });

it.each([
  ["LF search text matches a CRLF file", "a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"],
  ["a line split in a CRLF file gets CRLF", "ab\r\n", "ab", "a\nb", "a\r\nb\r\n"],
  ["so does a last line that has no end", "a\r\nbc", "bc", "b\nc", "a\r\nb\r\nc"],
  ["a match may start at a line end", "a\r\nb\r\n", "\nb", "", "a\r\n"],
  ["mixed line ends stay with their lines", "a\nb\r\nc\nd\r\n", "a\nb\nc\n", "a\nnew\nb\nc\n", "a\nnew\nb\r\nc\nd\r\n"],
  ["a CR that is spelled out is literal", "a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"],
  ["the byte-order mark stays", "\ufeffa\n", "a", "b", "\ufeffb\n"],
  ["dollar signs are literal", "a", "a", "$& $1 $$ $` $'", "$& $1 $$ $` $'"],
])("%s", (_, before, search, replacement, after) => {
  expect(edit(before, search, replacement)).toEqual(Buffer.from(after));
});

it.each([
  ["two occurrences", "a a", "a", "b", /occurs 2 times/],
  ["occurrences that overlap", "aaa", "aa", "b", /occurs 2 times/],
  ["occurrences that differ only in line ends", "a\nb a\r\nb", "a\nb", "c", /occurs 2 times/],
  ["other indentation", "\tif (a)\n", "    if (a)", "b", /different whitespace/],
  ["Read's line numbers", "a\n", "     1\ta", "b", /line number/],
  ["half of a character", "😀", "\ud83d", "b", /surrogate/],
  ["a binary file", "a\0b", "a", "c", /binary/],
  ["no change", "a", "a", "a", /the same/],
  ["UTF-8 added to a legacy encoding", Buffer.from("café a", "latin1"), " a", " é", /not UTF-8/],
])("refuses %s", (_, before, search, replacement, reason) => {
  expect(edit(before, search, replacement)).toMatch(reason);
});

it("refuses an edit that would blow the file up", () => {
  expect(edit("a".repeat(10_000), "a", "b".repeat(10_000), true)).toMatch(/larger than 16 MiB/);
});

it("changes only the bytes asked for, whatever the encoding and the line ends", () => {
  const encodings = {
    utf8: (text: string) => Buffer.from(text),
    bom: (text: string) => Buffer.from(`\ufeff${text}`),
    legacy: (text: string) => Buffer.concat([Buffer.from([0xe9, 0x80]), Buffer.from(text), Buffer.from([0xc3])]),
    utf16le: (text: string) => Buffer.from(`\ufeff${text}`, "utf16le"),
    utf16be: (text: string) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
  };
  const text = (...units: Array<string>) => fc.string({ unit: fc.constantFrom(...units), maxLength: 12 });
  const around = text("a", " ", "\t", "é", "😀", "\n", "\r\n", "\r", "$&");
  const lines = fc.array(text("a", "b", " ", "$&", "\\"), { maxLength: 4 });
  fc.assert(
    fc.property(
      fc.constantFrom(...Object.values(encodings)),
      fc.array(around, { minLength: 2, maxLength: 4 }),
      fc.constantFrom("\n", "\r\n"),
      lines,
      lines,
      (encode, kept, end, from, to) => {
        const [search, replacement] = [
          ["<", ...from, ">"],
          ["[", ...to, "]"],
        ];
        const edited = edit(
          encode(kept.join(search.join(end))),
          search.join("\n"),
          replacement.join("\n"),
          kept.length > 2,
        );
        expect(edited).toEqual(encode(kept.join(replacement.join(end))));
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});
