import { readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { isWithinRoots } from "../../domain/permissions/paths.ts";

/** A real directory, and where its copy is. */
export interface Region {
  readonly from: string;
  readonly to: string;
}

/** How many dangling links are followed in a row. */
const MAX_LINKS = 8;
const MAX_FILE_BYTES = 16 * 1024 * 1024;

export const isWithin = (path: string, directory: string): boolean => isWithinRoots(path, [directory]);

/** Where a path of the region is in its copy. */
export const translate = ({ from, to }: Region, path: string): string => join(to, relative(from, path));

/** Nearest first. */
export const ancestorsOf = (path: string): ReadonlyArray<string> =>
  dirname(path) === path ? [] : [dirname(path), ...ancestorsOf(dirname(path))];

const SEPARATOR = Buffer.from(sep);

/** `join` for bytes, since a name need not be UTF-8. */
export const below = (directory: Buffer, name: Buffer): Buffer => Buffer.concat([directory, SEPARATOR, name]);

const attempt = <A>(read: () => A): A | undefined => {
  try {
    return read();
  } catch {
    return undefined;
  }
};

/** Where a write to `path` would land. It starts at `base` if it is relative, and need not exist. */
export const destinationOf = (path: string, base = "", links = 0): string => {
  // `join` would cancel a link against the `..` after it.
  const whole = isAbsolute(path) ? path : base + sep + path;
  const real = attempt(() => realpathSync.native(whole));
  if (real !== undefined || dirname(whole) === whole) return real ?? whole;
  const parent = destinationOf(dirname(whole), "", links);
  const target = links < MAX_LINKS ? attempt(() => readlinkSync(join(parent, basename(whole)))) : undefined;
  return target === undefined ? join(parent, basename(whole)) : destinationOf(target, parent, links + 1);
};

/** A file's text, unless it is missing, huge, or something such as a pipe that would block the read. */
export const readSmallFile = (path: string, encoding: BufferEncoding = "utf8"): string | undefined =>
  attempt(() => {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() && stats.size <= MAX_FILE_BYTES ? readFileSync(path, encoding) : undefined;
  });

/** What a link of the tree must hold in the copy, to lead to the same file and never back into the tree. */
export const retarget = (tree: Region, link: string, target: string): string => {
  const directory = dirname(link);
  // A `..` after a name could climb out of wherever that name leads.
  const names = target.split(/[\\/]/);
  const climb = names.slice(0, names.lastIndexOf("..") + 1);
  const staysInside =
    !isAbsolute(target) && climb.every((name) => name === "..") && isWithin(join(directory, ...climb), tree.from);
  if (staysInside) return target;
  const destination = destinationOf(target, directory);
  if (isWithin(destination, tree.from)) return relative(directory, destination) || ".";
  // The tree could be reached through any directory above it.
  if (isWithin(tree.from, destination)) return relative(directory, dirname(tree.from));
  return isAbsolute(target) && !isWithin(target, tree.from) ? target : destination;
};
