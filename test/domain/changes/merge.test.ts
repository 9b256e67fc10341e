import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { mergeText } from "../../../src/domain/changes/merge.ts";
import { randomFrom } from "../../support/seeded.ts";
import { tempDir } from "../../support/temp.ts";

it("merges and conflicts where git does", () => {
  const [random, cwd] = [randomFrom(1), tempDir()];
  const base = Array.from({ length: 12 }, (_, index) => `${index}\r\n`);
  const edited = () =>
    base.map((line) => ["", `new ${random(2)} ${line}`, `${line}after ${line}`][random(20)] ?? line).join("") +
    (random(8) === 0 ? "no end" : "");
  const outcomes = new Set<boolean>();
  for (let round = 0; round < 100; round++) {
    const texts = { ours: edited(), base: base.join(""), theirs: edited() };
    for (const [name, text] of Object.entries(texts)) writeFileSync(join(cwd, name), text);
    const { status, stdout } = spawnSync("git", ["merge-file", "-p", ...Object.keys(texts)], { cwd, encoding: "utf8" });
    expect(mergeText(texts.base, texts.ours, texts.theirs), JSON.stringify(texts)).toBe(
      status === 0 ? stdout : undefined,
    );
    outcomes.add(status === 0);
  }
  expect(outcomes.size).toBe(2);
});
