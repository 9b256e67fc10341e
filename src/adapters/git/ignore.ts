// What git would ignore, worked out without running it in the user's repository.
import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import * as IgnoreFile from "effect/IgnoreFile";
import * as PathFilter from "effect/PathFilter";
import { ancestorsOf } from "../../domain/changes/tree.ts";
import { idOf, isUnchanged, readOptional, type Stamp, stampOf } from "./io.ts";

const MAX_INDEX_BYTES = 256 * 1024 * 1024;

/** The rules that hold in one directory. */
export interface Rules {
  /** Changes whenever the patterns do. */
  readonly key: string;
  readonly filter: () => PathFilter.PathFilter;
  /** The directory's path in its repository, ending in a slash unless it is the top. */
  readonly scope: string;
  /** Whether the repository tracks this path or one below it. No pattern ignores that. */
  readonly isTracked: (path: string) => boolean;
}

/** Reads the paths in a git index. */
export type ReadIndex = (index: Buffer, hashBytes: number) => ReadonlyArray<string>;

/** The rules of the repository whose top is this directory, if it is one. */
export type Repositories = (top: string) => Rules | undefined;

const NONE: Rules = { key: "", filter: () => PathFilter.empty, scope: "", isTracked: () => false };

const readText = (path: string): string => new TextDecoder().decode(readOptional(path)).replaceAll("\r\n", "\n");

const extend = (rules: Rules, file: string): Rules => {
  const source = readText(file);
  if (source === "") return rules;
  const scope = rules.scope.slice(0, -1) || undefined;
  let filter: PathFilter.PathFilter | undefined;
  return {
    ...rules,
    key: idOf(Buffer.from([rules.key, scope, source].join("\0"))),
    filter: () => (filter ??= PathFilter.concat(rules.filter(), IgnoreFile.gitignore(source, { scope }))),
  };
};

export const withIgnoreFile = (rules: Rules, directory: string): Rules => extend(rules, join(directory, ".gitignore"));

export const below = (rules: Rules, name: string): Rules => ({ ...rules, scope: `${rules.scope}${name}/` });

export const matches = ({ filter, scope }: Rules, name: string, directory: boolean): boolean =>
  PathFilter.excludes(filter(), scope + name, { directory });

const realOf = (path: string): string => (fs.existsSync(path) ? fs.realpathSync(path) : path);

/** Finds repositories, and remembers what each tracks until its index changes. */
export const makeRepositories = (readIndex: ReadIndex): Repositories => {
  const known = new Map<string, { readonly stamp: Stamp | undefined; readonly paths: ReadonlySet<string> }>();

  const trackedIn = (gitDir: string): ReadonlySet<string> => {
    const since = Date.now();
    const stat = fs.statSync(join(gitDir, "index"), { throwIfNoEntry: false });
    const last = known.get(gitDir);
    if (stat === undefined) return new Set();
    if (last !== undefined && isUnchanged(last.stamp, stat)) return last.paths;
    // A split index keeps most of its entries in a shared file.
    const files = fs.readdirSync(gitDir).filter((name) => /^(index$|sharedindex\.)/.test(name));
    const paths = new Set<string>();
    for (const index of files.map((name) => readOptional(join(gitDir, name), MAX_INDEX_BYTES))) {
      // Only the configuration says how long the ids are. Read with the wrong length, the first path is not as long as it says.
      const short = readIndex(index, 20);
      const isShort = short[0] === undefined || (index.readUInt16BE(72) & 0xfff) === Buffer.byteLength(short[0]);
      for (const path of isShort ? short : readIndex(index, 32)) {
        paths.add(path);
        if (!paths.has(dirname(path))) for (const above of ancestorsOf(path)) paths.add(above);
      }
    }
    known.set(gitDir, { stamp: stampOf(stat, since), paths });
    return paths;
  };

  return (top) => {
    // In a worktree or a submodule, `.git` is a file that says where the rest is.
    const gitDir = realOf(resolve(top, /^gitdir: (.+)/.exec(readText(join(top, ".git")))?.[1] ?? ".git"));
    if (!fs.existsSync(join(gitDir, "HEAD"))) return undefined;
    const shared = resolve(gitDir, readText(join(gitDir, "commondir")).trim());
    let tracked: ReadonlySet<string> | undefined;
    const isTracked = (path: string) => (tracked ??= trackedIn(gitDir)).has(path);
    return extend({ ...NONE, isTracked }, realOf(join(shared, "info/exclude")));
  };
};

/** The rules that reach a directory from the repository that it is in, without its own ignore file. */
export const inheritedBy = (directory: string, repositories: Repositories): Rules => {
  const inherited = (path: string): Rules | undefined => {
    const [own, parent, name] = [repositories(path), dirname(path), basename(path)];
    if (own !== undefined || parent === path) return own;
    const outer = inherited(parent);
    if (outer === undefined) return undefined;
    const rules = withIgnoreFile(outer, parent);
    // Whoever works in an ignored directory means its files to count.
    return below(
      matches(rules, name, true) ? { ...NONE, scope: rules.scope, isTracked: rules.isTracked } : rules,
      name,
    );
  };
  return inherited(directory) ?? NONE;
};
