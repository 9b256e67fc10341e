import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Scope from "effect/Scope";
import { afterEach, describe, expect, it, vi } from "vitest";
import { thisPidSpace } from "../../../src/adapters/stores/holder.ts";
import { failureOf, run, snapshotsOf } from "../../support/snapshots.ts";
import { tempDir } from "../../support/temp.ts";
import { commitAll, git, treeOf } from "../../support/trees.ts";

type Rig = Awaited<ReturnType<typeof snapshotsOf>>;

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

const changedBy = async ({ snapshots, turn }: Rig, work: Parameters<Rig["turn"]>[0]) =>
  (await run(snapshots.changes([await turn(work)]))).map(({ path }) => path);

/** From now on, every file looks as if it had last changed long ago. */
const later = () => vi.spyOn(Date, "now").mockReturnValue(Date.now() + 60_000);

/** Permissions do not hold for root. */
async function unprivileged(base: string, work: () => Promise<void>) {
  if (process.geteuid?.() !== 0) return work();
  execFileSync("chown", ["-R", "65534", base]);
  process.seteuid!(65534);
  await work().finally(() => process.seteuid!(0));
}

describe("what is captured", () => {
  it("heeds the ignore rules of the repository around it, and of one inside it", async () => {
    const top = tempDir({ ".gitignore": "\ufeff*.log\r\n/app/out\r\n", "app/lib/.gitignore": "own", "app/lib/x": "" });
    commitAll(join(top, "app/lib"));
    git(top, "init");
    fs.appendFileSync(join(top, ".git/info/exclude"), "mine\n");
    const rig = await snapshotsOf({}, { workdir: join(top, "app") });
    const names = ["a.log", "out/x", "mine", "src/out", "lib/a.log", "lib/own", "lib/x", "lib/.git/x"];
    const changed = await changedBy(rig, Object.fromEntries(names.map((name) => [name, "1"])));
    expect(changed).toEqual(["lib/a.log", "lib/x", "src/out"]);
  });

  it("has a workdir's files though the repository around it ignores them all", async () => {
    const top = tempDir({ ".gitignore": "*" });
    git(top, "init");
    expect(await changedBy(await snapshotsOf({}, { workdir: join(top, "a/b") }), { x: "1" })).toEqual(["x"]);
  });

  it.for(["sha1", "sha256"])("has a file that is tracked though ignored, with %s", async (format) => {
    const rig = await snapshotsOf({ "dist/kept": "0" });
    commitAll(rig.workdir, `--object-format=${format}`);
    await rig.write({ ".gitignore": "dist" });
    expect(await changedBy(rig, { "dist/kept": "1", "dist/built": "1" })).toEqual(["dist/kept"]);
  });

  it("sees an edit that keeps the size and the time, however soon or late", async () => {
    const rig = await snapshotsOf({ a: "0" });
    const edit = (text: string) => () => {
      fs.writeFileSync(join(rig.workdir, "a"), text);
      fs.utimesSync(join(rig.workdir, "a"), 1, 1);
    };
    for (const text of "12345") expect(await changedBy(rig, edit(text))).toEqual(["a"]);
    later();
    expect(await changedBy(rig, edit("6"))).toEqual(["a"]);
  });

  it("keeps its index over a resume, and does without one that is damaged", async () => {
    const { open, write, snapshots } = await snapshotsOf({ a: "0", "d/b": "0" });
    later();
    const inOwnScope = async (damage = false) => {
      const scope = Scope.makeUnsafe();
      const id = await run((await open({ path: snapshots.path }, scope)).capture());
      await run(Scope.close(scope, Exit.void));
      if (damage) fs.truncateSync(join(snapshots.path, "scanned-1"), 100);
      return id;
    };
    const from = await inOwnScope();
    expect([await inOwnScope(), fs.readdirSync(join(snapshots.path, "refs/recent")).length]).toEqual([from, 1]);
    // To an index from the future, a new file would look moved in.
    vi.restoreAllMocks();
    await inOwnScope();
    await write({ "d/b": null, c: "1" });
    const to = await inOwnScope(true);
    expect(await run(snapshots.changes([{ from, to }]))).toMatchObject([{ path: "c" }, { path: "d/b" }]);
    expect(await inOwnScope()).toBe(to);
  });

  it("restores odd names, and leaves alone pipes and names that are not UTF-8", async () => {
    const odd = ["a\nb", "-rf", ":(glob)*", '"q"', "x\\.git", "git~1", ".gitattributes", "_d/f644 x", "\u2028 ", "é"];
    const { turn, rewind, read, workdir } = await snapshotsOf(Object.fromEntries(odd.map((name) => [name, "0"])));
    const before = await read();
    const raw = Buffer.from(`${workdir}/new/caf\xe9`, "latin1");
    const first = await turn(() => {
      for (const name of odd) fs.rmSync(join(workdir, name));
      fs.mkdirSync(join(workdir, "new"));
      fs.writeFileSync(raw, "kept");
      execFileSync("mkfifo", [".gitignore", "new/pipe"], { cwd: workdir });
    });
    expect((await rewind([first], true)).restored).toEqual(odd.toSorted());
    expect(fs.readFileSync(raw, "utf8")).toBe("kept");
    for (const path of [raw, join(workdir, ".gitignore"), join(workdir, "new/pipe")]) fs.unlinkSync(path);
    expect(await read()).toEqual({ ...before, "new/": "" });
  });

  it("takes what it cannot read for neither deleted nor added", async () => {
    const rig = await snapshotsOf({ a: "0", "d/x": "0", "e/x": "0", fine: "0" });
    const chmod = (modes: Record<string, number>) => () =>
      Object.entries(modes).forEach(([name, mode]) => fs.chmodSync(join(rig.workdir, name), mode));
    await unprivileged(rig.base, async () => {
      expect(await changedBy(rig, chmod({ a: 0, d: 0, e: 0o400, fine: 0o700 }))).toEqual(["fine"]);
      expect(await changedBy(rig, chmod({ a: 0o600, d: 0o700, e: 0o700 }))).toEqual([]);
      chmod({ ".": 0 })();
      expect(await failureOf(rig.snapshots.capture())).toMatchObject({ detail: "EACCES" });
      chmod({ ".": 0o700 })();
    });
  });

  it("never has the snapshots themselves, which only their owner can read", async () => {
    const workdir = tempDir();
    const rig = await snapshotsOf({}, { workdir, dir: join(workdir, "kept") });
    expect(await changedBy(rig, { a: "1" })).toEqual(["a"]);
    for (const path of [rig.dir, rig.snapshots.path]) expect(fs.statSync(path).mode & 0o777).toBe(0o700);
  });
});

