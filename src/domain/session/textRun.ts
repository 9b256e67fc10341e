/** Chunks kept apart before they are joined. A chunk costs tens of bytes beyond its text. */
const LOOSE_CHUNKS = 256;

/** Text that grows a chunk at a time, in memory close to its own size, and is cheap to read near its end. */
export class TextRun {
  readonly #parts: Array<string> = [];
  #joined = 0;
  #length = 0;

  get length(): number {
    return this.#length;
  }

  append(chunk: string): void {
    this.#length += chunk.length;
    if (this.#parts.push(chunk) - this.#joined < LOOSE_CHUNKS) return;
    this.#joined = this.#parts.push(this.#parts.splice(this.#joined).join(""));
  }

  /** The text from `offset` on. */
  slice(offset: number): string {
    let index = this.#parts.length;
    let start = this.#length;
    while (start > offset && index > 0) start -= this.#parts[--index]?.length ?? 0;
    return this.#parts
      .slice(index)
      .join("")
      .slice(offset - start);
  }
}
