import { randomUUID } from "node:crypto";
import * as fs from "node:fs/promises";
import { devNull, homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import * as Effect from "effect/Effect";
import type { CheckpointOptions } from "../../domain/changes/checkpoint.ts";
import { CapabilityUnsupportedError, CheckpointError, InvalidOptionsError, messageOf } from "../../domain/errors.ts";
import { isWithinRoots } from "../../domain/permissions/paths.ts";
import type { Checkpoints } from "../../ports/Checkpoints.ts";
import { makeSnapshots } from "../../ports/makeSnapshots.ts";
import { claim, type Processes } from "./claims.ts";
import * as Directory from "./directory.ts";
import type { ReadIndex } from "./ignore.ts";
import { io } from "./io.ts";
import { run } from "./program.ts";
import { openStore } from "./store.ts";

const SWEEP_EVERY_MS = 60 * 60 * 1000;

const defaultRoot = (): string => {
  const state = process.env.XDG_STATE_HOME ?? "";
  return join(isAbsolute(state) ? state : join(homedir(), ".local/state"), "turnwise/checkpoints");
};

const root = ({ dir }: CheckpointOptions): Effect.Effect<string, InvalidOptionsError> =>
  Effect.tryPromise({
    try: async () => {
      const path = resolve(dir?.replace(/^~(?=$|[\\/])/, homedir) ?? defaultRoot());
      await fs.mkdir(path, { recursive: true, mode: 0o700 });
      return fs.realpath(path);
    },
    catch: (cause) =>
      new InvalidOptionsError({
        message: `The directory for checkpoints cannot be made. Set checkpoints.dir. ${messageOf(cause)}`,
        cause,
      }),
  });

const unsupported = (reason: string, cause: unknown) =>
  new CapabilityUnsupportedError({ message: `Checkpoints need ${reason}`, capability: "checkpoints", cause });

const check = Effect.fnUntraced(function* (workdir: string) {
  const real = yield* Effect.mapError(
    io(() => fs.realpath(workdir)),
    ({ cause }) => unsupported(`a workdir on the disk, and ${workdir} is not.`, cause),
  );
  const home = yield* Effect.orElseSucceed(
    io(async () => fs.realpath(homedir())),
    () => "",
  );
  if (real === dirname(real) || isWithinRoots(home, [real])) {
    const what =
      real === dirname(real) ? "is the whole machine" : `${real === home ? "is" : "holds"} the home directory`;
    return yield* new InvalidOptionsError({
      message: `Checkpoints need a project's directory, and ${workdir} ${what}. Choose another workdir, or turn them off.`,
    });
  }
  yield* Effect.mapError(
    io((signal) => run(devNull, ["--version"], [], signal)),
    ({ cause }) => unsupported(`the git program. Install it, or turn them off. ${messageOf(cause)}`, cause),
  );
});

/** Snapshots in a git directory for each session, outside the project. */
export const make = (host: {
  readonly readIndex: ReadIndex;
  readonly processes: Processes;
}): Checkpoints["Service"] => {
  const sweptAt = new Map<string, number>();
  return {
    root,
    check,
    open: Effect.fnUntraced(function* (request) {
      const { sessionId, path: earlier = "", inherit = "" } = request;
      const all = yield* Effect.mapError(
        root(request),
        ({ message, cause }) => new CheckpointError({ message, cause }),
      );
      const path = yield* io(async () => {
        const own = (await Directory.ownerOf(earlier)) === sessionId ? earlier : join(all, randomUUID());
        await Directory.ensure(own, sessionId);
        if (own === earlier || (await Directory.ownerOf(inherit)) === undefined) return own;
        // The other session may be repacking.
        await Directory.inherit(own, inherit).catch(async () => {
          await Directory.remove(own);
          await Directory.ensure(own, sessionId);
          await Directory.inherit(own, inherit);
        });
        return own;
      });
      yield* Effect.ignore(io(() => Directory.noteWorkdir(path, request.workdir)));
      if (Date.now() - (sweptAt.get(all) ?? 0) > SWEEP_EVERY_MS) {
        sweptAt.set(all, Date.now());
        yield* Effect.ignore(io(() => Directory.sweepBeside(path)));
      }
      const store = yield* openStore(path, request, host.readIndex);
      return makeSnapshots({ ...store, claim: claim(join(all, "claims"), request.workdir, host.processes) }, request);
    }),
    remove: (sessionId, path) =>
      io(async () => ((await Directory.ownerOf(path)) === sessionId ? Directory.remove(path) : undefined)),
  };
};
