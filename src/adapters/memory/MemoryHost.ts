import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Glob from "effect/Glob";
import * as Layer from "effect/Layer";
import * as PathFilter from "effect/PathFilter";
import { InvalidOptionsError, SandboxUnavailableError, SpawnError } from "../../domain/errors.ts";
import { isAbsolutePath, normalizePath } from "../../domain/permissions/paths.ts";
import { AGENT_CONFIGURATION, checkWritable, permit } from "../../domain/permissions/policy.ts";
import { isReadOnly } from "../../domain/permissions/profile.ts";
import { AgentRuntime } from "../../ports/AgentRuntime.ts";
import { Sandbox } from "../../ports/Sandbox.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { absolute, type Files, makeFileSystem } from "./fileSystem.ts";

const message = "The in-memory host runs no programs. Provide NodeHost.layer to a backend that needs them.";

const runtimeOn = (fs: FileSystem): AgentRuntime["Service"] => ({
  env: Effect.succeed({}),
  lacks: () => true,
  spawn: () => new SpawnError({ message }),
  glob: Effect.fnUntraced(
    function* (pattern, { cwd, ignore = [], gitignore }) {
      const wanted = Glob.make(pattern, { dot: true });
      const unwanted = PathFilter.make(
        [...ignore, ...(gitignore ? ["**/.git"] : [])].map((entry) => PathFilter.exclude(entry, { dot: true })),
      );
      const names = yield* fs.readDirectory(cwd, { recursive: true });
      return yield* Effect.filter(
        names.filter((name) => Glob.match(wanted, name) && !PathFilter.excludes(unwanted, name)),
        (name) => Effect.map(fs.stat(absolute(cwd, name)), ({ type }) => type === "File"),
      );
    },
    Effect.orElseSucceed(() => []),
  ),
});

/** With no programs, every policy holds. It wraps none, so that no other runtime can take a command for confined. */
const sandbox: Sandbox["Service"] = {
  check: () => Effect.void,
  wrap: () => new SandboxUnavailableError({ message }),
};

const workspaceOn = (fs: FileSystem): Workspace["Service"] => {
  let temporaries = 0;
  const ensure = (path: string) =>
    Effect.mapError(
      fs.makeDirectory(path, { recursive: true }),
      (cause) => new InvalidOptionsError({ message: `The workdir must be a directory, and ${path} is not.`, cause }),
    );
  return {
    virtual: true,
    open: (workdir = `/tmp/turnwise-${++temporaries}`) =>
      Effect.as(ensure(workdir), isAbsolutePath(workdir) ? normalizePath(workdir) : absolute(workdir)),
    policy: Effect.fnUntraced(function* (request) {
      const { profile, workdir, sandbox: options = {} } = request;
      yield* checkWritable(profile, options);
      // `Sessions` may have opened it on a host of its own.
      yield* ensure(workdir);
      const from = (paths: ReadonlyArray<string> = []) => paths.map((path) => absolute(workdir, path));
      return {
        workdir,
        writable: isReadOnly(profile) ? [] : [workdir, ...from(options.writable)],
        readable: [workdir, ...from(options.readable)],
        hidden: from([...request.hidden, ...(options.hidden ?? [])]),
        protected: from([".git", ...AGENT_CONFIGURATION, ...(request.protected ?? [])]).filter(
          (path) => !from(options.writable).includes(path),
        ),
        network: options.network ?? request.network,
      };
    }),
    resolve: (policy, given, wanted) => permit(policy, { given, path: absolute(policy.workdir, given) }, wanted),
  };
};

/** A host that has these files, and no programs. It takes any workdir, and makes it if it is missing. */
export const layer = (files: Files): Layer.Layer<FileSystem | Workspace | AgentRuntime | Sandbox> =>
  Layer.effectContext(
    Effect.map(Effect.orDie(makeFileSystem(files)), (fs) =>
      Context.make(FileSystem, fs).pipe(
        Context.add(Workspace, workspaceOn(fs)),
        Context.add(AgentRuntime, runtimeOn(fs)),
        Context.add(Sandbox, sandbox),
      ),
    ),
  );
