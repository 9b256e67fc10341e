import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { Path } from "effect/Path";
import * as Stream from "effect/Stream";
import { BackendUnavailableError } from "../../../domain/errors.ts";
import { isWithinRoots, PRIVATE_DIRECTORIES } from "../../../domain/permissions/paths.ts";
import { tail } from "../../../domain/text.ts";
import { AgentRuntime } from "../../../ports/AgentRuntime.ts";
import { Workspace } from "../../../ports/Workspace.ts";
import type { Env } from "../agents/Preset.ts";
import type { Setup } from "../setup.ts";
import { findCandidate, which } from "./launcher.ts";

/** An agent's program, ready to run. */
export interface Installation {
  readonly command: string;
  readonly args: ReadonlyArray<string>;
  /** The agent's environment, with whatever npx fetched on its `PATH`. */
  readonly env: Env;
}

const DOWNLOAD_TIMEOUT = "10 minutes";

/**
 * Has npx fetch the packages, and gives the `PATH` on which it put them. This is a step of its own, away from the
 * workdir and outside the sandbox: a project's `.npmrc` must not choose the registry, and no agent may write the cache.
 */
const download = Effect.fnUntraced(
  function* (npx: string, packages: ReadonlyArray<string>, env: Env) {
    const runtime = yield* AgentRuntime;
    const cwd = yield* (yield* Workspace).open(undefined);
    const npmSettings = Object.entries(yield* runtime.env).filter(([name]) =>
      /^npm_config_(registry|cache|userconfig)$/i.test(name),
    );
    const child = yield* runtime.spawn({
      command: npx,
      args: [
        "--yes",
        `--prefix=${cwd}`,
        ...packages.map((name) => `--package=${name}`),
        "--",
        "node",
        "-p",
        "process.env.PATH",
      ],
      cwd,
      env: { ...Object.fromEntries(npmSettings), ...env },
    });
    child.closeInput();
    const text = (stream: Stream.Stream<Uint8Array>) => Stream.mkString(Stream.decodeText(stream));
    const [path, said, { code }] = yield* Effect.all([text(child.stdout), text(child.stderr), child.exit], {
      concurrency: 3,
    });
    const bin = path
      .trim()
      .split(process.platform === "win32" ? ";" : ":")
      .find((entry) => entry.includes("_npx"));
    return code === 0 && bin !== undefined ? bin : yield* Effect.fail({ message: tail(said.trim(), 2048) });
  },
  Effect.timeoutOrElse({
    duration: DOWNLOAD_TIMEOUT,
    orElse: () => Effect.fail({ message: `It took ${DOWNLOAD_TIMEOUT}.` }),
  }),
  Effect.scoped,
);

/** Finds the agent's launcher, and fetches it if only npx is there. */
export const install = Effect.fnUntraced(function* ({ agent, context, preset: { launcher } }: Setup, env: Env) {
  const args = agent.args ?? launcher?.args ?? [];
  const candidate = findCandidate(agent, env);
  if (candidate?.kind === "local") return { command: candidate.path, args, env } satisfies Installation;
  // A runtime of the user's may know a command that this machine does not. If it does not, the spawn says so.
  if (agent.command !== undefined || launcher === undefined) return { command: agent.command ?? "", args, env };

  const unavailable = (why: string) =>
    new BackendUnavailableError({
      message: `${why} Install the agent with: npm install -g ${launcher.packages.join(" ")}`,
      detail: "launcher",
    });
  const missing = [launcher.command, ...(launcher.needs ?? [])].filter((name) => !which(name, env)).join(" and ");
  if (candidate === undefined) return yield* unavailable(`Neither ${missing} nor npx is on PATH.`);
  const bin = yield* Effect.mapError(download(candidate.path, launcher.packages, env), ({ message }) =>
    unavailable(`${missing} is not on PATH, and npx could not fetch it. ${context.scrub(message)}\n`),
  );
  const { Path: windowsPath, PATH = windowsPath, ...rest } = env;
  const fetched = { ...rest, PATH: [bin, PATH].join(process.platform === "win32" ? ";" : ":") };
  return { command: which(launcher.command, fetched) ?? launcher.command, args, env: fetched };
});

/** The places that an installation's programs and scripts are in, which the sandbox must show wherever they are. */
export const rootsOf = Effect.fnUntraced(function* ({ preset }: Setup, { command, args, env }: Installation) {
  const fs = yield* FileSystem;
  const paths = yield* Path;
  const programs = [command, "node", ...(preset.launcher?.needs ?? [])].flatMap((name) => which(name, env) ?? []);
  const roots = new Set<string>();
  for (const file of [...programs, ...args.filter((argument) => paths.isAbsolute(argument))]) {
    const real = yield* Effect.orElseSucceed(fs.realPath(file), () => undefined);
    if (real === undefined || (yield* Effect.orElseSucceed(fs.stat(real), () => undefined))?.type !== "File") continue;
    for (const directory of [
      paths.dirname(real),
      yield* Effect.orElseSucceed(fs.realPath(paths.dirname(file)), () => real),
    ]) {
      // A package's dependencies are in the outermost `node_modules` above it.
      const root = /^.*?[\\/]node_modules(?=$|[\\/])/.exec(directory)?.[0] ?? directory;
      roots.add(PRIVATE_DIRECTORIES.some((own) => isWithinRoots(own, [root])) ? real : root);
    }
    // A program in `bin` loads its libraries from the `lib` beside it.
    const loaded = paths.basename(paths.dirname(real)) === "bin" ? [paths.resolve(real, "../../lib")] : [];
    // Node looks in every directory above a script for its module type and for the packages that it imports.
    for (let above = paths.dirname(real); above !== paths.dirname(above); above = paths.dirname(above)) {
      loaded.push(paths.join(above, "node_modules"), paths.join(above, "package.json"));
    }
    for (const path of loaded) if (yield* Effect.orElseSucceed(fs.exists(path), () => false)) roots.add(path);
  }
  return [...roots];
});
