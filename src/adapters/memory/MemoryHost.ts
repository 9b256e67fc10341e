import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import { InvalidOptionsError, SandboxUnavailableError } from "../../domain/errors.ts";
import { isAbsolutePath, normalizePath } from "../../domain/permissions/paths.ts";
import { AGENT_CONFIGURATION, checkWritable, permit } from "../../domain/permissions/policy.ts";
import { isReadOnly } from "../../domain/permissions/profile.ts";
import { AgentRuntime } from "../../ports/AgentRuntime.ts";
import { Sandbox } from "../../ports/Sandbox.ts";
import { NO_PROGRAMS, virtualRuntime } from "../../ports/virtualRuntime.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { absolute, type Files, makeFileSystem } from "./fileSystem.ts";

/** With no programs, every policy holds. It wraps none, so that no other runtime can take a command for confined. */
const sandbox: Sandbox["Service"] = {
  check: () => Effect.void,
  wrap: () => new SandboxUnavailableError({ message: NO_PROGRAMS }),
};

const workspaceOn = (fs: FileSystem): Workspace["Service"] => {
  let temporaries = 0;
  const ensure = (path: string) =>
    Effect.mapError(
      fs.makeDirectory(path, { recursive: true }),
      (cause) => new InvalidOptionsError({ message: `The workdir must be a directory, and ${path} is not.`, cause }),
    );
  return {
    isVirtual: () => true,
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
        Context.add(AgentRuntime, virtualRuntime(fs)),
        Context.add(Sandbox, sandbox),
      ),
    ),
  );
