import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Stream from "effect/Stream";
import { expect, it, onTestFinished } from "vitest";
import { scan } from "../../../../src/adapters/native/tools/grep/scan.ts";
import { setAgentRuntime } from "../../../../src/index.ts";
import { nodeRuntime } from "../../../../src/wiring/host.ts";
import { tempDir } from "../../../support/temp.ts";
import { repository, withTools } from "./harness.ts";

it("lists the files that git does not ignore", async () => {
  const { workdir, git } = repository({});
  const files = {
    ".gitignore": "\ufeff*.log\r\n/dist\r\nbuild/\r\n",
    "pkg/.gitignore": "!keep.log\n!build/\nlocal/*\n!local/shared\n",
    ".git/info/exclude": "mine\n",
    ...Object.fromEntries(
      [
        "a.ts",
        "a.log",
        "mine",
        "dist/a",
        "build/a",
        ".github/ci.yml",
        "pkg/dist/a",
        "pkg/keep.log",
        "pkg/b.log",
        "pkg/build/a",
        "pkg/local/a",
        "pkg/local/shared",
      ].map((name) => [name, ""]),
    ),
  };
  fs.cpSync(tempDir(files), workdir, { recursive: true });
  const { call } = await withTools({ profile: "read", workdir });
  expect((await call("Glob", { pattern: "**/*" })).content).toBe(git("ls-files", "--others", "--exclude-standard"));
  expect((await call("Glob", { pattern: "pkg/**" })).content).toBe(
    git("ls-files", "--others", "--exclude-standard", "pkg"),
  );
  expect((await call("Glob", { pattern: "dist/*" })).content).toBe("dist/a");
});

it.each([
  ["version 2", ["update-index", "--index-version", "2"]],
  ["version 3", ["add", "--intent-to-add", "--force", "later.log"]],
  ["version 4", ["update-index", "--index-version", "4"]],
  ["a split index", ["update-index", "--split-index"]],
])("lists tracked files that a rule ignores, from an index of %s", async (_, change) => {
  const tracked = {
    "pkg/dist/é.js": "needle",
    [`pkg/${"long".repeat(50)}/a.log`]: "",
    "pkg/z.log": "",
    "pkg/a.ts": "",
  };
  const { workdir, git } = repository(tracked);
  const untracked = { ".gitignore": "dist\n*.log\n", "pkg/dist/built.js": "needle", "pkg/b.log": "", "later.log": "" };
  fs.cpSync(tempDir(untracked), workdir, { recursive: true });
  git(...change);
  const { call } = await withTools({ profile: "read", workdir: `${workdir}/pkg` });
  expect((await call("Glob", { pattern: "**" })).content.split("\n")).toEqual(
    Object.keys(tracked)
      .map((name) => name.slice(4))
      .toSorted(),
  );
  expect((await call("Grep", { pattern: "needle" })).content).toBe("dist/é.js:1:needle");
});

it("follows a worktree's rules, and a nested repository's own", async () => {
  const { workdir, git } = repository({ "kept.log": "" });
  fs.writeFileSync(`${workdir}/.git/info/exclude`, "*.log\n");
  const tree = `${tempDir()}/tree`;
  git("worktree", "add", "--quiet", tree);
  git("init", "--quiet", "--object-format=sha256", `${tree}/inner`);
  const files = { "new.log": "", "inner/.gitignore": "*.tmp", "inner/a.log": "", "inner/a.tmp": "", "inner/b.tmp": "" };
  fs.cpSync(tempDir(files), tree, { recursive: true });
  git("-C", `${tree}/inner`, "add", "--force", "b.tmp");
  const { call } = await withTools({ profile: "read", workdir: tree });
  expect((await call("Glob", { pattern: "**" })).content).toBe("inner/.gitignore\ninner/a.log\ninner/b.tmp\nkept.log");
});

it("finds ignored files that are asked for by name, but nothing hidden", async () => {
  const files = { ".gitignore": "logs/*\n.env*\n", "logs/a.log": "needle", ".env.local": "", ".env.keys": "" };
  const { call } = await withTools({ profile: "read", files, native: { sandbox: { hidden: [".env.keys"] } } });
  const note = "[Only files that git ignores match.]";
  expect((await call("Glob", { pattern: ".env*" })).content).toBe(`.env.local\n${note}`);
  expect((await call("Grep", { pattern: "needle", path: "logs" })).content).toBe(`logs/a.log:1:needle\n${note}`);
  expect((await call("Glob", { pattern: "**/*.log" })).content).toBe("No files match.");
});

