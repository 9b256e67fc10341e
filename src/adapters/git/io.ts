import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import { CheckpointError, messageOf } from "../../domain/errors.ts";

export const codeOf = (error: unknown): string | undefined =>
  Predicate.hasProperty(error, "code") ? String(error.code) : undefined;

/** A failure has the system's code, such as `ENOSPC`, as its `detail`. */
const failure = (cause: unknown): CheckpointError =>
  cause instanceof CheckpointError
    ? cause
    : new CheckpointError({ message: `A checkpoint failed: ${messageOf(cause)}`, detail: codeOf(cause), cause });

export const attempt = <A>(operation: () => A): Effect.Effect<A, CheckpointError> =>
  Effect.try({ try: operation, catch: failure });

/** An interruption aborts the operation and waits for it, so that the next one never runs beside it. */
export const io = <A>(operation: (signal: AbortSignal) => Promise<A>): Effect.Effect<A, CheckpointError> =>
  Effect.callback((resume, signal) => {
    const ended = operation(signal).then(
      (value) => resume(Effect.succeed(value)),
      (cause) => resume(Effect.fail(failure(cause))),
    );
    return Effect.promise(() => ended);
  });

/** Git's id for these bytes. */
export const idOf = (bytes: Uint8Array): string =>
  createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");

export const statOf = (path: string): fs.Stats | undefined => fs.lstatSync(path, { throwIfNoEntry: false });

const HAS_PROC = fs.existsSync("/proc/self/fd");

/** The content of a regular file of up to `limit` bytes, at a real path. It follows no link and waits for no pipe. */
export const readRegular = (path: string, limit: number): Buffer | undefined => {
  const file = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
  try {
    const stat = fs.fstatSync(file);
    // A directory on the way may just have been swapped for a link to something hidden.
    const isThere = !HAS_PROC || fs.readlinkSync(`/proc/self/fd/${file}`) === path;
    return isThere && stat.isFile() && stat.size <= limit ? fs.readFileSync(file) : undefined;
  } finally {
    fs.closeSync(file);
  }
};

/** The same, for a file that is as good as empty if it cannot be read. */
export const readOptional = (path: string, limit = 1024 * 1024): Buffer => {
  try {
    return (statOf(path)?.isFile() && readRegular(path, limit)) || Buffer.alloc(0);
  } catch {
    return Buffer.alloc(0);
  }
};

/** What changes whenever a file does. */
export interface Stamp {
  readonly ctimeMs: number;
  readonly mtimeMs: number;
  readonly size: number;
  readonly ino: number;
}

/** More than file times can lag behind the clock. */
export const TICK_MS = 20;

/**
 * File times move in ticks, so a second write within one leaves the same stamp. What has only just changed therefore
 * gets none, and is read again next time. `since` is a time before the file was looked at.
 */
export const stampOf = ({ ctimeMs, mtimeMs, size, ino }: fs.Stats, since: number): Stamp | undefined =>
  since - ctimeMs > (ctimeMs % 10 === 0 ? 3000 : 5 * TICK_MS) ? { ctimeMs, mtimeMs, size, ino } : undefined;

export const isUnchanged = (stamp: Stamp | undefined, stat: fs.Stats): boolean =>
  stamp?.ctimeMs === stat.ctimeMs &&
  stamp.mtimeMs === stat.mtimeMs &&
  stamp.size === stat.size &&
  stamp.ino === stat.ino;
