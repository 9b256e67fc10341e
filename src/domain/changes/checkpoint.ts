import * as Schema from "effect/Schema";

const { optional } = Schema;
const Count = Schema.Int.check(Schema.isGreaterThanOrEqualTo(0));

/** The `checkpoints` option, where it is not just `true`. */
export const CheckpointOptions = Schema.Struct({
  /** Where snapshots are kept. It is hidden from agents. */
  dir: optional(Schema.NonEmptyString),
  /** A larger file is not captured, and so never deleted or restored. */
  maxFileBytes: optional(Schema.Int.check(Schema.isGreaterThan(0))),
});
export type CheckpointOptions = typeof CheckpointOptions.Type;

/** The `isolate` option, where it is not just `true`. */
export const IsolateOptions = Schema.Struct({
  /** Where copies are made. */
  dir: optional(Schema.NonEmptyString),
});
export type IsolateOptions = typeof IsolateOptions.Type;

/** A file that differs between two snapshots. Its path is relative to the workdir, and a binary one has no lines. */
export const FileChange = Schema.Struct({
  path: Schema.String,
  status: Schema.Literals(["added", "modified", "deleted"]),
  additions: Count,
  deletions: Count,
});
export type FileChange = typeof FileChange.Type;

/** Two snapshots, by their ids. */
export const Span = Schema.Struct({ from: Schema.String, to: Schema.String });
export type Span = typeof Span.Type;

/** The workdir before and after one turn, or one rewind. */
export interface Checkpoint extends Span {
  /** The parts of it in which someone else may have been writing, such as a wait for a person. */
  readonly shared: ReadonlyArray<Span>;
}

/** Changed files, and the patch that `git apply` makes them with. */
export interface Diff {
  readonly files: ReadonlyArray<FileChange>;
  readonly patch: string;
}
