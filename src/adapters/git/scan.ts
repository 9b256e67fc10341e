/**
 * Finds what has changed in a directory since its index was last brought up to date. `git add` cannot do this: it stops
 * at a nested repository, hangs on a `.gitignore` that is a pipe, and takes an unreadable directory for an empty one.
 */
import * as fs from "node:fs";
import { sep } from "node:path";
import { setImmediate } from "node:timers/promises";
import { directoryEntry, type Entry, isDirectory, isSame, UNCAPTURED } from "../../domain/changes/tree.ts";
import { below, inheritedBy, matches, type Repositories, type Rules, withIgnoreFile } from "./ignore.ts";
import { codeOf, idOf, isUnchanged, readRegular, type Stamp, stampOf, statOf, TICK_MS } from "./io.ts";
import type { Edit } from "./objects.ts";

/** What is known of one name. */
export interface IndexNode {
  /** What the last snapshot has. */
  entry: Entry | undefined;
  /** While this holds, a file's content or a directory's names need not be read again. */
  stamp: Stamp | undefined;
  /** Tells a file that was renamed from one that is new. */
  ino: number | undefined;
  children: Map<string, IndexNode> | undefined;
  /** The rules by which `isMatched` was judged, and whether as a directory. */
  judgedBy: string | undefined;
  judgedAsDirectory: boolean;
  isMatched: boolean;
}

export const emptyIndex = (): IndexNode => ({
  entry: undefined,
  stamp: undefined,
  ino: undefined,
  children: undefined,
  judgedBy: undefined,
  judgedAsDirectory: false,
  isMatched: false,
});

export interface ScanOptions {
  /** Real paths. */
  readonly hidden: ReadonlySet<string>;
  readonly unignored: ReadonlySet<string>;
  readonly maxFileBytes: number;
  /** When this scan began, and when the last one did. */
  readonly since: number;
  readonly previously: number | undefined;
  readonly repositories: Repositories;
  readonly signal: AbortSignal;
}

/** How long the scan holds the event loop at a time. */
const SLICE_MS = 10;
/** What is there but cannot be read. Any other failure fails the capture. */
const UNREADABLE = new Set(["EACCES", "EPERM", "ELOOP", "ENAMETOOLONG"]);

/** The entry of a file or a link, and its content. Anything else is uncaptured. */
export const readEntry = (path: string, stat: fs.Stats, limit: number): readonly [Entry, Uint8Array?] => {
  const isLink = stat.isSymbolicLink();
  const bytes = isLink ? fs.readlinkSync(path, "buffer") : stat.isFile() ? readRegular(path, limit) : undefined;
  if (bytes === undefined) return [UNCAPTURED];
  return [{ kind: isLink ? "link" : "file", mode: isLink ? 0 : stat.mode & 0o777, id: idOf(bytes) }, bytes];
};

