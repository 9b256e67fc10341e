import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { Effect, Fiber } from "effect";
import { afterEach, describe, expect, it, vi } from "vitest";
import * as NodeCopies from "../../../src/adapters/copies/NodeCopies.ts";
import { makePolicy } from "../../../src/adapters/node/policy.ts";
import type { SandboxOptions } from "../../../src/domain/permissions/sandbox.ts";
import { Copies } from "../../../src/ports/Copies.ts";
import { needs } from "../../support/needs.ts";
import { tempDir } from "../../support/temp.ts";

afterEach(() => void vi.unstubAllEnvs());

const copies = Effect.runSync(Effect.provide(Effect.service(Copies), NodeCopies.layer));

const making = (workdir: string, dir: string | undefined, sandbox?: SandboxOptions) =>
  Effect.flatMap(makePolicy({ profile: "full", workdir, sandbox, network: false, hidden: [] }, []), (policy) =>
    copies.make({ sessionId: "s", policy, dir }),
  );
const copy = (workdir: string, dir = tempDir(), sandbox?: SandboxOptions) =>
  Effect.runPromise(making(workdir, dir, sandbox));
const remove = (sessionId: string, workdir: string) => Effect.runPromise(copies.remove(sessionId, workdir));

const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
const SETTINGS = ["user.name=A", "user.email=a@example.com", "protocol.file.allow=always"].flatMap((s) => ["-c", s]);
const git = (cwd: string, ...args: Array<string>) =>
  execFileSync("git", [...SETTINGS, ...args], { cwd, env, encoding: "utf8", stdio: "pipe" }).trimEnd();

const repository = (files: Record<string, string> = { "a.txt": "one\n" }) => {
  const dir = tempDir(files);
  git(dir, "init", "-qb", "main");
  git(dir, "add", ".");
  git(dir, "commit", "-qm", "First");
  return dir;
};

const names = (dir: string) => execFileSync("find", [".", "-mindepth", "1", "-printf", "%P\\n"], { cwd: dir });
const listing = (dir: string) => names(dir).toString().split("\n").filter(Boolean).sort();
/** Differs after any write below these directories. */
const fingerprint = (...dirs: Array<string>) =>
  execFileSync("find", [...dirs, "-printf", "%p %s %m %T@ %C@ %n\\n"], { encoding: "utf8" });

/** Git sees in the copy what it sees in the source, and a commit there writes none of `guarded`. */
const expectOwnRepository = async (source: string, guarded: Array<string>, inside = ".") => {
  fs.appendFileSync(join(source, inside, "a.txt"), "staged\n");
  git(join(source, inside), "add", "a.txt");
  fs.appendFileSync(join(source, inside, "a.txt"), "unstaged\n");
  const view = (dir: string) =>
    [["status", "-sb"], ["log", "--all", "--oneline"], ["diff"], ["diff", "--cached"]].map((args) =>
      git(join(dir, inside), ...args),
    );
  const [seen, before, root] = [view(source), fingerprint(...guarded), tempDir()];
  const workdir = await copy(source, root);
  expect(view(workdir)).toEqual(seen);
  const there = join(workdir, inside);
  git(there, "commit", "-qam", "In the copy");
  git(there, "checkout", "-qb", "other", "HEAD~");
  git(there, "worktree", "repair");
  git(there, "gc", "-q");
  expect(fs.readFileSync(join(there, "a.txt"), "utf8")).toBe("one\n");
  expect(fingerprint(...guarded)).toBe(before);
  return workdir;
};

