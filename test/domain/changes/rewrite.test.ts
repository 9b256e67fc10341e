import * as Result from "effect/Result";
import fc from "fast-check";
import { expect, it } from "vitest";
import { rewrite } from "../../../src/domain/changes/rewrite.ts";
import { Secrets } from "../../../src/domain/permissions/secrets.ts";

const [A, B, LONGER] = ["secret-one", "secret, two", "secret-one, more"];
const secrets = new Secrets();
for (const secret of [A, B, LONGER]) secrets.add(secret);
const scrub = (text: string) => secrets.scrub(text);

/** The new content, with `#` for a mask, or why there is none. */
const written = (before: string | Uint8Array, content: string) =>
  Result.match(
    rewrite(Buffer.from(before), content.replaceAll("#", "[REDACTED]"), { scrub, hidesSecret: () => false }),
    {
      onSuccess: (bytes) => Buffer.from(bytes).toString(),
      onFailure: (reason) => `Refused: ${reason}`,
    },
  );

const HOSTS = `a:\n  token: ${A}\nb:\n  token: ${B}\n`;

it.each([
  ["mixed line ends stay with their lines", "a\nb\r\nc\n", "a\nnew\nb\nc\n", "a\nnew\nb\r\nc\n"],
  ["CRLF that is spelled out is meant", "a\n", "a\r\nb\r\n", "a\r\nb\r\n"],
  ["LF among CRLF is not", "a\r\n", "a\r\nb\n", "a\r\nb\r\n"],
  ["a byte-order mark is not doubled", "\ufeffa", "\ufeffb", "\ufeffb"],
  ["secrets follow their names", `X=${A}\nY=${B}\n`, "Y='#'\nX=#\n", `Y='${B}'\nX=${A}\n`],
  ["also in one line", `{"x":"${A}","y":"${B}"}`, '{\n"y": "#",\n"x": "#"\n}', `{\n"y": "${B}",\n"x": "${A}"\n}`],
  [
    "secrets of one name follow their sections",
    HOSTS,
    "b:\n  token: #\na:\n  token: #\n",
    `b:\n  token: ${B}\na:\n  token: ${A}\n`,
  ],
  ["a secret may be removed", HOSTS, "b:\n  token: #\n", `b:\n  token: ${B}\n`],
  ["a mask that was text stays text", `X=${A}\nY=[REDACTED]\n`, "Y=#\nX=#\n", `Y=[REDACTED]\nX=${A}\n`],
])("%s", (_, before, content, after) => {
  expect(written(before, content)).toBe(after);
});

it.each([
  ["a renamed secret", `X=${A}\n`, "Z=#\n"],
  ["a secret in a new section", HOSTS, "a:\n  token: #\nb:\n  token: #\nc:\n  token: #\n"],
  ["bytes that the model could not see", Buffer.concat([Buffer.from("éé"), Buffer.of(0xff)]), "éé\ufffd!"],
  ["a new character in an unknown encoding", Buffer.from("é a", "latin1"), "é ü"],
])("refuses to guess at %s", (_, before, content) => {
  expect(written(before, content)).toMatch(/^Refused/);
});

it("gives back the same bytes for the text that the model was shown", () => {
  const unit = fc.constantFrom(A, B, "[REDACTED]", "x", "y=", " ", ", ", "é", "\n", "\n", "$&");
  fc.assert(
    fc.property(
      fc.string({ unit, maxLength: 20 }),
      fc.constantFrom("\n", "\r\n"),
      fc.boolean(),
      (text, end, marked) => {
        const before = (marked ? "\ufeff" : "") + text.replaceAll("\n", end);
        expect(written(before, scrub(text))).toBe(before);
      },
    ),
    { seed: 1, numRuns: 1000 },
  );
});
