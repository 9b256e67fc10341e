/**
 * Each copy has a directory of its own in the root. An agent can write only its workdir and its repository there.
 *
 *     <root>/<uuid>/mark.json      whose copy this is
 *                   work/<name>/   the files
 *                   git/<n>/       repositories that were outside the files, such as that of a linked worktree
 */
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, realpath, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import * as Effect from "effect/Effect";
import { CheckpointError, InvalidOptionsError, messageOf } from "../../domain/errors.ts";
import type { AccessPolicy } from "../../domain/permissions/sandbox.ts";
import type { Copies } from "../../ports/Copies.ts";
import { ancestorsOf, below, destinationOf, isWithin, readSmallFile } from "./paths.ts";
import { adoptRepositories, isOtherWorktree } from "./repositories.ts";
import { makeCopier } from "./tree.ts";

const MARK = "mark.json";
const markOf = (sessionId: string, workdir: string) => JSON.stringify({ sessionId, workdir });

const isTooWide = (directory: string) => isWithin(destinationOf(homedir()), directory);
const hasGit = (directory: string) => existsSync(join(directory, ".git"));

/** A package needs its repository's dependencies and configuration, so all of that is copied where the policy opens it. */
const topOf = ({ workdir, readable }: AccessPolicy) =>
  [workdir, ...ancestorsOf(workdir)].find((path) => readable.includes(path) && hasGit(path) && !isTooWide(path)) ??
  workdir;

const defaultRoot = () => {
  const state = process.env.XDG_STATE_HOME ?? "";
  return join(isAbsolute(state) ? state : join(homedir(), ".local/state"), "turnwise/copies");
};

export const root: Copies["Service"]["root"] = ({ dir = defaultRoot() }) =>
  Effect.tryPromise({
    try: async () => {
      const path = resolve(dir.replace(/^~(?=$|[\\/])/, homedir));
      await mkdir(path, { recursive: true, mode: 0o700 });
      return realpath(path);
    },
    catch: (cause) =>
      new InvalidOptionsError({
        message: `Copies cannot be kept in ${dir}. Name another directory in isolate.dir. ${messageOf(cause)}`,
        cause,
      }),
  });

// Tools such as Go's module cache leave directories that even their owner cannot empty.
const unlock = async (directory: Buffer): Promise<void> => {
  await chmod(directory, 0o700);
  for (const entry of await readdir(directory, { withFileTypes: true, encoding: "buffer" })) {
    if (entry.isDirectory()) await unlock(below(directory, entry.name));
  }
};

/** The mark goes last, so that a removal which a crash cut short can be repeated. */
const erase = async (home: string): Promise<void> => {
  const gone = (path: string) => rm(path, { recursive: true, force: true, maxRetries: 2 });
  const empty = async () => {
    for (const name of ["work", "git"]) await gone(join(home, name));
  };
  await empty().catch(() => unlock(Buffer.from(home)).then(empty));
  await gone(home);
};

const failure = (what: string, detail: string) => (cause: unknown) =>
  new CheckpointError({ message: `${what} ${messageOf(cause)}`, detail, cause });

export const make: Copies["Service"]["make"] = Effect.fnUntraced(function* ({ sessionId, policy, dir }) {
  const source = policy.workdir;
  if (source === dirname(source) || isTooWide(source)) {
    return yield* new InvalidOptionsError({
      message: `${source} is too much to copy: it is or holds the home directory. Give the session a project's directory as its workdir.`,
    });
  }
  const [copies, from] = [yield* root({ dir }), topOf(policy)];
  if (isWithin(copies, from) && isWithin(source, copies)) {
    return yield* new InvalidOptionsError({
      message: `The copies of ${source} cannot be kept in ${copies}. Give isolate.dir a directory of its own, which may be inside the workdir.`,
    });
  }
  const home = join(copies, randomUUID());
  const to = join(home, "work", basename(from));
  const workdir = join(to, relative(from, source));

  const fill = async (signal: AbortSignal) => {
    await mkdir(home, { mode: 0o700 });
    await writeFile(join(home, MARK), markOf(sessionId, workdir));
    await mkdir(dirname(to));
    const leavesOut = (path: string) => path === copies || (!isWithin(source, path) && isOtherWorktree(path, from));
    const copier = makeCopier({ tree: { from, to }, policy, leavesOut, signal });
    await copier.copy({ from, to });
    await adoptRepositories(copier, join(home, "git"));
    await copier.finish();
    if (!existsSync(workdir)) throw new Error("It cannot be read.");
    // The root is in some checkout. That one must not list the copy, and git in the copy must not climb into it.
    if (ancestorsOf(home).some(hasGit)) {
      await writeFile(join(home, ".gitignore"), "*\n");
      if (!hasGit(to)) await writeFile(join(to, "../.git"), "gitdir: none\n");
    }
    return copier.unreadable;
  };

  const unreadable = yield* Effect.callback<ReadonlyArray<string>, CheckpointError>((resume, signal) => {
    const filled = fill(signal);
    const undo = Effect.ignore(Effect.tryPromise(() => Promise.allSettled([filled]).then(() => erase(home))));
    filled.then(
      (left) => resume(Effect.succeed(left)),
      (cause: unknown) => {
        const error = failure(`${source} could not be copied.`, "copy")(cause);
        resume(Effect.andThen(Effect.uninterruptible(undo), error));
      },
    );
    return undo;
  });
  if (unreadable.length > 0) {
    yield* Effect.logWarning(
      `The copy of ${source} lacks what could not be read: ${unreadable.length} in all, such as ${unreadable[0]}.`,
    );
  }
  return workdir;
});

export const remove: Copies["Service"]["remove"] = (sessionId, workdir) =>
  Effect.tryPromise({
    try: async () => {
      // The outermost, since an agent can write a mark inside its copy.
      const home = ancestorsOf(workdir).findLast(
        (path) =>
          /^[\da-f-]{36}$/.test(basename(path)) &&
          destinationOf(join(path, MARK)) === join(path, MARK) &&
          readSmallFile(join(path, MARK)) === markOf(sessionId, workdir),
      );
      if (home !== undefined) await erase(home);
    },
    catch: failure(`The copy ${workdir} could not be removed.`, "remove"),
  });