describe("a copy", () => {
  it("keeps the name, bytes, modes and times, shares no inode, and leaves out a pipe", async () => {
    const big = Buffer.alloc(600_000, 7);
    const source = tempDir({ "bin/run": "#!/bin/sh\n", "node_modules/x/big": big });
    const odd = (dir: string) => Buffer.concat([Buffer.from(`${dir}/`), Buffer.from([0xff, 0x0a])]);
    fs.writeFileSync(odd(source), "odd");
    fs.chmodSync(join(source, "bin/run"), 0o4751);
    execFileSync("mkfifo", [join(source, "pipe")]);
    for (const name of ["bin/run", "bin"]) fs.utimesSync(join(source, name), 1000, 2000.5);
    fs.chmodSync(join(source, "bin"), 0o750);

    const workdir = await copy(source);
    expect(basename(workdir)).toBe(basename(source));
    expect(fs.statSync(join(workdir, "bin/run"))).toMatchObject({ mode: 0o100751, mtimeMs: 2_000_500, nlink: 1 });
    expect(fs.statSync(join(workdir, "bin"))).toMatchObject({ mode: 0o40750, mtimeMs: 2_000_500 });
    expect(fs.readFileSync(join(workdir, "node_modules/x/big")).equals(big)).toBe(true);
    expect(fs.readFileSync(odd(workdir), "utf8")).toBe("odd");
    expect(fs.existsSync(join(workdir, "pipe"))).toBe(false);
  });

  it("has nothing hidden, by a link either, and no copy of the root", async () => {
    const source = tempDir({ ".env": "key", "secrets/key": "key", "secrets/open/a": "a", "b.txt": "b" });
    fs.symlinkSync(join(source, ".env"), join(source, "alias"));
    const sandbox = { hidden: [".env", "secrets"], readable: ["secrets/open"] };
    await copy(source, join(source, "copies"), sandbox);
    const workdir = await copy(source, join(source, "copies"), sandbox);
    expect(listing(workdir)).toEqual(["alias", "b.txt", "secrets", "secrets/open", "secrets/open/a"]);
    expect(fs.existsSync(join(workdir, "alias"))).toBe(false);
  });

  it("has no link that leads into the source, and the others lead where they did", async () => {
    const parent = tempDir({ "app/lib/a": "a", "app/deep/er/b": "b", "sibling/c": "c" });
    const source = join(parent, "app");
    fs.symlinkSync(source, join(parent, "alias"));
    const links = {
      plain: "./lib/a",
      absolute: join(source, "lib"),
      outAndBack: "../app/lib/a",
      aliased: join(parent, "alias/lib/a"),
      dangling: join(source, "lib/new"),
      er: "deep/er",
      throughLink: "er/../../../alias/lib",
      above: parent,
      sibling: "../sibling/c",
      loop: join(source, "loop"),
    };
    for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, join(source, name));
    const before = fingerprint(source);

    const workdir = await copy(source);
    for (const path of ["plain", "absolute/a", "outAndBack", "aliased", "throughLink/a", "above/app/lib/a"]) {
      expect(fs.realpathSync.native(join(workdir, path)), path).toBe(join(workdir, "lib/a"));
    }
    fs.writeFileSync(join(workdir, "dangling"), "new");
    expect(fs.readFileSync(join(workdir, "lib/new"), "utf8")).toBe("new");
    expect(fs.readlinkSync(join(workdir, "plain"))).toBe("./lib/a");
    expect(fs.readFileSync(join(workdir, "sibling"), "utf8")).toBe("c");
    expect(fingerprint(source)).toBe(before);
  });

  it("goes under the XDG state directory, which only its user can enter", async () => {
    const state = tempDir();
    vi.stubEnv("XDG_STATE_HOME", state);
    const source = tempDir({ a: "a" });
    const both = await Effect.runPromise(Effect.all([making(source, undefined), making(source, undefined)]));
    expect(new Set(both).size).toBe(2);
    expect(await Effect.runPromise(copies.root({}))).toBe(join(state, "turnwise/copies"));
    expect(fs.readdirSync(join(state, "turnwise/copies"))).toHaveLength(2);
    expect(fs.statSync(join(state, "turnwise/copies")).mode & 0o777).toBe(0o700);
  });

  it("is refused of the home directory and what holds it, and into the source itself", async () => {
    const [parent, root] = [tempDir({ "me/a": "a", "project/a": "a" }), tempDir()];
    vi.stubEnv("HOME", join(parent, "me"));
    const refusal = { code: "AGENT_SESSION_INVALID_OPTIONS" };
    for (const source of [join(parent, "me"), parent]) await expect(copy(source, root)).rejects.toMatchObject(refusal);
    await expect(copy(join(parent, "project"), join(parent, "project"))).rejects.toMatchObject(refusal);
    await expect(copy(join(parent, "project"), join(parent, "me/a"))).rejects.toMatchObject(refusal);
    expect(listing(root)).toEqual([]);
  });

  it("leaves nothing when it is interrupted", async () => {
    const source = tempDir(Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`d${n % 9}/${n}`, "x"])));
    const root = tempDir();
    const watcher = fs.watch(root);
    const fiber = Effect.runFork(making(source, root));
    await new Promise((resolve) => watcher.once("change", resolve));
    watcher.close();
    await Effect.runPromise(Fiber.interrupt(fiber));
    expect(listing(root)).toEqual([]);
  });

  it("leaves nothing when it fails", async (context) => {
    needs(context, process.platform === "linux", "Linux's limit on the length of a path");
    const long = (depth: number) => `${"d".repeat(200)}/`.repeat(depth);
    const root = join(tempDir(), long(10));
    await expect(copy(tempDir({ [`${long(12)}a`]: "a" }), root)).rejects.toMatchObject({
      code: "AGENT_SESSION_CHECKPOINT_FAILED",
      message: expect.stringContaining("ENAMETOOLONG"),
    });
    expect(listing(root)).toEqual([]);
  });
});

