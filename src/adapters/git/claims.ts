/**
 * A claim is a file that names a workdir and a process. A session adds its own and then looks at the others, so of two that
 * overlap at least one sees the other. That one marks both.
 */
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import { isWithinRoots } from "../../domain/permissions/paths.ts";
import type { Snapshots } from "../../ports/Checkpoints.ts";
import { attempt, codeOf, readOptional, statOf } from "./io.ts";

const Holder = Schema.Struct({ pid: Schema.String, born: Schema.String, host: Schema.String });
const Claim = Schema.fromJsonString(Schema.Struct({ workdir: Schema.String, pidSpace: Schema.String, holder: Holder }));

/** How to tell whether the process that made a claim is still there. */
export interface Processes {
  readonly thisProcess: Effect.Effect<typeof Holder.Type>;
  readonly thisPidSpace: Effect.Effect<string>;
  readonly isDead: (holder: typeof Holder.Type) => Effect.Effect<boolean>;
}

/** A process on another machine or in another container cannot be asked after, so it shows that it lives. */
const HEARTBEAT_MS = 60_000;
const SILENCE_MS = 10 * HEARTBEAT_MS;
/** JSON may end in it. */
const MARK = "\n";

const mark = (path: string): void => {
  try {
    const file = fs.openSync(path, fs.constants.O_WRONLY | fs.constants.O_APPEND);
    try {
      fs.writeSync(file, MARK);
    } finally {
      fs.closeSync(file);
    }
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
};

/** Claims a workdir among the claims in `directory`. */
export const claim = (directory: string, workdir: string, processes: Processes): Snapshots["claim"] =>
  Effect.gen(function* () {
    const [holder, pidSpace] = [yield* processes.thisProcess, yield* processes.thisPidSpace];
    const own = join(directory, randomUUID());
    const written = JSON.stringify({ workdir, pidSpace, holder });
    const drop = (path: string) => Effect.ignore(attempt(() => fs.rmSync(path, { force: true })));
    yield* Effect.addFinalizer(() => drop(own));
    const names = yield* attempt(() => {
      fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
      fs.writeFileSync(own, written, { mode: 0o600 });
      return fs.readdirSync(directory);
    });

    for (const path of names.map((name) => join(directory, name)).filter((path) => path !== own)) {
      // One that is still being written has yet to look, and will see ours.
      const other = Option.getOrUndefined(Schema.decodeOption(Claim)(readOptional(path).toString()));
      const overlaps = other && (isWithinRoots(workdir, [other.workdir]) || isWithinRoots(other.workdir, [workdir]));
      const isSilent = yield* attempt(() => Date.now() - (statOf(path)?.mtimeMs ?? 0) > SILENCE_MS);
      if (!overlaps && !isSilent) continue;
      const isLocal = other?.pidSpace === pidSpace && other.holder.host === holder.host;
      if (isLocal ? yield* processes.isDead(other.holder) : isSilent) yield* drop(path);
      else if (overlaps) yield* attempt(() => [own, path].forEach(mark));
    }

    yield* Effect.acquireRelease(
      Effect.sync(() => setInterval(() => fs.utimes(own, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref()),
      (timer) => Effect.sync(() => clearInterval(timer)),
    );
    // If the claim is gone, others could not see it.
    return Effect.sync(() => readOptional(own).toString() !== written);
  });
