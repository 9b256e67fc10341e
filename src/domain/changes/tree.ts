// What a snapshot holds, and how two of them differ.

/** What is at a path. What is `uncaptured` is ignored, hidden, too large, unreadable or no file, as is all below it. */
export interface Entry {
  readonly kind: "file" | "link" | "directory" | "uncaptured";
  /** The permission bits of a file or a directory. */
  readonly mode: number;
  /** Git's id for the content of a file or the target of a link. */
  readonly id: string;
  /** It was moved here from where no snapshot had it, such as an ignored name. Deleting it would undo more than that. */
  readonly movedIn?: true;
}

/** A snapshot's entries, by their relative paths. */
export type Tree = ReadonlyMap<string, Entry>;

/** One path's change. It is missing at the end that has no entry. */
export interface Delta {
  readonly path: string;
  readonly before: Entry | undefined;
  readonly after: Entry | undefined;
}

/** The id of no bytes, which stands in for the content of what has none. */
export const EMPTY_ID = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
export const UNCAPTURED: Entry = { kind: "uncaptured", mode: 0, id: EMPTY_ID };
export const directoryEntry = (mode = 0o755): Entry => ({ kind: "directory", mode, id: EMPTY_ID });

export const isDirectory = (entry: Entry | undefined): boolean => entry?.kind === "directory";
export const isUncaptured = (entry: Entry | undefined): boolean => entry?.kind === "uncaptured";
export const hasContent = (entry: Entry | undefined): entry is Entry & { readonly kind: "file" | "link" } =>
  entry?.kind === "file" || entry?.kind === "link";

/** Equal for entries that do not differ. A directory's mode serves only to make it again. */
export const stateOf = (entry: Entry | undefined): string =>
  hasContent(entry) ? `${entry.kind} ${entry.mode} ${entry.id}` : (entry?.kind ?? "missing");
export const isSame = (a: Entry | undefined, b: Entry | undefined): boolean => stateOf(a) === stateOf(b);

/** Users are told of files and links. Directories come and go with them. */
export const isOfFile = ({ before, after }: Delta): boolean => hasContent(before) || hasContent(after);

export const byPath = (a: Delta, b: Delta): number => (a.path < b.path ? -1 : Number(a.path > b.path));
export const inverse = ({ path, before, after }: Delta): Delta => ({ path, before: after, after: before });

/** The directories above a relative path, outermost first. */
export const ancestorsOf = (path: string): ReadonlyArray<string> =>
  Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index));

/** Tells whether a path was uncaptured at either end of these deltas. */
export const uncapturedIn = (deltas: ReadonlyArray<Delta>): ((path: string) => boolean) => {
  const roots = new Set(deltas.filter((d) => isUncaptured(d.before) || isUncaptured(d.after)).map(({ path }) => path));
  return (path) => roots.size > 0 && [path, ...ancestorsOf(path)].some((each) => roots.has(each));
};

/** The real changes among deltas. A file that comes into sight was not added, nor one that leaves it deleted. */
export const known = (deltas: ReadonlyArray<Delta>): ReadonlyArray<Delta> => {
  const wasUncaptured = uncapturedIn(deltas);
  return deltas.filter(({ path, before, after }) => !isSame(before, after) && !wasUncaptured(path));
};

/**
 * The outermost paths that are uncaptured at just one end, and so no part of `known`. Protected ones are left out: what
 * comes and goes there unseen is the sandbox's placeholders.
 */
export const unseen = (deltas: ReadonlyArray<Delta>, isProtected: (delta: Delta) => boolean): ReadonlyArray<Delta> =>
  deltas.filter((delta) => isUncaptured(delta.before) !== isUncaptured(delta.after) && !isProtected(delta));

/** What several spans did together: each path from before its first change to after its last. */
export const combine = (spans: ReadonlyArray<ReadonlyArray<Delta>>): ReadonlyArray<Delta> => {
  const paths = new Map<string, Delta>();
  for (const delta of spans.flatMap(known))
    paths.set(delta.path, { ...(paths.get(delta.path) ?? delta), after: delta.after });
  return known([...paths.values()]).toSorted(byPath);
};

/**
 * Splits the deltas that are wanted of `tree` into those that can be made and those that are blocked. Nothing goes where
 * something is uncaptured, below a file or a link, or in place of a directory that still holds anything. A directory that
 * is merely unwanted stays for as long as it is needed, and a missing one is made.
 */
export const fit = (
  tree: Tree,
  wanted: ReadonlyArray<Delta>,
  modeOf: (directory: string) => number | undefined = () => undefined,
): { readonly deltas: ReadonlyArray<Delta>; readonly blocked: ReadonlyArray<Delta> } => {
  const deltas = new Map<string, Delta>();
  const blocked: Array<Delta> = [];
  const at = (path: string) => (deltas.has(path) ? deltas.get(path)?.after : tree.get(path));

  for (const delta of wanted.toSorted(byPath)) {
    const above = ancestorsOf(delta.path);
    const hasRoom = delta.after === undefined || above.every((path) => at(path) === undefined || isDirectory(at(path)));
    if (!hasRoom || [delta.path, ...above].some((path) => isUncaptured(tree.get(path)))) {
      blocked.push(delta);
      continue;
    }
    deltas.set(delta.path, delta);
    for (const path of delta.after === undefined ? [] : above)
      if (at(path) === undefined)
        deltas.set(path, { path, before: tree.get(path), after: directoryEntry(modeOf(path)) });
  }

  const needed = new Set([...tree.keys()].filter((path) => at(path) !== undefined).flatMap(ancestorsOf));
  for (const delta of deltas.values()) {
    if (!needed.has(delta.path) || isDirectory(delta.after)) continue;
    deltas.delete(delta.path);
    if (delta.after !== undefined) blocked.push(delta);
  }
  return { deltas: known([...deltas.values()]).toSorted(byPath), blocked };
};

/**
 * Deltas as steps that are each atomic: removals from the inside out, then the rest from the outside in. After any number
 * of them, the inverses of those that show as made, in reverse, lead back to the start.
 */
export const stepsOf = (deltas: ReadonlyArray<Delta>): ReadonlyArray<Delta> => {
  const sorted = deltas.toSorted(byPath);
  const isReplaced = ({ before, after }: Delta) => hasContent(before) && hasContent(after);
  const removals = sorted.filter((delta) => delta.before !== undefined && !isReplaced(delta));
  const writes = sorted.filter(({ after }) => after !== undefined);
  return [
    ...removals.toReversed().map((delta) => ({ ...delta, after: undefined })),
    ...writes.map((delta) => (isReplaced(delta) ? delta : { ...delta, before: undefined })),
  ];
};
