import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import { NodeHost } from "../../src/wiring/host.ts";
import { MemoryHost } from "../../src/wiring/memory.ts";
import { type Edits, failureOf, run, snapshotsOf } from "../support/snapshots.ts";
import { tempDir } from "../support/temp.ts";

const lines = (text: string) => `${text.replaceAll(" ", "\n")}\n`;

describe.for([
  ["git", NodeHost.layer],
  ["memory", MemoryHost.layer],
] as const)("snapshots in %s", ([, host]) => {
  const start = (files: Edits, options: Parameters<typeof snapshotsOf>[1] = {}) =>
    snapshotsOf(files, { host, ...options });

  it("lists what turns changed, without what happened between them", async () => {
    const { snapshots, turn, write } = await start({ a: lines("1 2 3"), b: "gone\n", same: "x", other: "x" });
    const first = await turn({ a: lines("1 two 3 4"), b: null, "d/bin": "\0\n", same: "y" });
    await write({ other: "y" });
    const second = await turn({ same: "x", empty: "" });
    expect(await run(snapshots.changes([first, second]))).toEqual([
      { path: "a", status: "modified", additions: 2, deletions: 1 },
      { path: "b", status: "deleted", additions: 0, deletions: 1 },
      { path: "d/bin", status: "added", additions: 0, deletions: 0 },
      { path: "empty", status: "added", additions: 0, deletions: 0 },
    ]);
    expect(await run(snapshots.changes([]))).toEqual([]);
  });

  it("writes a patch that git applies, forwards and back", async () => {
    const odd = ['a "b"\n\\c', "-rf", ":(top)*", "sp ace ", "é\u0085\u2028", "x\\_y"];
    const before = {
      ...Object.fromEntries(odd.map((name) => [name, "1\n"])),
      text: "\ufeffa\r\nb\r\nno end",
      latin: Buffer.from("caf\xe9\n", "latin1"),
      bin: randomBytes(5000),
      gone: "\0",
      blank: "",
      "r un": "x",
      file: "x\n",
      "dir/x": "x\n",
    };
    const { snapshots, turn, write, read, fs, workdir } = await start(before);
    const original = await read();
    const span = await turn(async () => {
      await write(Object.fromEntries(odd.map((name) => [name, "2\n"])));
      await write({ text: "\ufeffa\r\nB\r\nno end!", latin: Buffer.from("th\xe9\n", "latin1"), bin: randomBytes(777) });
      await write({ gone: null, blank: null, "new blank": "", file: null, "file/x": "y\n", dir: null });
      await write({ dir: "now a file" });
      await run(fs.chmod(join(workdir, "r un"), 0o755));
    });
    const [cwd, input] = [tempDir(before), await run(snapshots.patch([span]))];
    const applied = (...flags: Array<string>) => {
      execFileSync("git", ["apply", "--whitespace=nowarn", ...flags], { cwd, input, stdio: "pipe" });
      const names = readdirSync(cwd, { recursive: true, encoding: "utf8" });
      const files = names.filter((name) => statSync(join(cwd, name)).isFile());
      return Object.fromEntries(files.map((name) => [name, readFileSync(join(cwd, name), "latin1")]));
    };
    expect(applied()).toEqual(await read());
    expect(statSync(join(cwd, "r un")).mode & 0o100).toBe(0o100);
    expect(applied("-R")).toEqual(original);
  });

  it("rewinds files, modes and directories, and can rewind the rewind", async () => {
    const files = { a: "1", key: "secret", file: "f", "dir/sub/x": "x", "kept/x": "" };
    const { turn, rewind, write, read, fs, workdir } = await start(files);
    await write({ "kept/x": null });
    await run(fs.chmod(join(workdir, "key"), 0o600));
    await run(fs.chmod(join(workdir, "dir"), 0o700));
    const before = await read();
    const first = await turn({ a: "2", key: null, file: null, "file/in/x": "y", dir: null, "kept/new": "n" });
    const second = await turn({ dir: "file", "new/deep/x": "n" });
    const after = await read();

    const undone = await rewind([first, second]);
    expect(undone.restored).toEqual(["a", "dir", "dir/sub/x", "file", "file/in/x", "kept/new", "key", "new/deep/x"]);
    expect([await read(), undone.skipped]).toEqual([before, []]);
    const modeOf = async (name: string) => (await run(fs.stat(join(workdir, name)))).mode & 0o777;
    expect([await modeOf("key"), await modeOf("dir")]).toEqual([0o600, 0o700]);
    await rewind([undone]);
    expect(await read()).toEqual(after);
  });

  it("skips what someone else changed since, between turns or during a wait, unless forced", async () => {
    const before = { since: "0", between: "0", wait: "0", gone: "0", own: "0", theirs: "0" };
    const { turn, rewind, write, read } = await start(before);
    const first = await turn({ since: "1", between: "1", own: "1" });
    await write({ between: "person", theirs: "person" });
    const second = await turn(async (wait) => {
      await wait({ wait: "person", gone: null });
      await write({ between: "person 2", wait: "person 2", own: "2" });
    });
    await write({ since: "person" });
    const undone = await rewind([first, second]);
    expect(undone).toMatchObject({ restored: ["own"], skipped: ["between", "gone", "since", "wait"] });
    expect(await read()).toEqual({
      since: "person",
      between: "person 2",
      wait: "person 2",
      own: "0",
      theirs: "person",
    });
    await rewind([first, second, undone], true);
    expect(await read()).toEqual({ ...before, theirs: "person" });
  });

  it("makes a directory that someone has removed again, as private as it was", async () => {
    const { turn, rewind, write, fs, workdir } = await start({ "d/x": "0" });
    await run(fs.chmod(join(workdir, "d"), 0o700));
    const first = await turn({ "d/x": null });
    await write({ d: null });
    expect(await rewind([first])).toMatchObject({ restored: ["d/x"] });
    expect((await run(fs.stat(join(workdir, "d")))).mode & 0o777).toBe(0o700);
  });

  it("lets a turn and its rewind cancel out", async () => {
    const { turn, rewind, write, read } = await start({ a: "0", b: "0" });
    const first = await turn({ a: "1", b: "1", c: "1" });
    const undone = await rewind([first]);
    await write({ a: "person", b: "person", c: "person" });
    const second = await turn({ b: "2", c: null });
    expect(await rewind([first, undone, second], true)).toMatchObject({ restored: ["b", "c"], skipped: [] });
    expect(await read()).toEqual({ a: "person", b: "person", c: "person" });
  });

  it("still knows a person's work after it was forced away and brought back", async () => {
    const { turn, rewind, write } = await start({ a: "0" });
    const first = await turn({ a: "1" });
    await write({ a: "person" });
    const forced = await rewind([first], true);
    const back = await rewind([forced]);
    expect(await rewind([first, forced, back])).toMatchObject({ restored: [], skipped: ["a"] });
  });

  it("keeps a renamed file if what it was renamed from does not come back", async () => {
    const { turn, rewind, write, read } = await start({ old: "0", own: "0", other: "0" });
    const first = await turn({ a: "1", own: "1" });
    await write({ a: "person" });
    const second = await turn({ a: null, b: "person, edited" });
    const third = await turn({ b: null, c: "person, edited again" });
    const fourth = await turn(async (wait) => {
      await wait({ d: "written in a wait" });
      await write({ d: null, other: "written in a wait" });
    });
    const fifth = await turn({ old: null, e: "0, edited" });
    await write({ old: "another" });
    const before = await read();
    const undone = await rewind([first, second, third, fourth, fifth]);
    expect([undone.skipped, await read()]).toEqual([["c", "e", "old", "other"], { ...before, own: "0" }]);
  });

  it("never deletes or restores what is ignored or too large at either end", async () => {
    const big = "x".repeat(101);
    const files = {
      ".gitignore": ".env\nbuild/\n",
      ".env": "key",
      "build/x": "x",
      note: "0",
      grows: "0",
      shrinks: big,
    };
    const { snapshots, turn, rewind, read } = await start(files, { maxFileBytes: 100 });
    const first = await turn({ ".gitignore": "note\n", note: "1", grows: big, shrinks: "1", huge: big });
    expect(await run(snapshots.changes([first]))).toMatchObject([{ path: ".gitignore" }]);
    const second = await turn({ ".env": "key 2" });
    expect(await rewind([first, second], true)).toMatchObject({
      restored: [".gitignore"],
      skipped: [".env", "grows", "note"],
    });
    expect(await read()).toEqual({ ...files, ".env": "key 2", note: "1", grows: big, shrinks: "1", huge: big });
  });

  it("names an ignored file that a turn deleted, and none that it made", async () => {
    const { turn, rewind } = await start({ ".gitignore": ".env\nbuild/\n", "src/.env": "key", "src/a": "a" });
    const first = await turn({ src: null, "build/x": "x" });
    expect(await rewind([first])).toMatchObject({ restored: ["src/a"], skipped: ["src/.env"] });
  });

  it("names none of the sandbox's placeholders", async () => {
    const { turn, rewind } = await start({ ".codex/.turnwise-1/.gitignore": "*" });
    const first = await turn({ ".codex/.turnwise-1": null, ".codex/.turnwise-2/.gitignore": "*" });
    expect(await rewind([first])).toMatchObject({ restored: [], skipped: [] });
  });

  it("undoes a rewind that wrote a file along with the rule that ignores it", async () => {
    const { turn, rewind, write, read } = await start({ ".gitignore": "out" });
    const first = await turn({ ".gitignore": "" });
    await write({ "out/a": "0" });
    const second = await turn({ "out/a": "1", "out/b": "1" });
    await write({ "out/a": "person" });
    const before = await read();
    const forced = await rewind([first, second], true);
    expect(await read()).toEqual({ ".gitignore": "out", "out/a": "0" });
    await rewind([forced]);
    expect(await read()).toEqual(before);
  });

  it("skips a file that someone has ignored since, even if forced", async () => {
    const { turn, rewind, write } = await start({});
    const first = await turn({ a: "1" });
    await write({ ".gitignore": "a" });
    expect(await rewind([first], true)).toMatchObject({ restored: [], skipped: ["a"] });
  });

  it("keeps a directory that holds anything uncaptured or anyone else's", async () => {
    const { turn, rewind, write, read } = await start({ ".gitignore": "*.log", was: "file" });
    const first = await turn({ was: null, "was/x": "1", "was/a.log": "log", "new/x": "1" });
    await write({ "new/mine": "person" });
    expect(await rewind([first], true)).toMatchObject({ restored: ["new/x", "was/x"], skipped: ["was"] });
    expect(await read()).toEqual({ ".gitignore": "*.log", "was/a.log": "log", "new/mine": "person" });
  });

  it("captures nothing hidden, and restores nothing protected", async () => {
    const { snapshots, turn, rewind, read } = await start({ "keys/a": "0", ".mcp.json": "0" }, { hidden: ["keys"] });
    const first = await turn({ "keys/a": "secret", ".mcp.json": "1" });
    expect(await run(snapshots.patch([first]))).not.toContain("keys");
    expect(await rewind([first], true)).toMatchObject({ restored: [], skipped: [".mcp.json"] });
    expect(await read()).toEqual({ "keys/a": "secret", ".mcp.json": "1" });
  });

  it.for([{ z: "person" }, { gone: "person" }, { "new/mine": "person" }])(
    "makes none of a move after a late change: %o",
    async (late) => {
      const { snapshots, turn, write, read } = await start({ a: "0", gone: "0", z: "0" });
      const first = await turn({ a: "1", gone: null, "new/x": "1", z: "1" });
      const { move } = await run(snapshots.planRewind([first], { force: false }));
      await write(late as Edits);
      const before = await read();
      expect(await failureOf(snapshots.move(move))).toMatchObject({ detail: "changed" });
      expect(await read()).toEqual(before);
    },
  );

  it("reverts a move, but for what has changed since", async () => {
    const { snapshots, turn, rewind, write, read } = await start({ a: "0", b: "0", f: "0" });
    const undone = await rewind([await turn({ a: "1", b: "1", f: null, "f/x": "1" })]);
    await write({ b: "person" });
    for (const _ of [1, 2]) {
      await run(snapshots.revert(undone));
      expect(await read()).toEqual({ a: "1", b: "person", "f/x": "1" });
    }
  });

  describe("apply", () => {
    const base = { text: lines("1 2 3 4 5"), bin: "\0\n2\n3\n", "d/x": "x", gone: "x" };
    const plan = async (work: Edits, theirs: Edits) => {
      const rig = await start(base);
      const source = join(rig.base, "source");
      await rig.write(base, source);
      await rig.write(theirs, source);
      const before = await rig.read(source);
      const planned = await run(rig.snapshots.planApply(await rig.turn(work), source));
      await run(rig.snapshots.move(planned.move));
      return { ...planned, before, after: await rig.read(source) };
    };

    it("names what it leaves in the copy", async () => {
      const work = { ".gitignore": "own\nbin", gone: null, "own/gone": "x", ".claude/x": "x" };
      expect(await plan(work, {})).toMatchObject({
        applied: [".gitignore", "gone"],
        skipped: [".claude/x", "bin", "own"],
      });
    });

    it("merges by lines, and leaves out what is protected", async () => {
      const work = { text: lines("one 2 3 4 5"), gone: null, d: null, "n/ew": "n", both: "same", ".claude/x": "x" };
      const theirs = { text: lines("1 2 3 4 five"), "d/mine": "person", both: "same" };
      const { applied, conflicts, after } = await plan(work, theirs);
      expect([applied, conflicts]).toEqual([["d/x", "gone", "n/ew", "text"], []]);
      expect(after).toEqual({ ...theirs, text: lines("one 2 3 4 five"), bin: base.bin, "n/ew": "n" });
    });

    it.for<[string, Edits, Edits]>([
      ["text", { text: lines("1 2 a 4 5") }, { text: lines("1 2 b 4 5") }],
      ["bin", { bin: "\0a\n2\n3\n" }, { bin: "\0\n2\nb\n" }],
      ["gone", { gone: null }, { gone: "edited" }],
      ["gone", { gone: "edited" }, { gone: null }],
      ["new", { new: "a" }, { new: "b" }],
      ["new", { new: "a" }, { "new/x": "b" }],
      ["new", { new: "a" }, { new: "ignored", ".gitignore": "new" }],
      ["new/x", { "new/x": "a" }, { "new/y": "ignored", ".gitignore": "new" }],
      ["d/y", { "d/y": "a" }, { d: null, "./d": "file" }],
      ["d", { d: null, "./d": "file" }, { "d/mine": "person" }],
    ])("changes nothing if %s conflicts: %o and %o", async ([path, work, theirs]) => {
      const { applied, conflicts, before, after } = await plan({ ...work, fine: "x" }, theirs);
      expect([applied, conflicts, after]).toEqual([[], [path], before]);
    });
  });

  it("tells both of two sessions whose claims overlap, in one workdir or nested ones", async () => {
    const { snapshots, open, workdir } = await start({ "sub/x": "" });
    const overlaps = async (other: string) => {
      const { claim } = await open({ sessionId: "b", workdir: other });
      const both = Effect.gen(function* () {
        const first = yield* snapshots.claim;
        const second = yield* Effect.scoped(Effect.flatten(claim));
        return [yield* first, second];
      });
      return run(Effect.scoped(both));
    };
    for (const other of [workdir, join(workdir, "sub"), join(workdir, "..")])
      expect(await overlaps(other)).toEqual([true, true]);
    expect(await overlaps(`${workdir}2`)).toEqual([false, false]);
  });

  it("keeps snapshots for a resume and a fork, apart from any other session's, until they are removed", async () => {
    const { checkpoints, snapshots, open, turn } = await start({ a: "0" });
    const first = await turn({ a: "1" });
    const { path } = snapshots;
    const fork = await open({ sessionId: "b", inherit: path });
    await run(checkpoints.remove("b", path));
    expect(await run((await open({ path })).changes([first]))).toHaveLength(1);
    for (const stranger of [await open(), await open({ sessionId: "c", path })])
      expect(await failureOf(stranger.changes([first]))).toMatchObject({ detail: "pruned" });

    await run(checkpoints.remove("a", path));
    const gone = await open({ path });
    expect(await failureOf(gone.planRewind([first], { force: true }))).toMatchObject({ detail: "pruned" });
    expect(await run(fork.planRewind([first], { force: false }))).toMatchObject({ restored: ["a"] });
  });

  it("starts from an empty workdir, and refuses the root", async () => {
    const { checkpoints, turn, rewind, read } = await start({});
    await rewind([await turn({ a: "1" })]);
    expect(await read()).toEqual({});
    expect((await failureOf(checkpoints.check("/"))).message).toContain("the whole machine");
  });
});
