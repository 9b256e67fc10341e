import * as Arr from "effect/Array";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { Path } from "effect/Path";
import * as Predicate from "effect/Predicate";
import { invoke } from "../../../domain/callbacks.ts";
import { InvalidOptionsError } from "../../../domain/errors.ts";
import { type Environment, setOver } from "../../../domain/permissions/environment.ts";
import { type Enforcement, isReadOnly, type Profile } from "../../../domain/permissions/profile.ts";
import type { AccessPolicy } from "../../../domain/permissions/sandbox.ts";
import { secretsOfEnvironment } from "../../../domain/permissions/secrets.ts";
import { decodeOptions } from "../../../domain/validation.ts";
import type { BackendContext } from "../../../ports/AgentBackend.ts";
import { AgentRuntime } from "../../../ports/AgentRuntime.ts";
import { Sandbox } from "../../../ports/Sandbox.ts";
import { noSandboxWorks } from "../../../ports/sessionSandbox.ts";
import { type PolicyRequest, Workspace } from "../../../ports/Workspace.ts";
import { makeCaches } from "./caches.ts";
import { commandEnvironment } from "./environment.ts";
import { ProtectedPathsPolicy, type ToolboxOptions } from "./options.ts";

/** What one session's tools may touch, and how its commands are held to that. */
export interface Confinement {
  readonly protectedPaths: ProtectedPathsPolicy;
  readonly policy: AccessPolicy;
  /** The policy for a command that starts now. It differs from `policy` once the workdir has become a repository. */
  readonly commandPolicy: Effect.Effect<AccessPolicy>;
  /** Absent when commands run unconfined. */
  readonly sandbox: Sandbox["Service"] | undefined;
  /** The whole environment of a command. */
  readonly environment: Environment;
  /** That of the git tools. It has only the allowlisted part of `env`, since other variables can make git run a program. */
  readonly gitEnvironment: Environment;
}

const loadProtectedPaths = ({ hostPorts }: ToolboxOptions, { sessionId, workdir }: BackendContext) => {
  const given = hostPorts?.protectedPaths ?? {};
  if (!Predicate.isFunction(given)) return Effect.succeed(given);
  return invoke((signal) => given({ sessionId, workdir, signal })).pipe(
    Effect.mapError((reason) => new InvalidOptionsError({ message: `hostPorts.protectedPaths failed: ${reason}` })),
    Effect.flatMap(decodeOptions(ProtectedPathsPolicy, "result of hostPorts.protectedPaths")),
  );
};

const findSandbox = Effect.fnUntraced(function* (policy: AccessPolicy, allowUnsandboxed: boolean | undefined) {
  const sandbox = yield* Sandbox;
  // A sandbox that works but cannot hold a list of domains is no reason to run without one.
  if (allowUnsandboxed && !(yield* Effect.isSuccess(sandbox.check({ ...policy, network: false })))) return undefined;
  yield* sandbox.check(policy);
  return sandbox;
});

/** Where there is no repository, all of `.git` is protected. In one that has been started since, only parts are. */
const followRepository = Effect.fnUntraced(function* (policy: AccessPolicy, request: PolicyRequest) {
  const [fs, path, workspace] = [yield* FileSystem, yield* Path, yield* Workspace];
  const gitDir = path.join(policy.workdir, ".git");
  if (!policy.watched?.includes(gitDir)) return Effect.succeed(policy);
  return Effect.gen(function* () {
    if (!(yield* fs.exists(path.join(gitDir, "HEAD")))) return policy;
    // Commands have had their hands on the tree, so nothing is taken from it but what to protect.
    const found = (yield* workspace.policy(request)).protected;
    if (!found.includes(path.join(gitDir, "config"))) return policy;
    return { ...policy, protected: Arr.dedupe([...policy.protected.filter((entry) => entry !== gitDir), ...found]) };
  }).pipe(Effect.orElseSucceed(() => policy));
});

/** Settles a session's path policy and its sandbox. */
export const confine = Effect.fnUntraced(function* (options: ToolboxOptions, context: BackendContext) {
  const { profile, workdir } = context;
  const workspace = yield* Workspace;
  const path = yield* Path;
  const protectedPaths: ProtectedPathsPolicy = yield* loadProtectedPaths(options, context);
  const absolute = (...paths: ReadonlyArray<string | undefined>) =>
    paths.filter(Predicate.isString).map((entry) => path.resolve(workdir, entry));
  const request: PolicyRequest = {
    profile,
    workdir,
    home: options.env?.HOME,
    sandbox: options.sandbox,
    network: false,
    hidden: [...context.hidden, ...absolute(protectedPaths.credentialDir)],
    protected: absolute(protectedPaths.projectStateDir, protectedPaths.trustStoreFile),
  };
  const granted = yield* workspace.policy(request);
  // Each command gets a fresh /tmp, so this is where one leaves a file for the next.
  const scratch = isReadOnly(profile) ? undefined : yield* workspace.open(undefined);
  const policy = scratch === undefined ? granted : { ...granted, writable: [...granted.writable, scratch] };
  const runtime = yield* AgentRuntime;
  const sandbox = profile === "none" ? undefined : yield* findSandbox(policy, options.allowUnsandboxed);
  if (sandbox === undefined && profile !== "none" && context.sandbox !== undefined) return yield* noSandboxWorks();
  const online = sandbox === undefined || policy.network !== false;
  const withEnv = (base: Environment) => setOver(base, options.env ?? {}, process.platform);
  secretsOfEnvironment(withEnv({})).forEach((secret) => context.addSecret(secret));
  const usual = commandEnvironment(withEnv(yield* runtime.env), { online, scratch });
  const caches = sandbox && scratch ? yield* makeCaches(usual, granted, path.join(scratch, ".caches")) : {};
  const environment = withEnv({ ...usual, ...caches });
  const commandPolicy = options.sandbox?.strict ? Effect.succeed(policy) : yield* followRepository(policy, request);
  return { protectedPaths, policy, commandPolicy, sandbox, environment, gitEnvironment: usual } satisfies Confinement;
});

/** Who holds the session's limits. Without a sandbox, only a profile that has no shell keeps any. */
export const enforcementOf = ({ sandbox, policy }: Confinement, profile: Profile): Enforcement => {
  if (sandbox !== undefined)
    return { writes: "os", approvals: "host", network: policy.network === true ? "none" : "os" };
  const held = isReadOnly(profile) ? "host" : "none";
  return { writes: held, approvals: "host", network: held };
};

/** What the model is told about where its commands run. */
export const describeCommands = ({ sandbox, policy: { network } }: Confinement): string => {
  if (sandbox === undefined) return "Commands run directly on the user's machine, with no sandbox. Take care.";
  const reach = network === true ? "the network" : network === false ? "no network" : `only ${network.join(", ")}`;
  return `Commands run in a sandbox. They can write in the working directory and in $TMPDIR, and can reach ${reach}. Credentials are hidden. Git's hooks and configuration are read-only, so use git -c, not git config. Agents' configuration (.agents, .claude, .mcp.json and the like) cannot be changed or created, and an empty directory with such a name is the sandbox's placeholder. A git command that would have to change any of these, or a file outside the working directory, needs the user to run it.`;
};