describe("a capture that fails", () => {
  it("is an error, and the next one is whole", async () => {
    const { snapshots, write, workdir } = await snapshotsOf({ a: "0" });
    const from = await run(snapshots.capture());
    await write({ a: "1", big: randomBytes(300_000) });
    // As on a full disk, this git cannot write much.
    const bin = tempDir({ git: `#!/bin/sh\nulimit -f 8\nPATH='${process.env.PATH}' exec git "$@"` });
    fs.chmodSync(join(bin, "git"), 0o755);
    vi.stubEnv("PATH", bin);
    expect((await failureOf(snapshots.capture())).message).toContain("git fast-import ended");
    vi.unstubAllEnvs();
    expect(fs.readdirSync(join(snapshots.path, "objects/pack"))).toHaveLength(2);

    fs.renameSync(workdir, `${workdir}.away`);
    expect(await failureOf(snapshots.capture())).toMatchObject({ detail: "ENOENT" });
    fs.renameSync(`${workdir}.away`, workdir);

    const interrupted = Effect.runFork(snapshots.capture());
    await run(Effect.andThen(Effect.yieldNow, Fiber.interrupt(interrupted)));
    for (const lock of ["index", "packed-refs", "HEAD", "refs/recent/000000000002-x"])
      fs.writeFileSync(join(snapshots.path, `${lock}.lock`), "");
    const to = await run(snapshots.capture());
    expect(await run(snapshots.changes([{ from, to }]))).toMatchObject([{ path: "a" }, { path: "big" }]);
  });
});

