import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { Path } from "effect/Path";
import { isReadOnly } from "../../../domain/permissions/profile.ts";
import type { Mount } from "../../../ports/Sandbox.ts";
import { Workspace } from "../../../ports/Workspace.ts";
import type { Demands, Env } from "../agents/Preset.ts";
import { homeOf } from "../agents/shared.ts";
import type { Setup } from "../setup.ts";
import { userDirectory } from "./state.ts";

/** The mounts that keep an agent from failing on the paths which the sandbox protects. */
export const makeStandIns = Effect.fnUntraced(function* ({ context, preset }: Setup, demands: Demands, env: Env) {
  const fs = yield* FileSystem;
  const paths = yield* Path;
  const temporary = (yield* Workspace).open(undefined);
  const { workdir } = context;
  const typeOf = (path: string) =>
    Effect.match(fs.stat(path), { onSuccess: ({ type }) => type, onFailure: () => null });
  const mounts: Array<Mount> = [];

  for (const name of preset.chokesOnPlaceholders ?? []) {
    const target = paths.join(workdir, name);
    const type = yield* typeOf(target);
    // A read-only workdir needs no placeholder, but may have one of another session's.
    if (type === null ? isReadOnly(context.profile) : type !== "Directory") continue;
    // The agent skips what it has no permission to open.
    const source = yield* temporary;
    yield* Effect.acquireRelease(fs.chmod(source, 0), () => Effect.ignore(fs.chmod(source, 0o700)));
    mounts.push({ source, target, writable: false });
  }

  if (preset.mustCreate === undefined) return mounts;
  const directories = new Set([homeOf(env) ?? []].flat());
  for (let path = workdir; demands.projectSettings && path !== paths.dirname(path); path = paths.dirname(path))
    directories.add(path);
  for (const directory of directories) {
    const target = paths.join(directory, preset.mustCreate.path);
    const parent = yield* typeOf(paths.dirname(target));
    const placeholder = parent === null && directory === workdir && demands.projectSettings;
    if ((parent !== "Directory" && !placeholder) || (yield* typeOf(target)) !== null) continue;
    const source = paths.join(yield* temporary, paths.basename(target));
    yield* fs.writeFileString(source, preset.mustCreate.content);
    mounts.push({ source, target, writable: false });
  }
  return mounts;
});

/** The project's settings that the agent would obey: in the workdir, and above it up to the repository's root. */
export const findProjectFiles = Effect.fnUntraced(function* ({ context, preset }: Setup, env: Env) {
  const fs = yield* FileSystem;
  const paths = yield* Path;
  const real = (path: string) => Effect.orElseSucceed(fs.realPath(path), () => undefined);
  const users = yield* Effect.forEach(preset.state, (directory) => real(userDirectory(paths, directory, env)));
  const found: Array<string> = [];
  let own: number | undefined;
  for (let directory = context.workdir; preset.projectFiles !== undefined; directory = paths.dirname(directory)) {
    for (const name of preset.projectFiles) {
      const path = yield* real(paths.join(directory, name));
      if (path === undefined || users.includes(path)) continue;
      // A running sandbox keeps a protected name from being taken with a placeholder, which configures nothing.
      const entries = yield* Effect.orElseSucceed(fs.readDirectory(path), () => [name]);
      if (entries.some((entry) => !entry.startsWith(".turnwise-"))) found.push(path);
    }
    own ??= found.length;
    if ((yield* real(paths.join(directory, ".git"))) !== undefined) break;
    if (paths.dirname(directory) === directory) return found.slice(0, own);
  }
  return found;
});
