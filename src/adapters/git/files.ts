// The only code that changes a user's files. Each step is checked and made with no turn of the event loop between.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import {
  ancestorsOf,
  type Delta,
  directoryEntry,
  type Entry,
  hasContent,
  isDirectory,
  isSame,
} from "../../domain/changes/tree.ts";
import type { Move } from "../../ports/Checkpoints.ts";
import { codeOf, statOf } from "./io.ts";
import { readEntry } from "./scan.ts";

/** Whether the way to a path is all real directories, so that nothing is written through a link. */
const isReachable = ({ directory }: Move, path: string): boolean =>
  statOf(directory) !== undefined &&
  fs.realpathSync(directory) === directory &&
  ancestorsOf(path).every((above) => statOf(join(directory, above))?.isDirectory());

/** Where a file is written before it takes its place. The name follows from the move, so that `tidy` can find it. */
const draftOf = (move: Move, path: string): string => join(move.directory, dirname(path), `.turnwise-${move.to}.tmp`);

export const isReady = (move: Move, { path, before }: Delta): boolean => {
  if (!isReachable(move, path)) return false;
  const full = join(move.directory, path);
  const stat = statOf(full);
  if (stat === undefined || stat.isDirectory()) return isSame(stat && directoryEntry(), before);
  return hasContent(before) && isSame(readEntry(full, stat, 2 ** 31 - 1)[0], before);
};

/** A host that runs as root must not take files from their owner. */
const handOver = (created: string, destination: string): void => {
  if (process.getuid?.() !== 0) return;
  const { uid, gid } = (created !== destination && statOf(destination)) || fs.statSync(dirname(destination));
  try {
    fs.lchownSync(created, uid, gid);
  } catch {
    // Not every file system has owners.
  }
};

const writeDraft = (draft: string, { kind, mode }: Entry, content: Uint8Array): void => {
  if (kind === "link") return fs.symlinkSync(Buffer.from(content), draft);
  const file = fs.openSync(draft, "wx", 0o600);
  try {
    fs.writeFileSync(file, content);
    fs.fchmodSync(file, mode);
  } finally {
    fs.closeSync(file);
  }
};

const replace = (move: Move, step: Delta, after: Entry, content: Uint8Array): boolean => {
  const [draft, full] = [draftOf(move, step.path), join(move.directory, step.path)];
  try {
    writeDraft(draft, after, content);
    handOver(draft, full);
    // Writing took time.
    if (!isReady(move, step)) return false;
    fs.renameSync(draft, full);
    return true;
  } finally {
    if (statOf(draft)) fs.unlinkSync(draft);
  }
};

export const make = (move: Move, step: Delta, content: Uint8Array): boolean => {
  const { before, after } = step;
  const full = join(move.directory, step.path);
  if (!isReady(move, step)) return false;
  if (hasContent(after)) return replace(move, step, after, content);
  if (after !== undefined) {
    // Its files have yet to go in.
    const mode = after.mode | 0o700;
    fs.mkdirSync(full, mode);
    if ((fs.lstatSync(full).mode & 0o777) !== mode) fs.chmodSync(full, mode);
    handOver(full, full);
    return true;
  }
  try {
    (isDirectory(before) ? fs.rmdirSync : fs.unlinkSync)(full);
    return true;
  } catch (error) {
    if (codeOf(error) === "ENOTEMPTY" || codeOf(error) === "EEXIST") return false;
    throw error;
  }
};

export const tidy = (move: Move, steps: ReadonlyArray<Delta>): void => {
  for (const { path } of steps)
    if (isReachable(move, path) && statOf(draftOf(move, path))) fs.unlinkSync(draftOf(move, path));
};
