import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Glob from "effect/Glob";
import * as PathFilter from "effect/PathFilter";
import { SpawnError } from "../domain/errors.ts";
import type { AgentRuntime } from "./AgentRuntime.ts";

/** Why nothing can be run in a workdir that is not on the disk. */
export const NO_PROGRAMS = "No program can run here: the workdir is in a virtual file system, and not on the disk.";

/** The runtime of such a workdir. Its globs read `fs`, and know no `.gitignore`. */
export const virtualRuntime = (fs: FileSystem): AgentRuntime["Service"] => ({
  env: Effect.succeed({}),
  lacks: () => true,
  spawn: () => new SpawnError({ message: NO_PROGRAMS }),
  glob: Effect.fnUntraced(
    function* (pattern, { cwd, ignore = [], gitignore }) {
      const wanted = Glob.make(pattern, { dot: true });
      const unwanted = PathFilter.make(
        [...ignore, ...(gitignore ? ["**/.git"] : [])].map((entry) => PathFilter.exclude(entry, { dot: true })),
      );
      const names = yield* fs.readDirectory(cwd, { recursive: true });
      return yield* Effect.filter(
        names.filter((name) => Glob.match(wanted, name) && !PathFilter.excludes(unwanted, name)),
        (name) => Effect.map(fs.stat(`${cwd}/${name}`), ({ type }) => type === "File"),
      );
    },
    Effect.orElseSucceed(() => []),
  ),
});
