/**
 * Copies directories. Small files are copied synchronously, in slices of a few milliseconds: a trip through the thread
 * pool costs more than such a copy does.
 */
import * as fs from "node:fs";
import { copyFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import { accessTo } from "../../domain/permissions/paths.ts";
import type { AccessPolicy } from "../../domain/permissions/sandbox.ts";
import { below, destinationOf, isWithin, type Region, retarget } from "./paths.ts";

const SLICE_MS = 8;
const SMALL_BYTES = 256 * 1024;
const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, COPYFILE_EXCL, COPYFILE_FICLONE } = fs.constants;
const CLONE = COPYFILE_EXCL | COPYFILE_FICLONE;
const HAS_HANDLES = process.platform === "linux" && fs.existsSync("/proc/self/fd");

/** What `git-new-workdir` and `repo` share between git directories by links. A commit would write through them. */
const SHARED_BY_LINK = /^(config|info|logs|lfs|objects|packed-refs|refs|reftable|rr-cache|shallow)$/;

/** Makes one copy. It is not used again after a failure. */
export interface Copier {
  readonly tree: Region;
  /** Copies a directory, but for any `.git` in it and these names at its top. */
  readonly copy: (region: Region, options?: { git?: boolean; without?: ReadonlyArray<string> }) => Promise<void>;
  /** The directories that had a `.git`, parents first. */
  readonly checkouts: ReadonlyArray<string>;
  readonly unreadable: ReadonlyArray<string>;
  /** Whether the session could read this real path. */
  readonly sees: (path: string) => boolean;
  /** Gives the directories their modes and times, after which some may take no writes. */
  readonly finish: () => Promise<void>;
}

interface CopierOptions {
  readonly tree: Region;
  readonly policy: AccessPolicy;
  /** Whether to pass over a directory. */
  readonly leavesOut: (path: string) => boolean;
  readonly signal: AbortSignal;
}

const keepTimes = (path: Buffer, { atimeMs, mtimeMs }: fs.Stats) =>
  // Node takes a negative number for the present, but not a negative numeral.
  fs.lutimesSync(path, String(atimeMs / 1000), String(mtimeMs / 1000));

/** Another agent may be at work in the source, and swap a name on the way for a link to what is hidden. */
const copyRegularFile = async (from: Buffer, to: Buffer): Promise<void> => {
  const descriptor = fs.openSync(from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  try {
    const stats = fs.fstatSync(descriptor);
    const handle = HAS_HANDLES ? `/proc/self/fd/${descriptor}` : from;
    if (!stats.isFile()) return;
    // A file that an editor replaces meanwhile has " (deleted)" after its name.
    const opened = HAS_HANDLES ? fs.readlinkSync(handle, "latin1") : undefined;
    if (opened !== undefined && ![opened, opened.replace(/ \(deleted\)$/, "")].includes(from.toString("latin1"))) {
      throw new Error(`${from.toString()} was moved meanwhile.`);
    }
    if (stats.size <= SMALL_BYTES) fs.copyFileSync(handle, to, CLONE);
    else await copyFile(handle, to, CLONE);
    // The copy may have another owner, whose rights the file must not lend.
    if (stats.mode & 0o6000) fs.chmodSync(to, stats.mode & 0o777);
    keepTimes(to, stats);
  } finally {
    fs.closeSync(descriptor);
  }
};

export const makeCopier = ({ tree, policy, leavesOut, signal }: CopierOptions): Copier => {
  const checkouts: Array<string> = [];
  const unreadable: Array<string> = [];
  const directories: Array<readonly [Buffer, fs.Stats]> = [];
  const granted = [...policy.readable, ...policy.writable];
  const sees = (path: string) => !["hidden", "private"].includes(accessTo(policy, path));

  let sliceEnd = 0;
  const pause = async () => {
    await setImmediate();
    signal.throwIfAborted();
    sliceEnd = performance.now() + SLICE_MS;
  };

  const copyLink = async (from: Buffer, to: Buffer, git: boolean) => {
    const [link, target] = [from.toString(), fs.readlinkSync(from, "buffer")];
    if (git && SHARED_BY_LINK.test(basename(link))) {
      const shared = destinationOf(link);
      if (basename(shared) !== basename(link) || isWithin(link, shared)) return;
      const stats = fs.lstatSync(shared);
      return stats.isSymbolicLink() ? undefined : copyEntry(Buffer.from(shared), to, stats, git);
    }
    const wanted = isWithin(dirname(link), tree.from) ? retarget(tree, link, target.toString()) : target.toString();
    fs.symlinkSync(wanted === target.toString() ? target : wanted, to);
    keepTimes(to, fs.lstatSync(from));
  };

  const copyDirectory = async (from: Buffer, to: Buffer, git: boolean, without: ReadonlyArray<string> = []) => {
    const stats = fs.lstatSync(from);
    const entries = fs.readdirSync(from, { withFileTypes: true, encoding: "buffer" });
    const named = entries.map((entry) => ({ entry, name: entry.name.toString() }));
    const has = (wanted: string) => named.some(({ name }) => name === wanted);
    if (!git && has(".git")) checkouts.push(from.toString());
    // `worktrees` leads to the source's other checkouts, and a lock is of a git that runs there.
    const omitted = [".git", ...without, ...(git && has("HEAD") && has("objects") ? ["worktrees", "gc.pid"] : [])];
    // With the objects last, a commit that is made meanwhile leaves no ref without them.
    if (git) named.sort((a, b) => Number(a.name === "objects") - Number(b.name === "objects"));
    fs.mkdirSync(to, 0o700);
    for (const { entry, name } of named) {
      if (omitted.includes(name) || (git && name.endsWith(".lock"))) continue;
      await copyEntry(below(from, entry.name), below(to, entry.name), entry, git);
    }
    directories.push([to, stats]);
  };

  const copyEntry = async (from: Buffer, to: Buffer, kind: fs.Dirent<Buffer> | fs.Stats, git: boolean) => {
    if (performance.now() > sliceEnd) await pause();
    const path = from.toString();
    if (!sees(path) && !(kind.isDirectory() && granted.some((other) => isWithin(other, path)))) return;
    try {
      if (kind.isFile()) await copyRegularFile(from, to);
      else if (kind.isSymbolicLink()) await copyLink(from, to, git);
      else if (kind.isDirectory() && !leavesOut(path)) await copyDirectory(from, to, git);
    } catch (error) {
      const { code, syscall = "" } = error as NodeJS.ErrnoException;
      // Only a read of the source is forgiven: a build deletes files, and a container leaves some of its own.
      if (!["open", "scandir", "lstat", "readlink"].includes(syscall)) throw error;
      if (code === "EACCES") unreadable.push(path);
      else if (code !== "ENOENT") throw error;
    }
  };

  return {
    tree,
    checkouts,
    unreadable,
    sees,
    copy: ({ from, to }, { git = false, without } = {}) => {
      fs.mkdirSync(dirname(to), { recursive: true });
      return copyDirectory(Buffer.from(from), Buffer.from(to), git, without);
    },
    finish: async () => {
      for (const [path, stats] of directories) {
        if (performance.now() > sliceEnd) await pause();
        keepTimes(path, stats);
        fs.chmodSync(path, stats.mode & 0o7777);
      }
    },
  };
};
