import { Buffer } from "node:buffer";

/** Bytes for a reader, and the cursor from which it goes on after them. */
export interface Frame {
  readonly bytes: Uint8Array;
  readonly cursor: string | undefined;
}

/** The most that is handed to a socket at once, and so the most that one which never drains can hold. */
const PIECE_BYTES = 64 * 1024;

/** What one reader has yet to be sent. Frames that it has not begun may be dropped, since the log still has them. */
export class Backlog {
  /** The next frame is the last. */
  #frames: Array<Frame> = [];
  /** A frame that has begun, and how much of it has been taken. */
  #begun: Uint8Array | undefined;
  #offset = 0;
  #sent: string | undefined;
  /** The bytes that it keeps in memory. */
  size = 0;
  /** Whether the log has to be read again from `cursor`. */
  isPartial = false;
  /** Whether the rest of a frame was dropped, so that the stream cannot go on. */
  isCut = false;
  /** Since when the reader has not asked for more. */
  awaySince: number | undefined;

  constructor(after: string | undefined) {
    this.#sent = after;
  }

  /** The cursor of the last frame that it has, or has given. */
  get cursor(): string | undefined {
    return this.#frames[0]?.cursor ?? this.#sent;
  }

  /** Takes the next frames, once the earlier ones have all been taken. */
  fill(frames: ReadonlyArray<Frame>): void {
    this.#frames = frames.toReversed();
    this.size = frames.reduce((sum, { bytes }) => sum + bytes.length, 0);
  }

  /** The next bytes, as a copy that keeps no frame alive. */
  take(): Uint8Array {
    const parts: Array<Uint8Array> = [];
    for (let room = PIECE_BYTES; room > 0 && this.size > 0;) {
      const bytes = this.#begun ?? this.#begin();
      const part = bytes.subarray(this.#offset, this.#offset + room);
      this.#offset += part.length;
      this.#begun = this.#offset < bytes.length ? bytes : undefined;
      if (this.#begun === undefined) this.size -= bytes.length;
      room -= part.length;
      parts.push(part);
    }
    return Buffer.concat(parts);
  }

  /** Drops the latest frames until `limit` bytes are left, or only the `spared` next ones and one that has begun. */
  trim(limit: number, spared = 0): void {
    let dropped = 0;
    while (this.size > limit && dropped < this.#frames.length - spared)
      this.size -= this.#frames[dropped++]?.bytes.length ?? 0;
    this.#frames.splice(0, dropped);
    this.isPartial ||= dropped > 0;
  }

  /** Drops everything. */
  clear(): void {
    this.trim(0);
    this.isCut ||= this.#begun !== undefined;
    [this.#begun, this.size] = [undefined, 0];
  }

  #begin(): Uint8Array {
    const { bytes, cursor } = this.#frames.pop() as Frame;
    [this.#sent, this.#offset] = [cursor, 0];
    return bytes;
  }
}

/**
 * Brings backlogs within `limit` together, to make room for `latest`. Each is first cut down to an equal share, which
 * costs its reader only another look at the log. If single events are too large for that, the readers that have been
 * away longest lose theirs. `latest` always keeps a frame, so that a log of any size can be read.
 */
export const makeRoom = (all: Iterable<Backlog>, latest: Backlog, limit: number): void => {
  const holding = [...all].filter(({ size }) => size > 0);
  const excess = () => holding.reduce((sum, { size }) => sum + size, -limit);
  if (excess() <= 0) return;
  for (const backlog of holding) backlog.trim(limit / holding.length, backlog === latest ? 1 : 0);
  let left = excess();
  const away = ({ awaySince = Number.MAX_SAFE_INTEGER }: Backlog) => awaySince;
  for (const backlog of holding.sort((a, b) => away(a) - away(b))) {
    if (left <= 0 || backlog === latest || backlog.size <= limit / holding.length) continue;
    left -= backlog.size;
    backlog.clear();
  }
};
