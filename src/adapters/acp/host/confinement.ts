import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { Path } from "effect/Path";
import { isWithinRoots } from "../../../domain/permissions/paths.ts";
import type { AccessPolicy } from "../../../domain/permissions/sandbox.ts";
import { Workspace } from "../../../ports/Workspace.ts";
import { invalidParams, type RpcError } from "./rpcError.ts";

// A policy keeps these private unless it names them, but an agent outside a sandbox shares them with the host.
const TEMPORARY = ["/tmp", "/private/tmp"];

/** Holds a path of the agent's to its bounds. The result has its links resolved; use it, never the given one. */
export type Confine = (path: string, access: "read" | "write") => Effect.Effect<string, RpcError>;

/** What an agent may reach through the host. */
export interface Bounds {
  readonly policy: AccessPolicy;
  readonly sandboxed: boolean;
  readonly additionalDirectories?: ReadonlyArray<string> | undefined;
  readonly allowAnyPath?: boolean | undefined;
}

/** Confines paths to the workdir and the additional directories, within the session's path policy. */
export const makeConfine = Effect.fnUntraced(function* (bounds: Bounds) {
  const { policy, sandboxed, additionalDirectories = [], allowAnyPath = false } = bounds;
  const fs = yield* FileSystem;
  const paths = yield* Path;
  const workspace = yield* Workspace;

  // Resolved once, so that a link made later cannot move a directory.
  const additional = yield* Effect.forEach(additionalDirectories, (directory) => {
    const absolute = paths.resolve(policy.workdir, directory);
    return Effect.orElseSucceed(fs.realPath(absolute), () => absolute);
  });

  /** What the capabilities grant where there is no sandbox. A read-only profile stays read-only. */
  const granted = (path: string): AccessPolicy => {
    const roots = allowAnyPath ? [paths.parse(path).root, ...TEMPORARY, ...additional] : additional;
    // The deeper entry of a policy decides, so a root inside a hidden or protected path would open it.
    const readable = roots.filter((root) => !isWithinRoots(root, policy.hidden));
    const writable = readable.filter((root) => policy.writable.length > 0 && !isWithinRoots(root, policy.protected));
    return { ...policy, readable, writable };
  };

  const confine: Confine = Effect.fnUntraced(function* (path, access) {
    if (!paths.isAbsolute(path)) return yield* invalidParams(`${path} is not an absolute path.`);
    const resolved = yield* workspace.resolve(policy, path, access).pipe(
      Effect.catch((denied) => (sandboxed ? Effect.fail(denied) : workspace.resolve(granted(path), path, access))),
      Effect.mapError(({ message }) => invalidParams(message)),
    );
    if (resolved.inside || allowAnyPath || isWithinRoots(resolved.path, additional)) return resolved.path;
    return yield* invalidParams(`${path} is outside the session's directories.`);
  });
  return confine;
});