describe("a rewind", () => {
  it("runs nothing of the user's, converts nothing, and writes to no .git", async () => {
    const files = { ".gitattributes": "* text eol=lf filter=f diff=f ident", crlf: "a\r\n$Id$\r\n", "sub/x": "0" };
    const { base, workdir, snapshots, turn, rewind } = await snapshotsOf(files);
    const [home, ran] = [tempDir(), join(base, "ran")];
    const config = `[core]\nautocrlf=true\nfsmonitor=touch ${ran}\nhooksPath=${home}\n[filter "f"]\nclean=touch ${ran}\n`;
    fs.writeFileSync(join(home, "reference-transaction"), `#!/bin/sh\ntouch ${ran}`, { mode: 0o755 });
    for (const top of [join(workdir, "sub"), workdir]) commitAll(top);
    for (const top of [join(workdir, "sub"), workdir]) fs.appendFileSync(join(top, ".git/config"), config);
    fs.writeFileSync(join(home, ".gitconfig"), config);
    vi.stubEnv("HOME", home);
    vi.stubEnv("GIT_CONFIG_GLOBAL", join(home, ".gitconfig"));
    vi.stubEnv("GIT_OBJECT_DIRECTORY", join(workdir, ".git/objects"));
    vi.stubEnv("GIT_TRACE", ran);

    const before = treeOf(workdir);
    const first = await turn({ crlf: "a\n$Id$\n", "sub/x": "1" });
    expect(await run(snapshots.patch([first]))).toContain("-a\r\n");
    await rewind([first]);
    expect([treeOf(workdir), fs.existsSync(ran)]).toEqual([before, false]);
  });

  it("restores links, and never writes through one", async () => {
    const { workdir, turn, rewind, snapshots } = await snapshotsOf({ a: "0", "d/x": "0", hard: "0", "e/x": "0" });
    const outside = tempDir({ x: "outside" });
    const at = (name: string) => join(workdir, name);
    const link = (target: string, name: string) => {
      fs.rmSync(at(name), { recursive: true, force: true });
      fs.symlinkSync(target, at(name));
    };
    link("nowhere", "link");
    const before = treeOf(workdir);
    const first = await turn(() => {
      link(join(outside, "x"), "a");
      link(outside, "d");
      link("elsewhere", "link");
      fs.writeFileSync(at("hard"), "1");
      fs.rmSync(at("e/x"));
    });
    const copy = tempDir({ a: "0", "d/x": "0", hard: "0", "e/x": "0", "e/y": "0" });
    fs.symlinkSync("nowhere", join(copy, "link"));
    execFileSync("git", ["apply"], { cwd: copy, input: await run(snapshots.patch([first])) });
    expect(treeOf(copy)).toEqual({ ...treeOf(workdir), "e/y": "100644 0" });
    fs.linkSync(at("hard"), join(outside, "hard"));
    const untouched = treeOf(outside);

    const { move } = await run(snapshots.planRewind([first], { force: false }));
    link(outside, "e");
    expect(await failureOf(snapshots.move(move))).toMatchObject({ detail: "changed" });
    expect(await rewind([first], true)).toMatchObject({ skipped: ["e/x"] });
    expect(treeOf(workdir)).toEqual({ ...before, e: `link ${outside}`, "e/x": undefined });
    expect(treeOf(outside)).toEqual(untouched);
  });

  it("keeps a file that was moved in from an ignored name or from outside", async () => {
    const files = { ".gitignore": ".env\ndata", ".env": "key", "data/x": "x", plain: "p" };
    const { workdir, turn, rewind, read } = await snapshotsOf(files);
    const outside = tempDir({ y: "y" });
    const move = (from: string, to: string) =>
      fs.renameSync(from.includes("/") ? from : join(workdir, from), join(workdir, to));
    later();
    const first = await turn(async (wait) => {
      move(".env", "env");
      await wait({});
      move("env", "env.bak");
      move("data", "input");
      move(join(outside, "y"), "y");
      move("plain", "renamed");
    });
    expect(await rewind([first])).toMatchObject({
      restored: ["plain", "renamed"],
      skipped: [".env", "data", "env.bak", "input/x", "y"],
    });
    expect(await read()).toMatchObject({ "env.bak": "key", "input/x": "x", y: "y", plain: "p" });
  });

  it("is taken back if one file cannot be written", async () => {
    const { base, workdir, snapshots, turn } = await snapshotsOf({ a: "0", "z/x": "0" });
    await unprivileged(base, async () => {
      const first = await turn({ a: "1", "new/x": "1", "z/x": "1" });
      fs.chmodSync(join(workdir, "z"), 0o500);
      const before = treeOf(workdir);
      const { move } = await run(snapshots.planRewind([first], { force: false }));
      expect(await failureOf(snapshots.move(move))).toMatchObject({ detail: "EACCES" });
      expect(treeOf(workdir)).toEqual(before);
      fs.chmodSync(join(workdir, "z"), 0o700);
    });
  });

  it("leaves a file with its owner", async ({ skip }) => {
    skip(process.getuid?.() !== 0, "only root can write as another user");
    const { workdir, turn, rewind } = await snapshotsOf({ a: "0", "d/x": "0" });
    execFileSync("chown", ["-R", "1234", workdir]);
    await rewind([await turn({ a: "1", d: null })]);
    expect(["a", "d", "d/x"].map((name) => fs.statSync(join(workdir, name)).uid)).toEqual([1234, 1234, 1234]);
  });
});

