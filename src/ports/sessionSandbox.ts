import * as Effect from "effect/Effect";
import { CapabilityUnsupportedError } from "../domain/errors.ts";
import { isAbsolutePath, normalizePath } from "../domain/permissions/paths.ts";
import type { SandboxOptions } from "../domain/permissions/sandbox.ts";
import { stricterOf } from "../domain/permissions/stricter.ts";
import type { BackendContext } from "./AgentBackend.ts";
import { Workspace } from "./Workspace.ts";

const asWritten = (workdir: string, path: string) =>
  Effect.succeed(normalizePath(isAbsolutePath(path) || /^~($|[\\/])/.test(path) ? path : `${workdir}/${path}`));

/** The same options with real paths, which mean the same in any workdir and whatever becomes of a link. */
export const withRealPaths = Effect.fnUntraced(function* (
  { realPath = asWritten }: Workspace["Service"],
  workdir: string,
  options: SandboxOptions,
) {
  let real = options;
  for (const field of ["writable", "readable", "hidden"] as const) {
    const paths = options[field];
    if (paths) real = { ...real, [field]: yield* Effect.forEach(paths, (path) => realPath(workdir, path)) };
  }
  return real;
});

/** The `sandbox` for a backend to hold: its own, its session's, or the stricter of the two. */
export const sandboxFor = Effect.fnUntraced(function* (
  own: SandboxOptions | undefined,
  { sandbox, profile, workdir, hidden }: BackendContext,
) {
  if (own === undefined || sandbox === undefined) return own ?? sandbox;
  const workspace = yield* Workspace;
  const side = (options: SandboxOptions) =>
    Effect.map(workspace.policy({ profile, workdir, sandbox: options, network: false, hidden }), (policy) => ({
      options,
      policy,
    }));
  return stricterOf(yield* side(yield* withRealPaths(workspace, workdir, own)), yield* side(sandbox));
});

/** The error of a backend that cannot hold its session's `sandbox`, for this reason. */
export const sandboxUnsupported = (reason: string): CapabilityUnsupportedError =>
  new CapabilityUnsupportedError({
    message: `The session needs a sandbox, and ${reason}. The need comes from its sandbox option, or from the sandbox.hidden of an earlier backend or of its caller (see inheritHidden).`,
    capability: "sandbox",
  });

/** The error where `allowUnsandboxed` would leave a session's `sandbox` unheld. */
export const noSandboxWorks = (): CapabilityUnsupportedError =>
  sandboxUnsupported("allowUnsandboxed cannot waive that. None works here; `turnwise doctor` says why");
