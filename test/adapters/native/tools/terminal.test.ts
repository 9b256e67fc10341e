import fc from "fast-check";
import { expect, it } from "vitest";
import { makeTerminal } from "../../../../src/adapters/native/tools/terminal.ts";

const shown = (...chunks: ReadonlyArray<string>) => {
  let text = "";
  const terminal = makeTerminal((final) => (text += final));
  for (const chunk of chunks) terminal.write(chunk.replaceAll("␛", "\x1b"));
  terminal.end();
  return text;
};

it.each([
  ["a counter", "10%\r50%\r100%\ndone\n", "100%\ndone\n"],
  ["a shorter line over a longer one", "abcdef\rXY", "XYcdef"],
  ["Windows line ends", "a\r\nb\r\r\nc\r", "a\nb\nc"],
  ["a spinner", "wait |\b/\b-\bok", "wait ok"],
  ["bold by overstriking", "\bN\bNA\bA", "NA"],
  ["characters outside the basic plane", "😀😀 a\rx", "x😀 a"],
  ["an erased end", "downloading\r␛[Kdone", "done"],
  ["an erased start", "abcdef␛[3D␛[1K", "    ef"],
  ["an erased line", "⠋ working␛[2K␛[1G✔ ok\n", "✔ ok\n"],
  ["a block that is redrawn", "top\na 1\nb 1\n␛[2A␛[2Ka 2\n␛[2Kb 2\n", "top\na 2\nb 2\n"],
  ["a block that is erased", "top\na\nb\n␛[2F␛[Jend\n", "top\nend\n"],
  ["one layer of several", "a: wait\nb: wait\n␛[2A␛[2K\ra: done\r␛[2B", "a: done\nb: wait\n"],
  ["a saved position", "n=␛7one␛8two ␛[sx␛[uy", "n=two y"],
  ["a cleared screen", "old\n␛[H␛[2J␛[3Jnew", "new"],
  ["a full-screen program", "before\n␛[?1049h␛[5;5Hmenu␛[?1049lafter", "before\nafter"],
  ["colours, a title and a link", "␛[?25l␛[1;38:5:9mred␛(B␛[m ␛]0;title\x07␛]8;;file:///a␛\\a␛]8;;␛\\", "red a"],
  ["a title that never ends", "␛]0;oops\nerror: kept\n", "0;oops\nerror: kept\n"],
  ["moves past the edge", "a␛[99999999999A␛[99999999999Db\t\0c", "b\tc"],
])("shows %s as a terminal does", (_, written, expected) => expect(shown(written)).toBe(expected));

it("leaves plain text as it is, however long its lines", () => {
  const text = `${"a".repeat(10_000)}\n${"line\n".repeat(1000)}${"é😀".repeat(5000)}`;
  expect(shown(text)).toBe(text);
});

it("shows the same wherever the stream is cut", () => {
  const moves = ["\r", "\b", "␛[2A", "␛[300A", "␛[B", "␛[K", "␛[J", "␛[4G", "␛7", "␛8", "␛]0;t␛\\", "␛[31m"];
  const parts = fc.array(fc.constantFrom("ab", "é", "\n", "x\n".repeat(130), ...moves), { maxLength: 25 });
  fc.assert(
    fc.property(parts, (written) => {
      expect(shown(...written.join("").split(""))).toBe(shown(written.join("")));
    }),
    { seed: 1, numRuns: 300 },
  );
});

it("holds back no more than a screen, even of one endless line", () => {
  for (const chunk of ["line\n".repeat(10_000), "x".repeat(50_000), `\x1b]${"x".repeat(50_000)}`]) {
    let given = 0;
    const terminal = makeTerminal((final) => (given += final.length));
    for (let count = 0; count < 20; count++) terminal.write(chunk);
    expect(given).toBeGreaterThan(890_000);
  }
});
