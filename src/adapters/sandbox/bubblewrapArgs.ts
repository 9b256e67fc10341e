import { existsSync, readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { accessTo, isWithinRoots, type PathAccess } from "../../domain/permissions/paths.ts";
import type { AccessPolicy } from "../../domain/permissions/sandbox.ts";
import type { Mount } from "../../ports/Sandbox.ts";
import { ancestorsOf, attempt, codeOf, nearestExisting } from "./support.ts";

/** An existing path that needs a mount of its own, and the access that the mount gives. */
interface Region {
  readonly path: string;
  readonly access: PathAccess;
  readonly isDirectory: boolean;
}

const realPathOf = (policy: AccessPolicy, path: string): ReadonlyArray<string> => {
  try {
    return statSync(path, { throwIfNoEntry: false }) ? [realpathSync.native(path)] : [];
  } catch (error) {
    // One command could lock a directory to make a path look missing, and the next unlock it.
    if (codeOf(error) === "EACCES" && accessTo(policy, nearestExisting(path)) === "writable") throw error;
    return [];
  }
};

/**
 * Where access changes as `accessTo` judges it, parents first, together with the `also` paths. Mounts in this order
 * make the two agree.
 */
const regionsOf = (given: AccessPolicy, also: ReadonlyArray<string>): ReadonlyArray<Region> => {
  // A mount follows links, and one may have been planted since the policy was made. A denial goes with it; a grant lapses.
  const hidden = given.hidden.flatMap((path) => realPathOf(given, path));
  const policy = { ...given, hidden: [...given.hidden, ...hidden] };
  const others = [...policy.writable, ...policy.readable, ...policy.protected, "/run", "/tmp"];
  const borders = [...hidden, ...others.filter((path) => realPathOf(policy, path).includes(path))].filter((path) => {
    const [access, around] = [accessTo(policy, path), accessTo(policy, dirname(path))];
    // People link their shell history to /dev/null, which must stay usable.
    return access !== around && !(access === "hidden" && around === "private" && isWithinRoots(path, ["/dev"]));
  });
  // A mount point cannot be renamed, but a plain directory above it can, and then a new one can take its place.
  const pinned = borders.flatMap(ancestorsOf).filter((path) => accessTo(policy, path) === "writable");
  return [...new Set(["/", ...borders, ...pinned, ...also])]
    .sort((a, b) => a.length - b.length)
    .map((path) => ({ path, access: accessTo(policy, path), isDirectory: statSync(path).isDirectory() }));
};

type Args = ReadonlyArray<string>;

/** Namespaces of its own, no terminal to type into, and no capability even for root. */
export const ISOLATION: Args = ["--unshare-all", "--new-session", "--die-with-parent", "--cap-drop", "ALL"];

/** What systems keep under /run that ordinary work needs: name resolution, and NixOS's programs. */
const NEEDED: Args = ["/etc/resolv.conf", "/run/current-system"];

const TMP_BYTES = 2 ** 30;

/** A directory in memory that takes writes. With no size, the kernel lets each have half of the machine's. */
export const tmpfs = (path: string, bytes: AccessPolicy["tmpBytes"] = TMP_BYTES): Args => [
  ...(bytes === false ? [] : ["--size", String(bytes)]),
  "--tmpfs",
  path,
];

const mountOf = ({ path, access, isDirectory }: Region, { tmpBytes }: AccessPolicy): Args => {
  if (access === "writable") return ["--bind", path, path];
  if (access === "readable" || access === "protected") return ["--ro-bind", path, path];
  // Yarn stops at an .npmrc that it may not open, so that reads as empty.
  if (!isDirectory && basename(path) === ".npmrc") return ["--dev-bind", "/dev/null", path];
  // Bubblewrap's other mounts allow no devices, so this one cannot even be opened.
  return isDirectory ? tmpfs(path, tmpBytes) : ["--ro-bind", "/dev/null", path];
};

/** A read-only directory put together entry by entry, so that it can take a mount point that it lacks. */
const rebuild = (directory: string): Args => [
  ...(directory === "/" ? [] : ["--tmpfs", directory]),
  ...readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    return entry.isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : ["--ro-bind-try", path, path];
  }),
];

/** Shows what `path` leads to at the point where its links enter a private directory. */
const reveal = (policy: AccessPolicy, path: string): Args => {
  if (!existsSync(path)) return [];
  if (accessTo(policy, path) === "private") return ["--ro-bind", realpathSync(path), path];
  const target = attempt(() => readlinkSync(path));
  return target === undefined ? [] : reveal(policy, withRealParent(resolve(dirname(path), target)));
};

const withRealAncestors = (path: string, existing: string) => join(realpathSync(existing), relative(existing, path));
const withRealParent = (path: string) => withRealAncestors(path, dirname(path));

/** Parents first, and with the links in each target followed, which bubblewrap does not do for absolute ones. */
const settle = (mounts: ReadonlyArray<Mount>): ReadonlyArray<Mount> => {
  const settled: Array<Mount & { readonly given: string }> = [];
  for (const mount of mounts.toSorted((a, b) => a.target.length - b.target.length)) {
    const { source, target: given } = mount;
    const outer = settled.findLast((other) => isWithinRoots(given, [other.given]));
    const target = outer
      ? join(outer.target, relative(outer.given, given))
      : withRealAncestors(given, nearestExisting(given));
    const isDirectory = statSync(source).isDirectory();
    if (!outer && existsSync(target) && statSync(target).isDirectory() !== isDirectory) {
      throw new Error(`${source} cannot be shown at ${target}: only one of them is a directory.`);
    }
    settled.push({ ...mount, given, target });
  }
  return settled;
};

/** The arguments that build the file system of a sandbox. It throws if a path is not as the policy or a mount needs. */
export const fileSystemArgs = (policy: AccessPolicy, requested: ReadonlyArray<Mount>, needed: Args = NEEDED): Args => {
  const mounts = settle(requested);
  const targets = mounts.map(({ target }) => target);
  const rebuilt = targets
    .filter((target) => !existsSync(target))
    .map(nearestExisting)
    .filter((path) => !isWithinRoots(path, targets) && ["readable", "protected"].includes(accessTo(policy, path)));
  const regions = regionsOf(policy, rebuilt);
  const scratch = regions.filter(
    ({ path, access, isDirectory }) => rebuilt.includes(path) || (access === "hidden" && isDirectory),
  );
  return [
    ...regions.flatMap((region) => [
      ...(rebuilt.includes(region.path) ? rebuild(region.path) : mountOf(region, policy)),
      ...(region.path === "/" ? ["--dev", "/dev", ...tmpfs("/dev/shm", policy.tmpBytes), "--proc", "/proc"] : []),
    ]),
    ...needed.flatMap((path) => reveal(policy, path)),
    ...mounts.flatMap(({ source, target, writable }) => [writable ? "--bind" : "--ro-bind", source, target]),
    // These had to take mount points first.
    ...scratch.flatMap(({ path }) => (isWithinRoots(path, targets) ? [] : ["--remount-ro", path])),
    // /dev is in memory too, and takes no size. Its devices are mounts of their own, and stay writable.
    ...(policy.tmpBytes === false || regions.some(({ path }) => path === "/dev") ? [] : ["--remount-ro", "/dev"]),
  ];
};
