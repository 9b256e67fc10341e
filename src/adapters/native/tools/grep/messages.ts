/** How much of a line is shown. */
export const LINE_CHARS = 400;

/** Files to search, relative to `directory`. */
export interface ScanRequest {
  readonly directory: string;
  readonly files: ReadonlyArray<string>;
  /** What each file holds, where they are not on the disk. */
  readonly contents?: ReadonlyArray<Uint8Array> | undefined;
  readonly pattern: RegExp;
  /** The scan stops after this many findings. */
  readonly limit: number;
}

/** A line that matched. With no `line`, a file that was not searched. */
export interface Finding {
  readonly file: string;
  readonly line?: number;
  readonly text?: string;
  /** For a line that is too long to show: its length, where the match is, and where in it `text` starts. */
  readonly long?: { readonly length: number; readonly at: number; readonly from: number };
  readonly skipped?: "large" | "binary" | "unreadable";
}
