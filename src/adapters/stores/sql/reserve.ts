import { randomBytes } from "node:crypto";
import { type FileHandle, open, rm } from "node:fs/promises";
import * as Effect from "effect/Effect";
import * as Semaphore from "effect/Semaphore";
import type { TranscriptStoreError } from "../../../domain/errors.ts";
import { io } from "../io.ts";

/** Enough for some dozens of leases to be given back, or a few small sessions to be deleted. */
const BYTES = 256 * 1024;

/** Room on a database's disk, set aside because giving up a lease or deleting a session is a write too. */
export interface Reserve {
  /** Sets the room aside, or fails because the disk is too full. */
  readonly fill: Effect.Effect<void, TranscriptStoreError>;
  /** Runs a write that may be repeated, and if it fails, runs it again with the room. */
  readonly rescue: <A>(write: Effect.Effect<A, TranscriptStoreError>) => Effect.Effect<A, TranscriptStoreError>;
}

/** For a database whose disk is not ours. */
export const NO_RESERVE: Reserve = { fill: Effect.void, rescue: (write) => write };

/** A reserve beside the file at `path`. Its own file has no name, so it goes with the process however that ends. */
export const makeReserve = Effect.fnUntraced(function* (path: string) {
  const lock = Semaphore.makeUnsafe(1);
  let file: FileHandle | undefined;
  let size = 0;
  yield* Effect.addFinalizer(() => lock.withPermit(Effect.ignore(io(async () => file?.close()))));

  const fill = io(async () => {
    if (file === undefined) {
      const name = `${path}-${crypto.randomUUID()}`;
      file = await open(name, "wx", 0o600);
      await rm(name);
    }
    // Zeros would take no room on a file system that compresses.
    while (size < BYTES) size += (await file.write(randomBytes(BYTES - size), { position: size })).bytesWritten;
  });
  const empty = io(async () => {
    await file?.truncate(0);
    size = 0;
  });

  return {
    fill: Effect.suspend(() => (size < BYTES ? lock.withPermit(fill) : Effect.void)),
    rescue: (write) =>
      Effect.catchIf(
        write,
        ({ message }) => message.endsWith("database or disk is full"),
        // What the write leaves is taken back, or the next append would use it up.
        () => lock.withPermit(Effect.ensuring(Effect.andThen(empty, write), Effect.ignore(fill))),
      ),
  } satisfies Reserve as Reserve;
});