it("follows links that stay in the project, once and not in circles", async () => {
  const files = { "app/a.ts": "", "shared/b.ts": "needle", "shared/key.ts": "needle", "notes.md": "needle" };
  const { call, at } = await withTools({ profile: "read", files, native: { sandbox: { hidden: ["shared/key.ts"] } } });
  const links = {
    "app/lib": "../shared",
    "app/README.md": "../notes.md",
    "shared/up": "..",
    "app/gone": "x",
    loop: "loop",
  };
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, at(name));
  expect((await call("Glob", { pattern: "app/**/*.ts" })).content).toBe("app/a.ts\napp/lib/b.ts");
  expect((await call("Glob", { pattern: "**" })).content).toBe("app/README.md\napp/a.ts\nnotes.md\nshared/b.ts");
  expect((await call("Grep", { pattern: "needle", path: "app" })).content).toBe(
    "app/README.md:1:needle\napp/lib/b.ts:1:needle",
  );
  expect((await call("Grep", { pattern: "needle" })).content).toBe("notes.md:1:needle\nshared/b.ts:1:needle");
});

it("says so when the one file that it was given is binary", async () => {
  const { call } = await withTools({ files: { a: "needle\0\0" } });
  expect((await call("Grep", { pattern: "needle", path: "a" })).content).toContain("[Not searched, being binary: a]");
});

it("takes braces, absolute patterns and directories with brackets in their names", async () => {
  const { call, at } = await withTools({ files: { "a.ts": "", "app/[id]/b.tsx": "", "app/c.js": "" } });
  expect((await call("Glob", { pattern: "**/*.{ts,tsx}" })).content).toBe("a.ts\napp/[id]/b.tsx");
  expect((await call("Glob", { pattern: at("app/[id]/*") })).content).toBe("app/[id]/b.tsx");
  expect((await call("Glob", { pattern: "*.js" })).content).toContain("Use **/");
});

it("finds lines in any text encoding, within a file, a directory or a glob", async () => {
  const { call, at } = await withTools({
    files: {
      "a.ts": "\ufeffNeedle\r\nhay\r\n",
      "src/b.py": `${"hay\n".repeat(30_000)}needle`,
      "src/wide.txt": Buffer.from("\ufeffneedle\r\n", "utf16le"),
      "src/binary": "needle\n\0",
    },
  });
  execFileSync("mkfifo", [at("pipe")]);
  const grep = async (pattern: string, path?: string) => (await call("Grep", { pattern, path: path ?? null })).content;
  expect(await grep("(?i)^needle$")).toBe("a.ts:1:Needle\nsrc/b.py:30001:needle\nsrc/wide.txt:1:needle");
  expect(await grep("needle", "*.py")).toBe("src/b.py:30001:needle");
  expect(await grep("hay", "a.ts")).toBe("a.ts:2:hay");
  expect(await grep("a", "pipe")).toContain("not a regular file");
  expect(await grep("call(")).toContain("Invalid regular expression");
});

it("bounds its answer, and says what it left out", async () => {
  const { call, at } = await withTools({
    files: {
      big: "text\n".repeat(20_000),
      long: `${"😀".repeat(5000)}hit${"😀".repeat(5000)}`,
      many: "hit\n".repeat(1000),
    },
  });
  fs.truncateSync(at("big"), 2 ** 32);
  const rows = (await call("Grep", { pattern: "hit" })).content.split("\n");
  expect(rows[0]).toMatch(/^long:1:…(😀){50}hit(😀){148}…$/u);
  expect(rows.slice(200)).toEqual([expect.stringContaining("more matches"), "[Not searched, being over 64 MiB: big]"]);
});

it("reveals nothing hidden and follows no link out, even if the runtime's glob does", async () => {
  const outside = tempDir({ far: "needle" });
  const setup = { files: { "open.txt": "needle", "sec[r]ets/key": "needle", "token.txt": "needle" } };
  const native = { sandbox: { hidden: ["sec[r]ets", "token.txt"] } };
  const { call, at } = await withTools({ ...setup, native });
  fs.symlinkSync(outside, at("out"));
  fs.symlinkSync("token.txt", at("alias"));
  expect((await call("Glob", { pattern: "**" })).content).toBe("open.txt");
  expect((await call("Grep", { pattern: "needle" })).content).toBe("open.txt:1:needle");
  for (const path of ["alias", "out", "sec[r]ets", "*/../token.txt", "{..,x}/**/far"]) {
    expect((await call("Grep", { pattern: "needle", path })).content).not.toContain(":needle");
  }

  setAgentRuntime({ ...nodeRuntime, glob: async () => ["from-runtime", "token.txt", "sec[r]ets/key", "../far"] });
  onTestFinished(() => setAgentRuntime(null));
  expect((await (await withTools({ ...setup, native })).call("Glob", { pattern: "**" })).content).toBe("from-runtime");
});

it("keeps the host running during a pathological pattern, and can end it", async () => {
  const directory = tempDir({ first: "aaa", stuck: `${"a".repeat(100)}!` });
  const batches = scan({ directory, files: ["first", "stuck"], pattern: /^(a+)+$/, limit: 9 });
  // The first batch can arrive, and the stream can close, only if the thread that is stuck is not this one.
  expect(Option.getOrThrow(await Effect.runPromise(Stream.runHead(batches)))).toEqual([
    { file: "first", line: 1, text: "aaa" },
  ]);
  const { call } = await withTools({ files: { ["a".repeat(200)]: "" } });
  expect((await call("Glob", { pattern: `${"*a".repeat(30)}b` })).content).toContain("No files match");
});
