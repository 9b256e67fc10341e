import { spawn } from "node:child_process";
import { devNull } from "node:os";
import { delimiter, isAbsolute } from "node:path";
import type { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

/** A running git. */
export interface Git {
  readonly input: NodeJS.WritableStream;
  readonly output: Readable;
  /** Rejects with what git said, if it fails. */
  readonly ended: Promise<void>;
}

/** Starts git on a directory of our own. It has no working tree, and nothing of the host's but the way to the program. */
export const start = (gitDir: string, args: ReadonlyArray<string>, signal?: AbortSignal): Git => {
  const { PATH = "/usr/bin:/bin", SystemRoot } = process.env;
  const env = {
    PATH: PATH.split(delimiter).filter(isAbsolute).join(delimiter) || devNull,
    SystemRoot,
    LC_ALL: "C",
    GIT_DIR: gitDir,
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_CONFIG_GLOBAL: devNull,
    GIT_ATTR_NOSYSTEM: "1",
  };
  // In a group of its own, it outlasts the Ctrl-C that cancels a turn. It ends with its input.
  const child = spawn("git", args, {
    cwd: "/",
    env,
    signal,
    detached: process.platform !== "win32",
    windowsHide: true,
  });
  const ended = new Promise<void>((resolve, reject) => {
    let failure: unknown;
    child.on("error", (error) => (failure = error));
    const said = text(child.stderr).catch(() => "");
    child.on("close", async (code, killedBy) => {
      if (code === 0) resolve();
      else reject(failure ?? new Error(`git ${args[0]} ended with ${code ?? killedBy}. ${(await said).trim()}`));
    });
  });
  ended.catch(() => {});
  // Why it stopped reading is told by `ended`.
  child.stdin.on("error", () => {});
  return { input: child.stdin, output: child.stdout, ended };
};

/** Runs git to its end, and gives its output. If `input` throws, that is the failure. */
export const run = async (
  gitDir: string,
  args: ReadonlyArray<string>,
  input: Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>,
  signal?: AbortSignal,
): Promise<string> => {
  const git = start(gitDir, args, signal);
  let thrown: unknown;
  const feed = async function* () {
    try {
      yield* input;
    } catch (error) {
      thrown = error;
    }
  };
  const [output] = await Promise.all([buffer(git.output), pipeline(feed, git.input).catch(() => {})]);
  await git.ended.catch((error: unknown) => (thrown ??= error));
  if (thrown !== undefined) throw thrown;
  return output.toString();
};
