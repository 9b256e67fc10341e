import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import type { Readable, Writable } from "node:stream";
import { globAll, globAllSync } from "./glob/all.ts";

/** The options of `child_process.spawn` that turnwise sets. Pass them all on: supervision relies on them. */
export interface HostSpawnOptions {
  readonly cwd: string;
  readonly env: Record<string, string>;
  readonly stdio: "pipe";
  readonly detached: boolean;
  readonly windowsHide: boolean;
}

/** The part of a `ChildProcess` that turnwise uses. */
export interface HostProcess {
  /** Unset if the program did not start; an `error` event then says why. */
  readonly pid?: number | undefined;
  readonly stdin: Writable | null;
  readonly stdout: Readable | null;
  readonly stderr: Readable | null;
  kill(signal: "SIGTERM" | "SIGKILL"): unknown;
  on(event: "exit", listener: (code: number | null, signal: string | null) => void): unknown;
  on(event: "error", listener: (error: Error) => void): unknown;
}

/** Where a glob starts, and the patterns that it leaves out. */
export interface HostGlobOptions {
  readonly cwd: string;
  readonly ignore?: ReadonlyArray<string> | undefined;
}

/** How processes start and globs expand. Globs give files relative to `cwd`, count dot files and follow no link. */
export interface HostRuntime {
  readonly spawn: (command: string, args: ReadonlyArray<string>, options: HostSpawnOptions) => HostProcess;
  /** With `gitignore` it should also leave out `.git` and what git ignores. */
  readonly glob: (
    pattern: string,
    options: HostGlobOptions & { readonly gitignore?: boolean | undefined; readonly signal?: AbortSignal | undefined },
  ) => Promise<ReadonlyArray<string>>;
  readonly globSync: (pattern: string, options: HostGlobOptions) => ReadonlyArray<string>;
}

/** The default runtime, for Node and Bun. */
export const nodeRuntime: HostRuntime = {
  spawn: (command, args, options) => {
    // cross-spawn finds `.cmd` launchers and follows shebangs. Elsewhere it changes nothing, and is slow to load.
    if (process.platform !== "win32") return spawn(command, args, options);
    const crossSpawn: typeof import("cross-spawn") = createRequire(import.meta.url)("cross-spawn");
    return crossSpawn(command, args, options);
  },
  glob: async (pattern, options) =>
    options.gitignore
      ? (await import("./glob/unignored.ts")).globUnignored(pattern, options)
      : globAll(pattern, options),
  globSync: globAllSync,
};
