// The few runs that fit in `npm test`. The rest are in the slow tests beside this file.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sessionIn, useBin, userOf, write } from "./bin.ts";

const bin = useBin();

test("run puts the answer on stdout and the rest on stderr, and with no terminal denies approvals and says so", async () => {
  const user = await userOf(bin, [{ text: "Writing.", ...write("a.txt", "a") }, { text: ["It was ", "refused."] }]);
  const { code, stdout, stderr } = await user.run(["run", ...user.native, "Write a.txt"]);

  const id = sessionIn(stderr);
  expect({ code, stdout }).toEqual({ code: 0, stdout: "Writing.\nIt was refused.\n" });
  // Two replies of 1,000 in at $3, 200 read at $0.30, 100 written at $3.75 and 50 out at $15, by the million.
  expect(stderr.split("\n")).toEqual([
    `session ${id}`,
    "● Write a.txt",
    "  denied: There is no terminal to ask on, so approvals are denied.",
    "$0.0084 · 2,600 in, 100 out",
    "! The run's only edit was denied. With no terminal to ask on, edits need --allow edit.",
    "",
  ]);
  expect(existsSync(join(user.workdir, "a.txt"))).toBe(false);
  expect(readdirSync(user.store)).toEqual([`${id}.jsonl`]);
});

test("a mistake in the command exits 2, with nothing on stdout", async () => {
  const user = await userOf(bin);
  const stderr = expect.stringMatching(/--modle[^]*--model[^]*turnwise run --help/);
  expect(await user.run(["run", "--modle", "x"])).toEqual({ code: 2, stdout: "", stderr });
});
