import { realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { InvalidOptionsError, messageOf, PathDeniedError } from "../../domain/errors.ts";
import { permit } from "../../domain/permissions/policy.ts";
import type { AccessPolicy } from "../../domain/permissions/sandbox.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { makePolicy } from "./policy.ts";
import { follow } from "./realPath.ts";
import { removeAbandoned, temporaryDirectory } from "./temporary.ts";

const existingDirectory = (workdir: string) =>
  Effect.tryPromise({
    try: async () => {
      const path = await realpath(workdir);
      if (!(await stat(path)).isDirectory()) throw new Error("It is a file.");
      return path;
    },
    catch: (cause) =>
      new InvalidOptionsError({
        message: `The workdir must be an existing directory, and ${workdir} is not. ${messageOf(cause)}`,
        cause,
      }),
  });

const temporaryWorkdir = Effect.mapError(
  temporaryDirectory,
  ({ cause }) =>
    new InvalidOptionsError({
      message: `Could not make a temporary directory. Check TMPDIR. ${messageOf(cause)}`,
      cause,
    }),
);

const realPath = (workdir: string, path: string) =>
  Effect.try({
    try: () => follow(workdir, path.replace(/^~(?=$|[\\/])/, homedir)).path,
    catch: (cause) =>
      new InvalidOptionsError({
        message: `A path of the sandbox cannot be resolved. ${path}: ${messageOf(cause)}.`,
        cause,
      }),
  });

const resolve = Effect.fnUntraced(function* (policy: AccessPolicy, given: string, wanted: "read" | "write") {
  const { path } = yield* Effect.try({
    try: () => follow(policy.workdir, given),
    catch: (cause) =>
      new PathDeniedError({ message: `The path cannot be used: ${messageOf(cause)}.`, detail: "invalid" }),
  });
  return yield* permit(policy, { given, path }, wanted);
});

/** Workspaces on this machine's file system. `hidden` is kept from every session. */
export const layer = (hidden: ReadonlyArray<string>): Layer.Layer<Workspace> =>
  Layer.succeed(Workspace, {
    open: (workdir) =>
      Effect.andThen(removeAbandoned, workdir === undefined ? temporaryWorkdir : existingDirectory(workdir)),
    realPath,
    policy: (request) => makePolicy(request, hidden),
    resolve,
  });
