// What a rewind restores, and what it skips.
import * as Tree from "./tree.ts";

type Deltas = ReadonlyArray<Tree.Delta>;
type State = Tree.Entry | undefined;

/** What happened in one checkpoint. */
export interface Changes {
  readonly deltas: Deltas;
  /** For each part in which someone else may have been writing: what changed in it, and from then to the checkpoint's end. */
  readonly shared: ReadonlyArray<{ readonly during: Deltas; readonly afterwards: Deltas }>;
}

/** One path, as far as the checkpoints have been followed. */
interface History {
  /** What a rewind would put back. */
  target: State;
  latest: State;
  /** Each state that it has been in, and whether that may hold someone else's work. A later rewind can return to any. */
  readonly contested: Map<string, boolean>;
}

/** Whether going back from `entry` could lose someone else's work. */
const isContested = ({ target, contested }: History, entry: State): boolean =>
  !Tree.isSame(entry, target) && contested.get(Tree.stateOf(entry)) === true;

/** Adds a change to a history, and says whether it took the place of someone else's work. */
const follow = (history: History, { before, after }: Tree.Delta, isShared: boolean): boolean => {
  if (!Tree.isSame(before, history.latest)) {
    // Someone else has been here. If all before that has cancelled out, their work is the state to go back to.
    if (Tree.isSame(history.latest, history.target)) history.target = before;
    else history.contested.set(Tree.stateOf(before), true);
  }
  const [state, displaces] = [Tree.stateOf(after), isContested(history, before)];
  const cameFromElsewhere = after?.movedIn === true && before?.movedIn !== true;
  history.contested.set(state, isShared || cameFromElsewhere || (history.contested.get(state) ?? displaces));
  history.latest = after;
  return displaces;
};

/** A checkpoint's real changes, and the changes in it to files that someone else had written. */
interface Followed {
  readonly deltas: Deltas;
  readonly displaced: Deltas;
  /** What someone else may have removed. If they renamed it, the new name is theirs too. */
  readonly givenUp: ReadonlySet<string>;
}

const followAll = (histories: Map<string, History>, changes: Changes): Followed => {
  const changed = new Set(changes.shared.flatMap(({ during }) => during.map(({ path }) => path)));
  // What was out of sight for a wait may have changed in it.
  const wasUncaptured = Tree.uncapturedIn(changes.shared.flatMap((part) => [...part.during, ...part.afterwards]));
  const displaced = changes.shared.flatMap(({ afterwards }) =>
    Tree.known(afterwards).filter(({ path }) => changed.has(path)),
  );
  const deltas = Tree.known(changes.deltas);
  for (const delta of deltas) {
    const { path, before } = delta;
    const history = histories.get(path) ?? { target: before, latest: before, contested: new Map() };
    histories.set(path, history);
    if (follow(history, delta, changed.has(path) || wasUncaptured(path))) displaced.push(delta);
  }
  const removed = changes.shared.flatMap(({ during }) => during.filter(({ after }) => after === undefined));
  return { deltas, displaced, givenUp: new Set(removed.map(({ path }) => path)) };
};

/**
 * The paths that may hold the only copy of a file which the rewind does not bring back. If a turn removed such a file, any
 * that it wrote may be the same one, renamed and edited.
 */
const possibleRenames = (followed: ReadonlyArray<Followed>, skipped: Deltas): ReadonlySet<string> => {
  const stays = new Set(skipped.map(({ path }) => path));
  const renames = new Set<string>();
  for (const { deltas, displaced, givenUp } of followed) {
    const lost = [
      ...displaced,
      ...deltas.filter(({ path }) => (stays.has(path) && !givenUp.has(path)) || renames.has(path)),
    ].filter(({ before }) => Tree.hasContent(before) && before.id !== Tree.EMPTY_ID);
    const ids = new Set(lost.map(({ before }) => before?.id));
    const isAnyRemoved = lost.some(({ after }) => !Tree.hasContent(after));
    for (const { path, after } of deltas) {
      if (Tree.hasContent(after) && (isAnyRemoved || ids.has(after.id))) renames.add(path);
    }
  }
  return renames;
};

/** What the checkpoints took out of sight, or removed unseen, and is not as it was. No rewind can bring that back. */
const beyondReach = ({ checkpoints, overall, isProtected }: RewindFacts): ReadonlyArray<string> => {
  const differs = new Set(overall.flatMap(({ path, before }) => (before ? [path, ...Tree.ancestorsOf(path)] : [])));
  return checkpoints
    .flatMap(({ deltas }) => Tree.unseen(deltas, isProtected))
    .filter(({ path, before, after }) => before && (!after || Tree.isUncaptured(after)) && differs.has(path))
    .map(({ path }) => path);
};

/** All that decides a rewind. */
export interface RewindFacts {
  /** Oldest first. */
  readonly checkpoints: ReadonlyArray<Changes>;
  /** From the start of the first to `now`. */
  readonly overall: Deltas;
  readonly now: Tree.Tree;
  readonly isProtected: (delta: Tree.Delta) => boolean;
  readonly force: boolean;
}

/** The deltas that undo the checkpoints, and the files that are left as they are. */
export const decideRewind = (
  facts: RewindFacts,
): { readonly deltas: Deltas; readonly skipped: ReadonlyArray<string> } => {
  const { now, isProtected, force } = facts;
  const histories = new Map<string, History>();
  const followed = facts.checkpoints.map((changes) => followAll(histories, changes));

  const wasUncaptured = Tree.uncapturedIn(facts.overall);
  const [wanted, skipped]: [Array<Tree.Delta>, Array<Tree.Delta>] = [[], []];
  for (const [path, history] of histories) {
    const { target, latest } = history;
    const delta = { path, before: now.get(path), after: target };
    if (Tree.isSame(latest, target) || Tree.isSame(delta.before, target)) continue;
    const isOurs = Tree.isSame(delta.before, latest) && !isContested(history, latest);
    if ((isOurs || force) && !isProtected(delta) && !wasUncaptured(path)) wanted.push(delta);
    else skipped.push({ ...delta, before: latest });
  }

  const formerly = new Map(
    facts.overall.flatMap(({ path, before }) => (Tree.isDirectory(before) ? [[path, before]] : [])),
  );
  // Each file that stays can keep another from coming back.
  for (let rest: Deltas = wanted; ;) {
    const { deltas, blocked } = Tree.fit(now, rest, (path) => formerly.get(path)?.mode);
    const renames = force ? new Set() : possibleRenames(followed, [...skipped, ...blocked]);
    const isHeld = ({ path, before }: Tree.Delta) => renames.has(path) && Tree.hasContent(before);
    if (!rest.some(isHeld)) {
      const left = [...skipped, ...blocked].filter(Tree.isOfFile).map(({ path }) => path);
      const restored = new Set(deltas.map(({ path }) => path));
      const lost = beyondReach(facts).filter((path) => !restored.has(path));
      return { deltas, skipped: [...new Set([...left, ...lost])].toSorted() };
    }
    for (const delta of rest) if (isHeld(delta)) skipped.push(delta);
    rest = rest.filter((delta) => !isHeld(delta));
  }
};