/** Gives the edits, and updates the index as it goes. If they are not all kept, the index is of no more use. */
export async function* scan(directory: string, index: IndexNode, options: ScanOptions): AsyncGenerator<Edit> {
  const { unignored, maxFileBytes, since, previously = 0, repositories, signal } = options;
  const hidden = new Set([...options.hidden].filter((path) => path.startsWith(directory + sep)));
  const edits: Array<Edit> = [];

  /** The files of the last snapshot by their inodes, each with whether it was moved in. It is filled only if need be. */
  const inodes = new Map<number, boolean>();
  let hasAllInodes = false;
  const note = ({ ino, entry }: IndexNode): void => {
    if (ino !== undefined && !inodes.has(ino)) inodes.set(ino, entry?.movedIn === true);
  };
  const noteAll = (node: IndexNode): void => {
    note(node);
    node.children?.forEach(noteAll);
  };

  /** A file that is older than the last snapshot, and yet was not in it, has been moved in from out of sight. */
  const isMovedIn = (node: IndexNode, { ino, birthtimeMs }: fs.Stats): boolean => {
    if (birthtimeMs <= 0 || birthtimeMs >= previously - TICK_MS) return false;
    if (node.ino === ino) return node.entry?.movedIn === true;
    if (!hasAllInodes) noteAll(index);
    hasAllInodes = true;
    return inodes.get(ino) ?? true;
  };

  const set = (node: IndexNode, path: string, entry: Entry | undefined): void => {
    const before = node.entry;
    if (!isSame(before, entry) || before?.mode !== entry?.mode || before?.movedIn !== entry?.movedIn)
      edits.push({ path, before, after: entry });
    note(node);
    node.ino = undefined;
    node.entry = entry;
    if (isDirectory(entry)) return;
    for (const [name, child] of node.children ?? []) set(child, `${path}/${name}`, undefined);
    node.children = node.stamp = undefined;
  };

  const list = (node: IndexNode, prefix: string, full: string, stat: fs.Stats): void => {
    if (node.children !== undefined && isUnchanged(node.stamp, stat)) return;
    const children = new Map(fs.readdirSync(full).map((name) => [name, node.children?.get(name) ?? emptyIndex()]));
    for (const [name, child] of node.children ?? []) if (!children.has(name)) set(child, prefix + name, undefined);
    node.children = children;
    node.stamp = stampOf(stat, since);
  };

  const isIgnored = (node: IndexNode, prefix: string, name: string, rules: Rules, asDirectory: boolean): boolean => {
    if (node.judgedBy !== rules.key || node.judgedAsDirectory !== asDirectory) {
      node.isMatched = matches(rules, name, asDirectory);
      node.judgedBy = rules.key;
      node.judgedAsDirectory = asDirectory;
    }
    return node.isMatched && !unignored.has(prefix + name) && !rules.isTracked(rules.scope + name);
  };

  const visit = (node: IndexNode, prefix: string, name: string, full: string, rules: Rules): void => {
    // A name that is not UTF-8 cannot be spelled.
    if (name.includes("\ufffd")) return set(node, prefix + name, UNCAPTURED);
    const stat = statOf(full);
    if (stat === undefined) return set(node, prefix + name, undefined);
    const asDirectory = stat.isDirectory();
    const isLeftOut = (name.length === 4 && name.toLowerCase() === ".git") || (hidden.size > 0 && hidden.has(full));
    if (isLeftOut || isIgnored(node, prefix, name, rules, asDirectory) || (stat.size > maxFileBytes && stat.isFile()))
      return set(node, prefix + name, UNCAPTURED);
    if (asDirectory) {
      list(node, `${prefix}${name}/`, full, stat);
      return set(node, prefix + name, directoryEntry(stat.mode & 0o777));
    }
    if (isUnchanged(node.stamp, stat)) return;
    const [entry, bytes] = readEntry(full, stat, maxFileBytes);
    if (bytes !== undefined && entry.id !== node.entry?.id) edits.push(bytes);
    set(node, prefix + name, bytes !== undefined && isMovedIn(node, stat) ? { ...entry, movedIn: true } : entry);
    if (bytes !== undefined) [node.ino, node.stamp] = [stat.ino, stampOf(stat, since)];
  };

  list(index, "", directory, fs.statSync(directory));
  const pending = [{ node: index, prefix: "", full: directory, outer: inheritedBy(directory, repositories) }];
  let [visited, pauseAt] = [0, performance.now() + SLICE_MS];
  for (const { node, prefix, full, outer } of pending) {
    // A repository's rules end where another begins.
    const own = (prefix !== "" && node.children?.has(".git") && repositories(full)) || outer;
    const rules = node.children?.has(".gitignore") ? withIgnoreFile(own, full) : own;
    for (const [name, child] of node.children ?? []) {
      const inner = full + sep + name;
      try {
        visit(child, prefix, name, inner, rules);
      } catch (error) {
        const code = codeOf(error) ?? "";
        // What has vanished in mid-look may be back in a moment, as when an editor saves.
        if (!UNREADABLE.has(code) && code !== "ENOENT" && code !== "ENOTDIR") throw error;
        set(child, prefix + name, UNCAPTURED);
      }
      if (child.children)
        pending.push({ node: child, prefix: `${prefix}${name}/`, full: inner, outer: below(rules, name) });
      if (edits.length > 0) yield* edits.splice(0);
      if (++visited % 64 > 0 || performance.now() < pauseAt) continue;
      await setImmediate(undefined, { signal });
      pauseAt = performance.now() + SLICE_MS;
    }
  }
  yield* edits;
  // If it has gone meanwhile, its files only seem deleted.
  if (fs.realpathSync(directory) !== directory) throw new Error(`${directory} has been replaced by a link.`);
}
