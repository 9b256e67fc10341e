import { expect, it } from "vitest";
import { type Changes, decideRewind } from "../../../src/domain/changes/rewind.ts";
import type { Delta, Entry, Tree } from "../../../src/domain/changes/tree.ts";
import { randomFrom } from "../../support/seeded.ts";

const NAMES = ["a", "b", "c"];

const compare = (from: Tree, to: Tree): Array<Delta> =>
  NAMES.map((path) => ({ path, before: from.get(path), after: to.get(path) })).filter(
    (d) => d.before?.id !== d.after?.id,
  );

/** One random history. A file's id is its text, and the marks that a person wrote are numbers. */
function play(seed: number) {
  const random = randomFrom(seed);
  let now = new Map<string, Entry>();
  let clock = 0;
  const story: Array<string> = [];
  const text = (tree: Tree) => [...tree].map(([path, { id }]) => `${path}=${id}`).join(" ");
  const marksIn = (tree: Tree) => text(tree).match(/<\d+>/g) ?? [];
  /** A file that is renamed and edited while another takes its old name cannot be told from two that were rewritten. */
  const vacated = new Set<string>();
  const change = (mark: string) => {
    const [name, other] = [NAMES[random(3)]!, NAMES[random(3)]!];
    const [roll, old] = [random(5), now.get(name)?.id];
    const [to, id] = [roll < 2 ? name : other, [mark, (old ?? "") + mark, (old ?? "") + mark, old][roll]];
    if (vacated.has(to)) return;
    now = new Map(now);
    now.delete(name);
    if (id !== undefined) now.set(to, { kind: "file", mode: 0o644, id });
    if (id !== undefined && to !== name) vacated.add(name);
    story.push(`${mark}: ${text(now)}`);
  };
  const agent = () => change(`[agent ${++clock}]`);
  /** What a person has deleted a copy of, they no longer need. */
  const discarded = new Set<string>();
  const person = () => {
    const before = now;
    change(`<${++clock}>`);
    const count = (tree: Tree, mark: string) => text(tree).split(mark).length;
    for (const mark of marksIn(before)) if (count(now, mark) < count(before, mark)) discarded.add(mark);
  };

  const points: Array<Changes & { from: Tree; clock: number }> = [];
  for (let step = 0; step < 14; step++) {
    const [roll, from, started] = [random(10), now, ++clock];
    vacated.clear();
    if (roll < 3) person();
    else if (roll < 7 || points.length === 0) {
      story.push(`point ${points.length}`);
      agent();
      const waits = Array.from({ length: Math.max(0, random(6) - 3) }, () => {
        const [before, after] = [now, (person(), now)];
        agent();
        return { before, after };
      });
      const shared = waits.map(({ before, after }) => ({
        during: compare(before, after),
        afterwards: compare(after, now),
      }));
      points.push({ from, clock: started, deltas: compare(from, now), shared });
      story.push("end");
    } else {
      const [index, force] = [random(points.length), random(5) === 0];
      const checkpoints = points.slice(index);
      const overall = compare(checkpoints[0]!.from, now);
      const { deltas } = decideRewind({ checkpoints, overall, now, force, isProtected: () => false });
      now = new Map(now);
      for (const { path, after } of deltas) {
        if (after) now.set(path, after);
        else now.delete(path);
      }
      story.push(`point ${points.length} rewinds to ${index}${force ? " by force" : ""}: ${text(now)}`);
      points.push({ from, clock: started, deltas, shared: [] });
      const marks = marksIn(from).filter((mark) => !discarded.has(mark));
      const lost = marks.filter((mark) => parseInt(mark.slice(1)) > checkpoints[0]!.clock && !text(now).includes(mark));
      if (!force && lost.length > 0) return [...story, `lost ${lost.join()}`];
    }
  }
  return undefined;
}

it("no history of turns, waits, renames and rewinds loses what a person wrote after the point that is gone back to", () => {
  const failures = Array.from({ length: Number(process.env.UNDO_RUNS ?? 5000) }, (_, seed) => play(seed)).filter(
    (story) => story !== undefined,
  );
  expect([failures.length, failures.toSorted((a, b) => a.length - b.length).slice(0, 3)]).toEqual([0, []]);
});
