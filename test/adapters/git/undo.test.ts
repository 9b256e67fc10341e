// Random histories through the public API. Each piece of text that anyone writes is unique, so it can be looked for.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { type AgentSession, createAgentSession, createMemoryTranscriptStore } from "../../../src/index.ts";
import { type ScriptedStep, scriptedBackend } from "../../../src/testing.ts";
import { randomFrom } from "../../support/seeded.ts";
import { tempDir } from "../../support/temp.ts";
import { commitAll, git, treeOf } from "../../support/trees.ts";

const NAMES = ["a", "b", "d", "d/x", "d/e/y", "nested/n", "-r\nf", ":(top)*", "x.log", "é é"];
const FIRST = Number(process.env.UNDO_SEED ?? 1);
const SEEDS = Array.from({ length: Number(process.env.UNDO_RUNS ?? 4) }, (_, index) => FIRST + index);

function makeProject() {
  const files = { a: "one\r\ntwo\r\n", b: "\0\xff", "d/x": "x\n", "nested/n": "n\n", ".gitignore": "" };
  const workdir = tempDir(files);
  commitAll(join(workdir, "nested"));
  commitAll(workdir);
  git(workdir, "config", "core.autocrlf", "true");
  fs.appendFileSync(join(workdir, "a"), "stashed\r\n");
  git(workdir, "stash");
  fs.appendFileSync(join(workdir, "d/x"), "staged\n");
  git(workdir, "add", "d/x");
  return workdir;
}

/** Makes one random change, and marks any text that it writes. */
function change(workdir: string, random: (below: number) => number, mark: string, isCalm: boolean) {
  const pick = <A>(items: ReadonlyArray<A>) => items[random(items.length)]!;
  const [name, other] = [pick(NAMES), pick(NAMES)];
  const at = (path: string) => join(workdir, path);
  const statOf = (path: string) =>
    (dirname(path) === "." || statOf(dirname(path))?.isDirectory()
      ? fs.lstatSync(at(path), { throwIfNoEntry: false })
      : undefined) as fs.Stats | undefined;
  const makeDirectory = (path: string) => {
    if (path === "." || statOf(path)?.isDirectory()) return;
    fs.mkdirSync(clear(path));
  };
  const clear = (path: string): string => {
    makeDirectory(dirname(path));
    if (statOf(path)?.isDirectory()) fs.rmSync(at(path), { recursive: true });
    else if (statOf(path)) fs.unlinkSync(at(path));
    return at(path);
  };
  const isFile = statOf(name)?.isFile();
  const write = () =>
    fs.writeFileSync(isFile ? at(name) : clear(name), pick([`${mark}\n`, `${mark}\r\n`, `\0${mark}`]));
  const append = () => (isFile ? fs.appendFileSync(at(name), mark) : write());
  pick([
    write,
    write,
    append,
    append,
    () => statOf(name) && clear(name),
    () => fs.symlinkSync(pick(["a", "d", "nested", "nowhere"]), clear(name)),
    () => isFile && fs.chmodSync(at(name), pick([0o600, 0o644, 0o755])),
    () => isFile && !name.startsWith(other) && !other.startsWith(name) && fs.renameSync(at(name), clear(other)),
    () => !isCalm && fs.writeFileSync(at(".gitignore"), pick(["*.log\n", "", "d\n", "a\n*.log\n"])),
  ])();
}

const split = (tree: Record<string, string>, inGit: boolean) =>
  Object.fromEntries(Object.entries(tree).filter(([path]) => /(^|\/)\.git(\/|$)/.test(path) === inGit));

/** A turn or a rewind, and how things stood just before it. */
interface Point {
  readonly id: string;
  readonly files: Record<string, string>;
  readonly clock: number;
}

it.for(SEEDS)("nothing that a person wrote is lost, with seed %i", async (seed) => {
  const [random, workdir, base] = [randomFrom(seed), makeProject(), tempDir()];
  const repositories = split(treeOf(workdir), true);
  const filesOf = (directory = workdir) => split(treeOf(directory), false);
  let clock = 0;
  // With nobody else at work and nothing ignored, every rewind is exact.
  const isCalm = seed % 4 === 0;
  /** When each mark of a person's was written. */
  const marks = new Map<string, number>();
  const person = () => {
    if (isCalm) return;
    marks.set(`<person ${++clock}>`, clock);
    change(workdir, random, `<person ${clock}>`, false);
  };
  const agent = (): ScriptedStep => ({ wait: () => change(workdir, random, `<agent ${++clock}>`, isCalm) });
  const script = () => [agent(), agent(), ...(random(4) === 0 ? [{ tool: { name: "Wait" } }] : []), agent()];

  const open = (session: AgentSession, points: Array<Point>) => {
    onTestFinished(() => session.close());
    return { session, points };
  };
  const first = await createAgentSession({
    backend: scriptedBackend(script),
    profile: "ask",
    workdir,
    checkpoints: { dir: join(base, "kept") },
    transcriptStore: createMemoryTranscriptStore(),
    onPermissionRequest: async () => (person(), { decision: "allow" }),
  });
  const sessions = [open(first, [])];

  for (let step = 0; step < 24; step++) {
    const { session, points } = sessions[random(3) === 0 ? random(sessions.length) : sessions.length - 1]!;
    const [roll, files] = [random(12), filesOf()];
    const point = points.at(-1 - random(Math.min(points.length, random(2) === 0 ? 2 : 9) || 1));
    const now = { files, clock: ++clock };
    if (roll < 5 || point === undefined) {
      await session.run("Work");
      points.push({ id: session.lastTurn!.turnId, ...now });
    } else if (roll < 7) person();
    else if (roll < 9 && isCalm) {
      await using fork = await session.fork({ before: point.id, isolate: { dir: join(base, "copies") } });
      expect([filesOf(fork.workdir), filesOf()]).toEqual([point.files, files]);
    } else if (roll < 8) {
      const fork = await session.fork({ before: point.id });
      sessions.push(open(fork, points.slice(0, points.indexOf(point))));
      expect(filesOf()).toEqual(files);
    } else {
      const force = random(6) === 0;
      const { rewindId, restored, skipped } = await session.rewind(point.id, { force });
      points.push({ id: rewindId!, ...now });
      const after = filesOf();
      const text = (tree: object) => Object.values(tree).join();
      const lost = [...marks].filter(
        ([mark, at]) => at > point.clock && text(files).includes(mark) && !text(after).includes(mark),
      );
      if (!force) expect(lost).toEqual([]);

      const isFile = (path: string) => [files[path], after[path]].some((entry) => entry && entry !== "directory");
      const differing = Object.keys({ ...files, ...after }).filter(
        (path) => files[path] !== after[path] && isFile(path),
      );
      expect(restored).toEqual(differing.toSorted());

      if (isCalm) expect([skipped, after]).toEqual([[], point.files]);

      if (force || random(3) === 0) {
        const again = { files: after, clock: ++clock };
        points.push({ id: (await session.rewind(rewindId!)).rewindId!, ...again });
        expect(filesOf()).toEqual(files);
      }
    }
  }
  expect(split(treeOf(workdir), true)).toEqual(repositories);
});
