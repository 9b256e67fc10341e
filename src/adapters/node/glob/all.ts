import { type Dirent, readdirSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { isAbsolute, posix, relative, resolve, sep } from "node:path";
import * as PathFilter from "effect/PathFilter";
import { matcherOf, widened } from "./extended.ts";

interface Options {
  readonly cwd: string;
  readonly ignore?: ReadonlyArray<string> | undefined;
  readonly signal?: AbortSignal | undefined;
}

const withSlashes = (path: string): string => path.replaceAll(sep, "/");

/** A pattern that starts with `!` only excludes, and so selects nothing by itself. */
const selects = (pattern: string): boolean => pattern !== "" && !/^!(?!\()/.test(pattern);

/** Splits a pattern into the directory that it starts with, and the rest. */
const anchor = (pattern: string, cwd: string) => {
  const segments = posix.normalize(pattern).replace(/\/$/, "").split("/");
  const end = segments.findIndex((segment) => /[*?[{(\\]/.test(segment));
  const base = segments.slice(0, end).join("/") || (isAbsolute(pattern) ? "/" : ".");
  return { base: resolve(cwd, base), rest: segments.slice(end).join("/") };
};

/** Where a search starts, and what it takes from each directory's entries: files that match, and directories to enter. */
const plan = (pattern: string, { cwd, ignore = [] }: Options) => {
  const { base, rest } = anchor(pattern, cwd);
  const [wanted, { matcher }] = [matcherOf(rest), PathFilter.include(widened(rest), { dot: true })];
  const unwanted = ignore.filter(selects).map((entry) => {
    const anchored = anchor(entry, cwd);
    return { ...anchored, matches: matcherOf(anchored.rest) };
  });

  const sift = (directory: string, entries: ReadonlyArray<Dirent>) => {
    const from = (root: string) => {
      const way = withSlashes(relative(root, directory));
      return (name: string) => (way === "" ? name : `${way}/${name}`);
    };
    const [fromBase, fromCwd] = [from(base), from(cwd)];
    const rules = unwanted.map((rule) => ({ ...rule, path: from(rule.base) }));
    const kept = entries.filter(({ name }) => !rules.some(({ matches, path }) => matches(path(name))));
    return {
      files: kept.filter((entry) => entry.isFile() && wanted(fromBase(entry.name))).map(({ name }) => fromCwd(name)),
      below: kept
        .filter((entry) => entry.isDirectory() && (matcher.matchesBelow?.(fromBase(entry.name)) ?? true))
        .map(({ name }) => resolve(directory, name)),
    };
  };
  return { base, sift };
};

/** Every regular file that matches, relative to `cwd`. A pattern may be absolute, or start with `..`. */
export const globAll = async (pattern: string, options: Options): Promise<ReadonlyArray<string>> => {
  if (!selects(pattern)) return [];
  const { base, sift } = plan(pattern, options);
  const walk = async (directory: string): Promise<ReadonlyArray<string>> => {
    if (options.signal?.aborted) return [];
    const { files, below } = sift(directory, await readdir(directory, { withFileTypes: true }).catch(() => []));
    return [files, ...(await Promise.all(below.map(walk)))].flat();
  };
  return walk(base);
};

const entriesOf = (directory: string): ReadonlyArray<Dirent> => {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
};

/** `globAll`, blocking. */
export const globAllSync = (pattern: string, options: Options): ReadonlyArray<string> => {
  if (!selects(pattern)) return [];
  const { base, sift } = plan(pattern, options);
  const walk = (directory: string): ReadonlyArray<string> => {
    const { files, below } = sift(directory, entriesOf(directory));
    return [...files, ...below.flatMap(walk)];
  };
  return walk(base);
};
