import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { REWORDINGS, withFlags } from "../../../src/entrypoints/cli/wording.ts";

const src = new URL("../../../src/", import.meta.url);
const library = readdirSync(src, { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".ts") && !/entrypoints.cli/.test(name))
  .map((name) => readFileSync(new URL(name, src), "utf8").replaceAll("\\`", "`"))
  .join("\n");

// The others are put together from parts, and the tests of the bin provoke them.
const WRITTEN_OUT = REWORDINGS.map(([phrase]) => phrase).filter(({ source }) => !/^(Invalid|budget)/.test(source));

test.for(WRITTEN_OUT)("the library still says %s", (phrase) => {
  expect(phrase.test(library)).toBe(true);
});

test.for([
  [
    "The turn used its 9 rounds. Send another prompt to go on, or raise maxRounds.",
    "The turn used its 9 rounds. Send another prompt to go on.",
  ],
  ["did not answer initialize within 5 ms (initializeTimeoutMs)", "did not answer initialize within 5 ms"],
  [
    'as the cluster address, and pass "0.0.0.0:1" as `listen`.',
    'as --cluster-address, and pass "0.0.0.0:1" as --cluster-listen.',
  ],
  ['Invalid cluster listen address "x".', 'Invalid --cluster-listen "x".'],
])("%j is reworded", ([message, expected]) => {
  expect(withFlags(message!)).toBe(expected);
});
