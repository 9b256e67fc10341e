import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Applied, Checkpoint, CheckpointOptions, FileChange, Span } from "../domain/changes/checkpoint.ts";
import type { CapabilityUnsupportedError, CheckpointError, InvalidOptionsError } from "../domain/errors.ts";
import type { AccessPolicy } from "../domain/permissions/sandbox.ts";

/** Whose snapshots to open. */
export interface SnapshotsRequest extends CheckpointOptions {
  readonly sessionId: string;
  readonly workdir: string;
  /** What is hidden and protected in the workdir, or in the source of a copy. It can change at a hand-off. */
  readonly policy: (directory: string) => Effect.Effect<AccessPolicy, CheckpointError>;
  /** The `path` that this session's snapshots had before. If they are gone, it starts with none. */
  readonly path?: string | undefined;
  /** The `path` of another session's snapshots. A fork starts with its own copy of them. */
  readonly inherit?: string | undefined;
}

/** A change to a directory that has been worked out and not yet made. `from` is a snapshot of it as it is now. */
export interface Move extends Span {
  readonly directory: string;
}

/**
 * One session's snapshots of its workdir. Hidden paths are never captured. A path that is ignored or too large in either of
 * two snapshots does not differ between them. The core runs one operation at a time.
 */
export interface Snapshots {
  /** Where they are kept, for the log. */
  readonly path: string;
  /** Takes one, and gives its id. One that is `pinned` is kept for as long as the workdir is there. */
  readonly capture: (options?: { readonly pinned?: boolean }) => Effect.Effect<string, CheckpointError>;
  /**
   * Tells other sessions on these files that this one is writing, until the scope closes. The effect that it gives says
   * whether any of them has been writing meanwhile.
   */
  readonly claim: Effect.Effect<Effect.Effect<boolean>, CheckpointError, Scope.Scope>;
  /** What these did together, oldest first: each path that any changed, from before its first change to after its last. */
  readonly changes: (spans: ReadonlyArray<Span>) => Effect.Effect<ReadonlyArray<FileChange>, CheckpointError>;
  /** The same, as a patch. */
  readonly patch: (spans: ReadonlyArray<Span>) => Effect.Effect<string, CheckpointError>;
  /** Works out how to undo these, oldest first. It skips what is protected, and unless `force` what others may have changed. */
  readonly planRewind: (
    checkpoints: ReadonlyArray<Checkpoint>,
    options: { readonly force: boolean },
  ) => Effect.Effect<
    { readonly move: Move; readonly restored: ReadonlyArray<string>; readonly skipped: ReadonlyArray<string> },
    CheckpointError
  >;
  /** Works out a three-way merge of `work` into the directory `source`. With any conflict, the move changes nothing. */
  readonly planApply: (work: Span, source: string) => Effect.Effect<Applied & { readonly move: Move }, CheckpointError>;
  /** Makes all of a move or none of it. It fails if one of its paths has changed since it was worked out. */
  readonly move: (move: Move) => Effect.Effect<void, CheckpointError>;
  /** Takes back however much of a move was made before a crash. What someone has changed since stays. */
  readonly revert: (move: Move) => Effect.Effect<void, CheckpointError>;
}

/** Snapshots of workdirs, on which `diff`, `rewind` and `apply` rest. */
export class Checkpoints extends Context.Service<
  Checkpoints,
  {
    /** The real path of the directory that holds all sessions' snapshots, made if need be, for the sandbox to hide. */
    readonly root: (options: CheckpointOptions) => Effect.Effect<string, InvalidOptionsError>;
    /** Refuses, with the reason, a workdir that cannot have snapshots, or a host that cannot take them. */
    readonly check: (workdir: string) => Effect.Effect<void, InvalidOptionsError | CapabilityUnsupportedError>;
    readonly open: (request: SnapshotsRequest) => Effect.Effect<Snapshots, CheckpointError, Scope.Scope>;
    /** Deletes a session's snapshots. A log is no proof of anything, so a path that is not really theirs is left alone. */
    readonly remove: (sessionId: string, path: string) => Effect.Effect<void, CheckpointError>;
  }
>()("turnwise/Checkpoints") {}
