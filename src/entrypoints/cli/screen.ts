import type { WriteStream } from "node:tty";
import * as Effect from "effect/Effect";
import { escapeControls, stripControls } from "../../domain/text.ts";

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

/** How a piece of a line looks. */
export type Style = keyof typeof STYLES;

/** One line of output. Style is kept apart from text, so that no text can bring a control sequence of its own. */
export type Line = ReadonlyArray<string | readonly [Style, string]>;

/** Whether a stream is a terminal that can do more than print lines. */
export const isCapable = (stream: WriteStream): boolean => stream.isTTY && process.env.TERM !== "dumb";

/** A line as it is written to `stream`. */
export const paint = (line: Line, stream: WriteStream): string => {
  const coloured = isCapable(stream) && !process.env.NO_COLOR;
  return line
    .map((span) => {
      if (typeof span === "string") return escapeControls(span);
      const text = escapeControls(span[1]);
      return coloured && text !== "" ? `\x1b[${STYLES[span[0]]}m${text}\x1b[0m` : text;
    })
    .join("");
};

/** All that the command line writes goes through here: results to standard output, the rest to standard error. */
export class Screen {
  readonly #out: WriteStream;
  readonly #err: WriteStream;
  /** Whether the answer stops in the middle of a line. */
  #open = false;
  /** The first half of a character that two pieces of the answer share. */
  #half = "";
  #progressWidth = 0;
  #boardHeight = 0;

  constructor(out: WriteStream, err: WriteStream) {
    this.#out = out;
    // If this one fails the answer may still have a reader, and there is nowhere left to complain.
    this.#err = err.on("error", () => {});
  }

  /** Whether a person reads the answer as it comes, among the notes. */
  get isWatched(): boolean {
    return this.#out.isTTY && this.#err.isTTY;
  }

  /** Waits while the reader of standard output is behind. */
  readonly drained: Effect.Effect<void> = Effect.callback((resume) => {
    const out = this.#out;
    if (!out.writableNeedDrain || out.errored) return resume(Effect.void);
    const stop = (): void => void out.off("drain", go).off("error", go);
    const go = (): void => {
      stop();
      resume(Effect.void);
    };
    out.on("drain", go).on("error", go);
    return Effect.sync(stop);
  });

  /** Adds to the answer. */
  answer(piece: string): void {
    const joined = this.#half + stripControls(piece);
    this.#half = /[\ud800-\udbff]/.test(joined.slice(-1)) ? joined.slice(-1) : "";
    const text = joined.slice(0, joined.length - this.#half.length);
    if (text === "") return;
    this.progress("");
    this.#out.write(text);
    this.#open = !text.endsWith("\n");
  }

  /** Ends the answer's last line. */
  endLine(): void {
    if (this.#open) this.#out.write("\n");
    this.#open = false;
  }

  /** Writes results. */
  print(...lines: ReadonlyArray<Line>): void {
    this.endLine();
    this.#write(this.#out, lines);
  }

  /** Writes a text that a program needs to the byte. A terminal gets the lines that `readable` makes of it instead. */
  exact(text: string, readable: (text: string) => ReadonlyArray<Line>): void {
    if (this.#out.isTTY) this.#write(this.#out, readable(text));
    else this.#out.write(text);
  }

  /** Writes a value as one line of JSON. `JSON.stringify` leaves some controls raw, and their escapes are JSON too. */
  json(value: unknown): void {
    this.print([JSON.stringify(value)]);
  }

  /** Writes what is not a result. */
  note(...lines: ReadonlyArray<Line>): void {
    if (lines.length > 0 && this.isWatched) this.endLine();
    this.#write(this.#err, lines);
  }

  /** Shows a short text on a terminal until anything else is written. */
  progress(text: string): void {
    if (!isCapable(this.#err) || (this.#open && this.isWatched)) return;
    const shown = text.slice(0, (this.#err.columns || 80) - 1);
    if (shown === "" && this.#progressWidth === 0) return;
    this.#err.write(`\r${paint([["dim", shown.padEnd(this.#progressWidth)]], this.#err)}\r`);
    this.#progressWidth = shown.length;
  }

  /** As `progress`, for several lines. They are cut at the terminal's edge, since a wrapped one could not be erased. */
  board(lines: ReadonlyArray<Line>): void {
    if (!isCapable(this.#err) || lines.length + this.#boardHeight === 0) return;
    const shown = lines.slice(0, (this.#err.rows || 24) - 1).map((line) => `${paint(line, this.#err)}\n`);
    const erase = this.#boardHeight === 0 ? "" : `\r\x1b[${this.#boardHeight}A\x1b[J`;
    this.#err.write(`${erase}\x1b[?7l${shown.join("")}\x1b[?7h`);
    this.#boardHeight = shown.length;
  }

  #write(stream: WriteStream, lines: ReadonlyArray<Line>): void {
    if (lines.length === 0) return;
    this.progress("");
    this.board([]);
    stream.write(lines.map((line) => `${paint(line, stream)}\n`).join(""));
  }
}

/** The process's own screen. */
export const screen = new Screen(process.stdout, process.stderr);