describe("the repository of a copy", () => {
  it("is its own, without the source's locks and other worktrees", async () => {
    const [source, elsewhere] = [repository({ "a.txt": "one\n", ".gitignore": ".trees\n" }), tempDir()];
    git(source, "worktree", "add", "-qb", "worktrees/inner", ".trees/inner");
    git(source, "worktree", "add", "-q", join(elsewhere, "outer"));
    fs.writeFileSync(join(source, ".git/refs/heads/main.lock"), "");
    const workdir = await expectOwnRepository(source, [source, elsewhere]);
    expect(git(workdir, "worktree", "list").split("\n")).toHaveLength(1);
    expect(listing(join(workdir, ".trees"))).toEqual([]);
  });

  it("is its own for a linked worktree, and for a copy of that copy", async () => {
    const [main, source] = [repository(), join(tempDir(), "linked")];
    git(main, "worktree", "add", "-q", source);
    await expectOwnRepository(source, [main, source]);
    const root = tempDir();
    const first = await copy(source, root);
    const before = fingerprint(dirname(dirname(first)));
    git(await copy(first, root), "commit", "-qam", "In the second copy");
    expect(fingerprint(dirname(dirname(first)))).toBe(before);
  });

  it("is its own for a worktree of a bare repository", async () => {
    const parent = tempDir();
    git(parent, "clone", "-q", "--bare", repository(), "bare");
    git(join(parent, "bare"), "worktree", "add", "-q", "../linked");
    await expectOwnRepository(join(parent, "linked"), [parent]);
  });

  it.each(["the parent", "the submodule", "a worktree of the parent"])("is its own from %s", async (from) => {
    const [parent, linked] = [repository(), join(tempDir(), "linked")];
    git(parent, "submodule", "add", "-q", repository(), "libs/sub");
    git(parent, "commit", "-qm", "Add a submodule");
    git(parent, "worktree", "add", "-q", linked);
    git(linked, "submodule", "update", "-q", "--init");
    if (from === "the submodule") await expectOwnRepository(join(parent, "libs/sub"), [parent]);
    else await expectOwnRepository(from === "the parent" ? parent : linked, [parent, linked], "libs/sub");
  });

  it("is its own where core.worktree names the source", async () => {
    const source = repository();
    git(source, "config", "core.worktree", source);
    git(source, "config", "extensions.worktreeConfig", "true");
    git(source, "config", "--worktree", "core.worktree", source);
    await expectOwnRepository(source, [source]);
  });

  it("is its own where .git, or a part of it, is a link", async () => {
    const [source, outside] = [repository(), tempDir()];
    fs.renameSync(join(source, ".git"), join(source, "..git"));
    fs.symlinkSync(join(source, "..git"), join(source, ".git"));
    fs.renameSync(join(source, ".git/refs"), join(outside, "refs"));
    fs.symlinkSync(join(outside, "refs"), join(source, ".git/refs"));
    fs.writeFileSync(join(source, ".git/info/exclude"), "..git\n");
    const before = fingerprint(source, outside);
    const workdir = await copy(source, tempDir(), { readable: [outside] });
    git(workdir, "commit", "-q", "--allow-empty", "-m", "In the copy");
    expect(git(workdir, "log", "--format=%s")).toBe("In the copy\nFirst");
    expect(fingerprint(source, outside)).toBe(before);
  });

  it("finds borrowed objects by a relative path", async () => {
    const [lender, source] = [repository(), tempDir()];
    git(source, "clone", "-q", "--shared", lender, ".");
    fs.writeFileSync(join(source, ".git/objects/info/alternates"), `../../../${basename(lender)}/.git/objects\n`);
    await expectOwnRepository(source, [source]);
  });

  it("is made without running a hook or a configured program", async () => {
    const [source, witness] = [repository(), tempDir()];
    const script = `#!/bin/sh\ntouch ${witness}/ran\n`;
    for (const hook of ["post-checkout", "post-index-change", "reference-transaction"]) {
      fs.writeFileSync(join(source, ".git/hooks", hook), script, { mode: 0o755 });
    }
    git(source, "config", "core.fsmonitor", join(source, ".git/hooks/post-checkout"));
    await copy(source);
    expect(listing(witness)).toEqual([]);
  });

  it("is left out where the .git file names one that is hidden", async () => {
    const secret = repository();
    const root = tempDir();
    const workdir = await copy(tempDir({ ".git": `gitdir: ${secret}/.git\n` }), root, { hidden: [secret] });
    expect(listing(workdir)).toEqual([]);
    expect(listing(root).filter((path) => path.endsWith("HEAD"))).toEqual([]);
  });

  it("comes whole with a package, unless the sandbox is strict", async () => {
    const top = repository({ "packages/app/a.txt": "one\n", "tsconfig.json": "{}" });
    const source = join(top, "packages/app");
    const workdir = await expectOwnRepository(source, [top]);
    expect(workdir.endsWith(`${basename(top)}/packages/app`)).toBe(true);
    expect(fs.readFileSync(join(workdir, "../../tsconfig.json"), "utf8")).toBe("{}");

    const alone = await copy(source, join(top, "copies"), { strict: true });
    expect(listing(alone)).toEqual(["a.txt"]);
    expect(() => git(alone, "status")).toThrow("not a git repository");
    expect(git(top, "status", "-s")).not.toContain("copies");
  });
});

describe("remove", () => {
  it("deletes a copy with read-only directories, and follows no link", async () => {
    const [root, outside] = [tempDir(), tempDir({ keep: "keep" })];
    const workdir = await copy(tempDir({ "cache/mod/a": "a" }), root);
    fs.symlinkSync(outside, join(workdir, "cache/link"));
    for (const name of ["cache/mod", "cache"]) fs.chmodSync(join(workdir, name), 0o500);
    const before = fingerprint(outside);
    await remove("s", workdir);
    await remove("s", workdir);
    expect(listing(root)).toEqual([]);
    expect(fingerprint(outside)).toBe(before);
  });

  it("leaves alone another session's copy, and what is no copy", async () => {
    const [root, source] = [tempDir(), tempDir({ "lib/a": "a" })];
    const workdir = await copy(source, root);
    const lookalike = join(tempDir(), basename(dirname(dirname(workdir))));
    fs.symlinkSync(dirname(dirname(workdir)), lookalike);
    const before = fingerprint(root, source);
    await remove("other", workdir);
    for (const path of [source, join(workdir, "lib"), join(lookalike, "work", basename(source)), "", "work"]) {
      await remove("s", path);
    }
    expect(fingerprint(root, source)).toBe(before);
  });
});
