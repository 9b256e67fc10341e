// What a rewind restores, and what it skips.
import { type Delta, type Entry, fit, isOfFile, isSame, known, stateOf, type Tree, uncapturedIn } from "./tree.ts";

/** What happened in one checkpoint. */
export interface Changes {
  readonly deltas: ReadonlyArray<Delta>;
  /** Whether someone else may have changed a path meanwhile. */
  readonly isShared: (path: string) => boolean;
}

/** One path, as far as the checkpoints have been followed. */
interface History {
  /** What a rewind would put back. */
  target: Entry | undefined;
  latest: Entry | undefined;
  /** Each state that it has been in, and whether that may hold someone else's work. A later rewind can return to any. */
  readonly contested: Map<string, boolean>;
}

/** Whether going back from `entry` could lose someone else's work. */
const isContested = ({ target, contested }: History, entry: Entry | undefined): boolean =>
  !isSame(entry, target) && contested.get(stateOf(entry)) === true;

const follow = (history: History, { before, after }: Delta, isShared: boolean): void => {
  if (!isSame(before, history.latest)) {
    // Someone else has been here. If all before that has cancelled out, their work is the state to go back to.
    if (isSame(history.latest, history.target)) history.target = before;
    else history.contested.set(stateOf(before), true);
  }
  const state = stateOf(after);
  history.contested.set(state, isShared || (history.contested.get(state) ?? isContested(history, before)));
  history.latest = after;
};

/** All that decides a rewind. */
export interface RewindFacts {
  /** Oldest first. */
  readonly checkpoints: ReadonlyArray<Changes>;
  /** From the start of the first to `now`. */
  readonly overall: ReadonlyArray<Delta>;
  readonly now: Tree;
  readonly isProtected: (delta: Delta) => boolean;
  readonly force: boolean;
}

/** The deltas that undo the checkpoints, and the files that are left as they are. */
export const decideRewind = ({
  checkpoints,
  overall,
  now,
  isProtected,
  force,
}: RewindFacts): { readonly deltas: ReadonlyArray<Delta>; readonly skipped: ReadonlyArray<string> } => {
  const histories = new Map<string, History>();
  for (const { deltas, isShared } of checkpoints) {
    for (const delta of known(deltas)) {
      const history = histories.get(delta.path) ?? { target: delta.before, latest: delta.before, contested: new Map() };
      histories.set(delta.path, history);
      follow(history, delta, isShared(delta.path));
    }
  }

  const wasUncaptured = uncapturedIn(overall);
  const [wanted, skipped]: [Array<Delta>, Array<Delta>] = [[], []];
  for (const [path, history] of histories) {
    const delta = { path, before: now.get(path), after: history.target };
    if (isSame(history.latest, history.target) || isSame(delta.before, delta.after)) continue;
    const isOurs = isSame(delta.before, history.latest) && !isContested(history, history.latest);
    if ((isOurs || force) && !isProtected(delta) && !wasUncaptured(path)) wanted.push(delta);
    else skipped.push({ ...delta, before: history.latest });
  }
  const { deltas, blocked } = fit(now, wanted);
  const left = [...skipped, ...blocked].filter(isOfFile);
  return { deltas, skipped: left.map(({ path }) => path).toSorted() };
};
