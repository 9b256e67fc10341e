import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ofType } from "../../../support/events.ts";
import { tempDir } from "../../../support/temp.ts";
import { type Setup, withTools } from "./harness.ts";

const FILES = {
  "AGENTS.md": "Above the repository.",
  "repo/.git/HEAD": "ref: refs/heads/main\n",
  "repo/AGENTS.md": "Root rule.",
  "repo/CLAUDE.md": "Shadowed.",
  "repo/packages/CLAUDE.md": Buffer.from("\ufeffPackages rule.\r\n", "utf16le"),
  "repo/packages/other/AGENTS.md": "A sibling's.",
  "repo/packages/app/AGENTS.md": "App rule.",
  "repo/packages/app/src/AGENTS.md": "Source rule.",
  "repo/packages/app/src/ui/CLAUDE.md": "UI rule.",
  "repo/packages/app/src/ui/a.ts": "a",
  "repo/packages/app/src/b.ts": "b",
};

async function inPackage(setup: Setup = {}, prepare = (_repo: string) => {}) {
  const repo = join(tempDir(FILES), "repo");
  prepare(repo);
  const tools = await withTools({ workdir: join(repo, "packages/app"), ...setup });
  const opening = async () =>
    [...(await tools.request()).system.matchAll(/^# The project's (.*)\n(.*)/gm)].map(([, ...found]) =>
      found.join(": "),
    );
  return { ...tools, opening };
}

const relink = (path: string, target: string) => (fs.rmSync(path), fs.symlinkSync(target, path));

describe("the system prompt", () => {
  const ALL = ["../../AGENTS.md: Root rule.", "../CLAUDE.md: Packages rule.", "AGENTS.md: App rule."];

  it.each(["read", "full"] as const)("has each guide from the repository's root down, under %s", async (profile) => {
    expect(await (await inPackage({ profile })).opening()).toEqual(ALL);
  });

  it("starts at a worktree's root, and at the workdir outside a repository", async () => {
    const worktree = await inPackage({}, (repo) => fs.writeFileSync(join(repo, "packages/.git"), "gitdir: elsewhere"));
    expect(await worktree.opening()).toEqual(ALL.slice(1));
    const none = await inPackage({}, (repo) => fs.rmSync(join(repo, ".git/HEAD")));
    expect(await none.opening()).toEqual(ALL.slice(2));
  });

  it("leaves out a hidden guide, and one that leads to a secret or out of the repository", async () => {
    const { opening } = await inPackage({ native: { sandbox: { hidden: ["../CLAUDE.md"] } } }, (repo) => {
      fs.writeFileSync(join(repo, ".env"), "KEY=1");
      relink(join(repo, "AGENTS.md"), "../AGENTS.md");
      relink(join(repo, "CLAUDE.md"), ".env");
      relink(join(repo, "packages/app/AGENTS.md"), "../other/AGENTS.md");
    });
    expect(await opening()).toEqual([]);
  });

  it("follows a link to Markdown in the repository, and gives the text once", async () => {
    const { opening } = await inPackage({}, (repo) => relink(join(repo, "AGENTS.md"), "packages/CLAUDE.md"));
    expect(await opening()).toEqual(ALL.slice(1));
  });

  it("has the workdir's AGENTS.md alone, and adds none later, with projectInstructions: workdir", async () => {
    const { opening, call } = await inPackage({ native: { projectInstructions: "workdir" } });
    expect(await opening()).toEqual(ALL.slice(2));
    expect((await call("Read", { file_path: "src/b.ts" })).content).toBe("     1\tb");
  });
});

describe("a deeper guide", () => {
  it.each([
    ["Read", {}],
    ["Edit", { old_string: "a", new_string: "b" }],
    ["Write", { content: "a" }],
    ["Delete", {}],
  ])("comes with the first %s below it, once, and leaves the system prompt as it was", async (name, input) => {
    const { call, requests, reopen } = await inPackage();
    expect((await call(name, { file_path: "src/ui/a.ts", ...input })).content).toMatch(
      /\n\n\[The project's src\/AGENTS.md, for the files in src\/]\nSource rule.\n\n.*src\/ui\/CLAUDE.md.*\nUI rule.$/,
    );
    expect((await call("Read", { file_path: "src/b.ts" })).content).toBe("     1\tb");
    const resumed = await reopen();
    expect((await resumed.call("Read", { file_path: "src/b.ts" })).content).toBe("     1\tb");
    expect(new Set([...requests, ...resumed.requests].map(({ system }) => system)).size).toBe(1);
  });

  it("comes again after a compaction", async () => {
    const { call, at } = await inPackage({ native: { compaction: true, contextWindow: 8000 } });
    fs.writeFileSync(at("src/big"), "line\n".repeat(2000));
    expect(ofType((await call("Read", { file_path: "src/big" })).events, "compaction")).toHaveLength(1);
    expect((await call("Read", { file_path: "src/b.ts" })).content).toContain("Source rule.");
  });

  it("is left out when it is hidden, leads out of the workdir or is a dependency's", async () => {
    const files = { "a/AGENTS.md": "No.", "a/b/node_modules/c/AGENTS.md": "No.", "a/b/node_modules/c/d": "d" };
    const outside = tempDir({ "far.md": "No." });
    const { call, at } = await withTools({
      files,
      native: { sandbox: { hidden: ["a/AGENTS.md"], readable: [outside] } },
    });
    fs.symlinkSync(join(outside, "far.md"), at("a/b/AGENTS.md"));
    expect((await call("Read", { file_path: "a/b/node_modules/c/d" })).content).toBe("     1\td");
  });

  it("never crowds out the result", async () => {
    const [long, page] = ["g".repeat(40_000), "p".repeat(59_000)];
    const { call } = await withTools({ files: { "a/AGENTS.md": long, "a/b/AGENTS.md": long, "a/b/c": page } });
    const { content } = await call("Read", { file_path: "a/b/c" });
    expect(content).toContain(page);
    expect(content).toMatch(
      /g\n\[Read a\/AGENTS.md for the rest.]\n\n.*a\/b\/AGENTS.md.*\n\[Read it before you go on.]$/,
    );
  });
});
