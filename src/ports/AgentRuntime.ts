import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type * as Stream from "effect/Stream";
import type { SpawnError } from "../domain/errors.ts";

/** A program to run. No shell reads it, and `env` is its whole environment. */
export interface Command {
  readonly command: string;
  readonly args: ReadonlyArray<string>;
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
}

/** How a process ended: with a code, or by a signal. */
export interface ExitStatus {
  readonly code: number | null;
  readonly signal: string | null;
}

/** A running program and everything that it starts. */
export interface Process {
  readonly pid: number;
  /** Queues bytes for standard input. What a dead process can no longer read is dropped. */
  readonly write: (data: Uint8Array | string) => void;
  readonly closeInput: () => void;
  /** Ends promptly after the process has exited, with all that it wrote, even if a descendant holds the pipe. */
  readonly stdout: Stream.Stream<Uint8Array>;
  /** As `stdout`. Read both, or the process blocks on a full pipe. */
  readonly stderr: Stream.Stream<Uint8Array>;
  /** Waits for the process itself, not for its descendants. */
  readonly exit: Effect.Effect<ExitStatus>;
  /** Asks the process to stop, with SIGTERM. */
  readonly terminate: Effect.Effect<void>;
  /** Kills the process and all its descendants, and waits until they are gone. */
  readonly kill: Effect.Effect<void>;
  /** The living descendants, as the host numbers them. Empty where the platform cannot tell. */
  readonly descendants: Effect.Effect<ReadonlyArray<Descendant>>;
}

/** A process below a spawned one. */
export interface Descendant {
  readonly pid: number;
  readonly parentPid: number;
  readonly argv: ReadonlyArray<string>;
  /** Kills it and its own descendants. */
  readonly kill: Effect.Effect<void>;
}

/** Processes, globs and the environment of the machine that agents run on. */
export class AgentRuntime extends Context.Service<
  AgentRuntime,
  {
    /** The host's own environment. Backends pass on an allowlist of it. */
    readonly env: Effect.Effect<Readonly<Record<string, string>>>;
    /** Starts a program. Its whole tree dies when the scope closes, and when the host is killed. */
    readonly spawn: (command: Command) => Effect.Effect<Process, SpawnError, Scope.Scope>;
    /** Whether a program is certain not to be found with this `PATH`. A tool that needs it is then not offered. */
    readonly lacks?: ((program: string, path: string | undefined) => boolean) | undefined;
    /** Files below `cwd` that match, relative to it. Dot files count, and links are not followed. */
    readonly glob: (
      pattern: string,
      options: {
        readonly cwd: string;
        /** Patterns to leave out. A directory that matches is not entered. */
        readonly ignore?: ReadonlyArray<string> | undefined;
        /** Also leave out `.git` and what git ignores. */
        readonly gitignore?: boolean | undefined;
        /** With `gitignore`, it may also list the links that could lead to a match, each with a slash after it. */
        readonly links?: boolean | undefined;
      },
    ) => Effect.Effect<ReadonlyArray<string>>;
  }
>()("turnwise/AgentRuntime") {}
