import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, it } from "vitest";
import { disarm, mergeBranches } from "../../../src/adapters/sandbox/gitConfig.ts";

/** The settings as git itself reads them. */
const settingsIn = (input: string) =>
  execFileSync("git", ["config", "--file", "-", "--list"], { input, encoding: "utf8" }).split("\n").filter(Boolean);

const ORIGIN = '[remote "origin"]\n\turl = git@example.com:a/b.git\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n';
const tracking = (branch: string, remote = "origin") =>
  `[branch "${branch}"]\n\tremote = ${remote}\n\tmerge = refs/heads/main\n`;

it("leaves a new clone's configuration as it is", () => {
  expect(disarm(`[core]\n\tbare = false\n[user]\n\tname = "A; B"\n${ORIGIN}${tracking("main")}`)).toBeUndefined();
});

it("lets nothing that names a program or a local place through, however it is spelled", () => {
  const line = fc.constantFrom(
    ...[
      ["[core]", "[user]", "[include]", '[remote "a"]', '[branch "b"]', "[CORE] pager = evil", "[user] [core]"],
      ['[remote "a.url=https://x/"]', '[user "name=x"]', "[remote.a]", '[branch "b"] [core]'],
      ["\tname = a\\", "\tname = a\r[core]pager=evil", "\tname = a", "\tpager = evil", "pager=evil", "\tpath = evil"],
      ["\turl = ext::evil", "\turl = ./evil", "\turl = https://x/", "\tuploadpack = evil", "\tremote = evil", "# c"],
    ].flat(),
  );
  fc.assert(
    fc.property(fc.array(line, { minLength: 2, maxLength: 6 }), (lines) => {
      const config = `${lines.join("\n")}\n`;
      expect(disarm(config) ?? config).not.toContain("evil");
    }),
    { seed: 1, numRuns: 3000 },
  );
});

it("merges upstreams into a file that has changed since, and keeps its comments and other settings", () => {
  const base = `# mine\n[core]\n  pager=less ; odd\n${ORIGIN}${tracking("old")}\tdescription = Notes\n`;
  const draft = base.replace('"old"', '"new"') + tracking("topic");
  const merged = mergeBranches(base, draft, `${base}[user]\n\tname = Later\n`)!;
  expect(merged).toContain("# mine\n[core]\n  pager=less ; odd\n");
  expect(settingsIn(merged).sort()).toEqual([...settingsIn(draft), "user.name=Later"].sort());
});

it.each([
  ["a remote that git would take for a path", tracking("a", "evil")],
  ["a remote of the draft's own", `[remote "evil"]\n\turl = https://x/\n${tracking("a", "evil")}`],
  ["a branch's other settings", '[branch "a"]\n\tmergeOptions = -s evil\n'],
])("refuses %s", (_, added) => expect(mergeBranches(ORIGIN, ORIGIN + added, ORIGIN)).toBeUndefined());
