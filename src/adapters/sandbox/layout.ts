import { realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { accessTo, isWithinRoots, type PathAccess } from "../../domain/permissions/paths.ts";
import type { AccessPolicy } from "../../domain/permissions/sandbox.ts";
import { ancestorsOf, codeOf, nearestExisting } from "./support.ts";

/** An existing path that needs a mount of its own, and the access that the mount gives. */
export interface Region {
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
export const regionsOf = (given: AccessPolicy, also: ReadonlyArray<string>): ReadonlyArray<Region> => {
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
