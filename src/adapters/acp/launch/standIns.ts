import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { Path } from "effect/Path";
import { isReadOnly } from "../../../domain/permissions/profile.ts";
import type { Mount } from "../../../ports/Sandbox.ts";
import { Workspace } from "../../../ports/Workspace.ts";
import type { Demands, Env } from "../agents/Preset.ts";
import { homeOf } from "../agents/shared.ts";
import type { Setup } from "../setup.ts";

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
