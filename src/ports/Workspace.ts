import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { InvalidOptionsError, PathDeniedError } from "../domain/errors.ts";
import type { Profile } from "../domain/permissions/profile.ts";
import type { AccessPolicy, SandboxOptions } from "../domain/permissions/sandbox.ts";

/** What an `AccessPolicy` is made from. */
export interface PolicyRequest {
  readonly profile: Profile;
  readonly workdir: string;
  readonly sandbox: SandboxOptions | undefined;
  /** The network access when `sandbox` does not say. */
  readonly network: boolean;
  /** Hidden besides the usual secret stores and the host's credential directory. */
  readonly hidden: ReadonlyArray<string>;
  /** Protected besides git's hooks and configuration and the project's agent configuration. */
  readonly protected?: ReadonlyArray<string> | undefined;
  /** The agent's home directory, where it is not the host's. Secret stores are hidden in both. */
  readonly home?: string | undefined;
}

/** A session's directory, and the one path policy for all that is done in it. */
export class Workspace extends Context.Service<
  Workspace,
  {
    /** Whether an opened workdir is in the `FileSystem` service alone, and not on this machine's disk. */
    readonly isVirtual?: ((workdir: string) => boolean) | undefined;
    /** The real path of an existing directory. Given none, it makes an empty one that lasts as long as the scope. */
    readonly open: (workdir: string | undefined) => Effect.Effect<string, InvalidOptionsError, Scope.Scope>;
    /** Where a path of a `sandbox` option leads, which need not exist. Without this, paths are compared as written. */
    readonly realPath?: ((workdir: string, path: string) => Effect.Effect<string, InvalidOptionsError>) | undefined;
    readonly policy: (request: PolicyRequest) => Effect.Effect<AccessPolicy, InvalidOptionsError>;
    /**
     * Follows every link in `path`, which need not exist and starts at the workdir if relative, and holds the result
     * to the policy. Use the returned path, never the given one. `inside` says whether it is in the workdir.
     */
    readonly resolve: (
      policy: AccessPolicy,
      path: string,
      access: "read" | "write",
    ) => Effect.Effect<{ readonly path: string; readonly inside: boolean }, PathDeniedError>;
  }
>()("turnwise/Workspace") {}
