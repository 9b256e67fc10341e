import type { AccessPolicy } from "./sandbox.ts";

// A backslash separates only after a drive or a share: anywhere else it is a letter of a POSIX name.
const WINDOWS_ROOT = /^(?:[A-Za-z]:[\\/]|\\\\[^\\/]+[\\/][^\\/]+[\\/]?)/;

/** Whether `path` starts at a root: `/`, a drive such as `C:\`, or a share such as `\\host\share`. */
export const isAbsolutePath = (path: string): boolean => path.startsWith("/") || WINDOWS_ROOT.test(path);

/** `path` without `.`, `..` and spare separators. It reads no file system, so it follows no link. */
export const normalizePath = (path: string): string => {
  const drive = WINDOWS_ROOT.exec(path)?.[0];
  const root = drive?.replaceAll("/", "\\").replace(/\\?$/, "\\") ?? (path.startsWith("/") ? "/" : "");
  const names: Array<string> = [];
  for (const name of drive === undefined ? path.split("/") : path.slice(drive.length).split(/[\\/]/)) {
    if (name === "" || name === ".") continue;
    if (name !== "..") names.push(name);
    else if (names.length > 0 && names.at(-1) !== "..") names.pop();
    else if (root === "") names.push(name);
  }
  return root + names.join(drive === undefined ? "/" : "\\") || ".";
};

// A form in which a path starts with each of its ancestors, and with nothing else.
const comparable = (path: string): string => {
  // Most paths are normal already.
  if (/^(?:\/[^/.][^/]*)+$/.test(path)) return `${path}/`;
  const normal = normalizePath(path);
  return (WINDOWS_ROOT.test(normal) ? normal.toLowerCase().replaceAll("\\", "/") : normal).replace(/\/?$/, "/");
};

const rootSet = (roots: ReadonlyArray<string>) => {
  const paths = roots.filter(isAbsolutePath).map(comparable);
  return { paths: new Set(paths), longest: paths.reduce((most, { length }) => Math.max(most, length), 0) };
};

/** How deep the deepest root that covers a comparable path is, or 0 if none does. */
const depthIn = (target: string, { paths, longest }: ReturnType<typeof rootSet>): number => {
  let depth = 0;
  for (let end = target.indexOf("/") + 1; end > 0 && end <= longest; end = target.indexOf("/", end) + 1) {
    if (paths.has(target.slice(0, end))) depth = end;
  }
  return depth;
};

/** Whether `path` is one of `roots` or lies below one, by their text alone. A relative path is within nothing. */
export const isWithinRoots = (path: string, roots: ReadonlyArray<string>): boolean =>
  isAbsolutePath(path) && depthIn(comparable(path), rootSet(roots)) > 0;

/** Where a real path would be if the directory `from` were at `to`. One outside `from` stays where it is. */
export const moved = (path: string, from: string, to: string): string =>
  isWithinRoots(path, [from]) ? to + path.slice(from.length) : path;

/** The directories of which a sandbox has its own, so that the host's are out of an agent's sight. */
export const PRIVATE_DIRECTORIES: ReadonlyArray<string> = ["/dev", "/proc", "/run", "/tmp", "/private/tmp"];

/** What a policy makes of a path. `protected` can be read; `hidden` and `private` cannot. */
export type PathAccess = "writable" | "readable" | "protected" | "hidden" | "private";

const indexOf = (policy: AccessPolicy) => ({
  writable: rootSet(policy.writable),
  readable: rootSet(policy.readable),
  hidden: rootSet(policy.hidden),
  private: rootSet(PRIVATE_DIRECTORIES),
  protected: rootSet(policy.protected.map(foldCase)),
});
// A search judges every file that it finds against the same policy.
const indexes = new WeakMap<AccessPolicy, ReturnType<typeof indexOf>>();

// Where the file system ignores case, creating `.Claude` creates `.claude`. Folding keeps the length, which is the depth.
const foldCase = (path: string) => path.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

/**
 * Judges a real path, for the sandbox and for the host alike. The deepest entry that covers it decides. At equal depth
 * `hidden` and `protected` beat a grant, and a grant beats a private directory.
 */
export const accessTo = (policy: AccessPolicy, path: string): PathAccess => {
  if (!isAbsolutePath(path)) return "hidden";
  const target = comparable(path);
  // No grant opens the host's /proc: it holds the environment of every process.
  if (target.startsWith("/proc/")) return "private";

  const index = indexes.get(policy) ?? indexOf(policy);
  indexes.set(policy, index);
  const writable = depthIn(target, index.writable);
  const granted = Math.max(writable, depthIn(target, index.readable));
  const hidden = depthIn(target, index.hidden);
  const unshared = depthIn(target, index.private);
  if (unshared > granted && unshared > hidden) return "private";
  if (hidden > 0 && hidden >= granted) return "hidden";
  if (writable <= hidden || writable < unshared) return "readable";
  return depthIn(foldCase(target), index.protected) >= writable ? "protected" : "writable";
};
