import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { IsolateOptions } from "../domain/changes/checkpoint.ts";
import type { CheckpointError, InvalidOptionsError } from "../domain/errors.ts";
import type { AccessPolicy } from "../domain/permissions/sandbox.ts";

/** What to copy, and for whom. */
export interface CopyRequest extends IsolateOptions {
  readonly sessionId: string;
  /** Its `workdir` is the directory to copy. What it hides is left out. */
  readonly policy: AccessPolicy;
}

/** The copies in which isolated sessions work. Nothing that is written in one reaches its source. */
export class Copies extends Context.Service<
  Copies,
  {
    /** The real path of the directory that holds all copies, made if need be, for the sandbox to hide. */
    readonly root: (options: IsolateOptions) => Effect.Effect<string, InvalidOptionsError>;
    /** Makes a copy, and gives the real path to work in. If that fails or is interrupted, nothing is left. */
    readonly make: (request: CopyRequest) => Effect.Effect<string, CheckpointError | InvalidOptionsError>;
    /** Deletes a session's copy. A log is no proof of anything, so a path that is not really its copy is left alone. */
    readonly remove: (sessionId: string, workdir: string) => Effect.Effect<void, CheckpointError>;
  }
>()("turnwise/Copies") {}
