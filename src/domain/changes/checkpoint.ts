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

/** The line of a patch after which a binary file's contents follow. */
export const BINARY_PATCH = "GIT binary patch";

/** What `diff` takes. */
export const DiffOptions = Schema.Struct({
  /** A turn, or a rewind. Omitted, it is the whole session. */
  turnId: optional(Schema.String),
});
export type DiffOptions = typeof DiffOptions.Type;

/** What `rewind` takes besides its turn. */
export const RewindOptions = Schema.Struct({
  /** `false` leaves the files as they are. */
  files: optional(Schema.Boolean),
  /** `false` leaves the conversation as it is. */
  conversation: optional(Schema.Boolean),
  /** Says what would happen, and changes nothing. */
  dryRun: optional(Schema.Boolean),
  /** Also restores what someone else may have changed. */
  force: optional(Schema.Boolean),
}).check(
  Schema.makeFilter(
    ({ files = true, conversation = true }) =>
      files || conversation || "With neither files nor conversation there is nothing to rewind",
  ),
);
export type RewindOptions = typeof RewindOptions.Type;

/** What a rewind did. Paths are relative to the workdir. */
export interface Rewound {
  /** Pass it to `rewind` to undo this rewind. A dry run has none. */
  readonly rewindId?: string | undefined;
  readonly restored: ReadonlyArray<string>;
  /** Left as they are, since someone else may have changed them, or they are protected, ignored or too large. */
  readonly skipped: ReadonlyArray<string>;
  /** `false` if the agent starts afresh, from a digest of the turns that remain. */
  readonly exact: boolean;
}

/** What `apply` takes. */
export const ApplyOptions = Schema.Struct({ dryRun: RewindOptions.fields.dryRun });
export type ApplyOptions = typeof ApplyOptions.Type;

/** What an apply did. With any conflict it has changed nothing. */
export interface Applied {
  readonly applied: ReadonlyArray<string>;
  readonly conflicts: ReadonlyArray<string>;
  /** What changed in the copy and stays there, since it is protected, ignored or too large. A directory stands for all in it. */
  readonly skipped: ReadonlyArray<string>;
}
