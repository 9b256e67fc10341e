/**
 * One session's git directory. Each snapshot is a pack and a ref with a name that is never used again, so no lock that a
 * crash leaves is ever in the way.
 */
import { randomUUID } from "node:crypto";
import * as fs from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { KEPT_SNAPSHOTS } from "../../ports/makeSnapshots.ts";
import { readOptional, statOf } from "./io.ts";
import { run } from "./program.ts";

/** Holds the session's id. Its time is that of the last use. */
const OWNER = "session";
/** Names the directory that the snapshots are of. */
const SUBJECT = "workdir";
const [RECENT, PINNED, PACKS] = ["refs/recent", "refs/pinned", "objects/pack"];
const DEBRIS = /^\.?tmp|^fast_import_crash|\.(lock|keep)$/;
const UNUSED_MS = 30 * 24 * 60 * 60 * 1000;
/** Git slows down as packs pile up. */
const MAX_PACKS = 100;

const CONFIG = `[core]
bare = true
fsync = committed,reference
compression = 1
[fastimport]
unpackLimit = 0
[repack]
writeBitmaps = false
[pack]
threads = 1
windowMemory = 64m
`;

const namesIn = async (path: string, part: string) => (await fs.readdir(join(path, part))).toSorted();

/** The id of the session whose snapshots are really at this path. */
export const ownerOf = async (path: string): Promise<string | undefined> =>
  (/^[\da-f-]{36}$/.test(basename(path)) &&
    (await fs.realpath(path).catch(() => undefined)) === path &&
    /^turnwise checkpoints of (.*)$/s.exec(readOptional(join(path, OWNER)).toString())?.[1]) ||
  undefined;

/** Makes whatever is missing of the directory, and notes that it is in use. */
export const ensure = async (path: string, sessionId: string): Promise<void> => {
  try {
    return await fs.utimes(join(path, OWNER), new Date(), new Date());
  } catch {
    for (const part of [RECENT, PINNED, PACKS]) await fs.mkdir(join(path, part), { recursive: true, mode: 0o700 });
    await fs.writeFile(join(path, "HEAD"), "ref: refs/heads/none\n");
    await fs.writeFile(join(path, "config"), CONFIG);
    await fs.writeFile(join(path, `${OWNER}.new`), `turnwise checkpoints of ${sessionId}`);
    await fs.rename(join(path, `${OWNER}.new`), join(path, OWNER));
  }
};

/** The owner goes last, so that a removal which was cut short can be repeated. */
export const remove = async (path: string): Promise<void> => {
  for (const name of ["refs", "objects", ""]) await fs.rm(join(path, name), { recursive: true, force: true });
};

/** Gives a new directory the snapshots of another. Git never rewrites these files, so they can be shared. */
export const inherit = async (path: string, from: string): Promise<void> => {
  // Refs are listed first and linked last, so that none comes without its objects.
  const files: Array<string> = [];
  for (const part of [RECENT, PINNED, PACKS])
    for (const name of await namesIn(from, part)) if (!DEBRIS.test(name)) files.push(join(part, name));
  for (const file of files.toReversed())
    await fs.link(join(from, file), join(path, file)).catch(() => fs.copyFile(join(from, file), join(path, file)));
};

/** A name that sorts after those of all earlier snapshots. */
export const nextRef = async (path: string, pinned: boolean): Promise<string> => {
  const last = (await namesIn(path, RECENT)).findLast((name) => /^\d{12}-/.test(name)) ?? "0";
  return `${pinned ? PINNED : RECENT}/${String(parseInt(last) + 1).padStart(12, "0")}-${randomUUID()}`;
};

/** Removes what a git that failed or was killed has left. On a full disk that can be much. */
export const tidy = async (path: string): Promise<void> => {
  for (const part of ["", RECENT, PINNED, PACKS])
    for (const name of await namesIn(path, part)) if (DEBRIS.test(name)) await fs.rm(join(path, part, name));
};

/** Now and then, drops the oldest snapshots and packs the rest together. */
export const prune = async (path: string, signal: AbortSignal): Promise<void> => {
  if ((await namesIn(path, PACKS)).filter((name) => name.endsWith(".pack")).length < MAX_PACKS) return;
  await tidy(path);
  for (const name of (await namesIn(path, RECENT)).slice(0, -KEPT_SNAPSHOTS)) await fs.rm(join(path, RECENT, name));
  await run(path, ["repack", "-a", "-d", "-n", "-q"], [], signal);
};

/** Notes which directory the snapshots are of. */
export const noteWorkdir = (path: string, workdir: string): Promise<void> => fs.writeFile(join(path, SUBJECT), workdir);

/** A pinned snapshot is what a copy is applied from, so it is needed for as long as the copy is there. */
const isNeeded = async (path: string): Promise<boolean> => {
  if ((await namesIn(path, PINNED).catch(() => [])).length === 0) return false;
  const workdir = readOptional(join(path, SUBJECT)).toString();
  return workdir === "" || statOf(workdir) !== undefined;
};

/** Removes the directories beside this one that have not been used for 30 days, unless a copy needs them. */
export const sweepBeside = async (own: string): Promise<void> => {
  for (const name of await fs.readdir(dirname(own))) {
    const path = join(dirname(own), name);
    const used = await fs.stat(join(path, OWNER)).catch(() => undefined);
    if (used === undefined || Date.now() - used.mtimeMs < UNUSED_MS || (await ownerOf(path)) === undefined) continue;
    if (!(await isNeeded(path))) await remove(path);
  }
};