it("refuses the home directory, a workdir that is not on the disk and a host without git", async () => {
  const { checkpoints, workdir, base } = await snapshotsOf({});
  await run(checkpoints.check(workdir));
  const unsupported = { code: "AGENT_SESSION_CAPABILITY_UNSUPPORTED", capability: "checkpoints" };
  expect(await failureOf(checkpoints.check(join(base, "virtual")))).toMatchObject(unsupported);
  vi.stubEnv("PATH", base);
  expect(await failureOf(checkpoints.check(workdir))).toMatchObject({
    ...unsupported,
    message: expect.stringContaining("git program"),
  });
  vi.stubEnv("HOME", workdir);
  expect((await failureOf(checkpoints.check(workdir))).message).toContain("is the home directory");
  expect((await failureOf(checkpoints.check(base))).message).toContain("holds the home directory");
});

it("keeps snapshots in the state directory by default, which is hidden from every session", async () => {
  const workdir = tempDir();
  vi.stubEnv("XDG_STATE_HOME", workdir);
  const rig = await snapshotsOf({}, { workdir });
  expect(await run(rig.checkpoints.root({}))).toBe(join(workdir, "turnwise/checkpoints"));
  expect(await changedBy(rig, { "turnwise/checkpoints/x": "1", "turnwise/copies/x": "1", a: "1" })).toEqual(["a"]);
});

it("removes nothing that only looks like a session's snapshots", async () => {
  const { checkpoints, snapshots, workdir, base } = await snapshotsOf({ a: "0" });
  const link = join(base, basename(snapshots.path));
  fs.symlinkSync(snapshots.path, link);
  const before = treeOf(base);
  for (const path of [workdir, link, dirname(snapshots.path), ""]) await run(checkpoints.remove("a", path));
  expect(treeOf(base)).toEqual(before);
});

it("removes snapshots that were not used for 30 days, unless one is pinned", async () => {
  const { dir, open, snapshots, turn } = await snapshotsOf({});
  const first = await turn({ a: "1" });
  const [pinned, recent] = [await open(), await open()];
  await run(pinned.capture({ pinned: true }));
  const age = ({ path }: { path: string }, days: number) =>
    fs.utimesSync(join(path, "session"), 0, Date.now() / 1000 - days * 86_400);
  for (const each of [snapshots, pinned, recent]) age(each, each === recent ? 29 : 31);
  await snapshotsOf({}, { dir });
  expect([snapshots, pinned, recent].map(({ path }) => fs.existsSync(path))).toEqual([false, true, true]);
  // A session that was open all that time goes on.
  expect(await failureOf(snapshots.changes([first]))).toMatchObject({ detail: "pruned" });
  expect(await run(snapshots.changes([await turn({ a: "2" })]))).toHaveLength(1);
});

it("removes an old pinned snapshot once its copy is gone", async () => {
  const { dir, workdir, snapshots } = await snapshotsOf({});
  await run(snapshots.capture({ pinned: true }));
  fs.utimesSync(join(snapshots.path, "session"), 0, 0);
  fs.rmSync(workdir, { recursive: true });
  await snapshotsOf({}, { dir });
  expect(fs.existsSync(snapshots.path)).toBe(false);
});

it("leaves another process's capture alone when a read fails", async () => {
  const { snapshots } = await snapshotsOf({});
  const unfinished = join(snapshots.path, "objects/pack/tmp_pack_a");
  fs.writeFileSync(unfinished, "");
  expect(await failureOf(snapshots.changes([{ from: "a", to: "b" }]))).toMatchObject({ detail: "pruned" });
  expect(fs.existsSync(unfinished)).toBe(true);
});

it("heeds a claim from another machine until it falls silent, and none of a process that has ended", async () => {
  const { dir, workdir, snapshots } = await snapshotsOf({});
  const overlaps = () => run(Effect.scoped(Effect.flatten(snapshots.claim)));
  expect(await overlaps()).toBe(false);
  const [file, pidSpace] = [join(dir, "claims/other"), await run(thisPidSpace)];
  const claimFrom = (host: string) =>
    fs.writeFileSync(
      file,
      JSON.stringify({ workdir, pidSpace, holder: { pid: `${spawnSync("true").pid}`, born: "", host } }),
    );
  claimFrom("elsewhere");
  expect(await overlaps()).toBe(true);
  fs.utimesSync(file, 0, Date.now() / 1000 - 11 * 60);
  expect(await overlaps()).toBe(false);
  claimFrom(encodeURIComponent(hostname()));
  expect([await overlaps(), fs.readdirSync(dirname(file))]).toEqual([false, []]);
});

it("refuses a patch of over 32 MiB, and still lists its files", async () => {
  const { snapshots, turn } = await snapshotsOf({}, { maxFileBytes: 40_000_000 });
  const first = await turn({ a: `${"x".repeat(34_000_000)}\n` });
  expect(await failureOf(snapshots.patch([first]))).toMatchObject({ detail: "too_large" });
  expect(await run(snapshots.changes([first]))).toMatchObject([{ path: "a", additions: 1 }]);
});
