import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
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

/** Where a workdir that is not on the disk leads, if an application's own `FileSystem` has it. */
const virtualDirectory = Effect.fnUntraced(function* (workdir: string, ofHost: Option.Option<FileSystem>) {
  const fs = yield* Effect.fromOption(Option.orElse(yield* Effect.serviceOption(FileSystem), () => ofHost));
  const { path } = yield* Effect.try(() => follow(process.cwd(), workdir));
  const isDirectory = Effect.map(fs.stat(path), ({ type }) => type === "Directory");
  // A small file system may have no `stat`.
  const found = !existsSync(path) && (yield* Effect.catch(isDirectory, () => fs.exists(path)));
  return yield* Effect.fromOption(Option.liftPredicate(path, () => found));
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
      new PathDeniedError({ message: `The path cannot be used: ${messageOf(cause)}.`, detail: "invalid", path: given }),
  });
  return yield* permit(policy, { given, path }, wanted);
});

/** Workspaces on this machine's file system. `hidden` is kept from every session. */
export const layer = (hidden: ReadonlyArray<string>): Layer.Layer<Workspace> =>
  Layer.effect(
    Workspace,
    Effect.map(Effect.serviceOption(FileSystem), (fs) => ({
      open: (workdir) =>
        Effect.andThen(
          removeAbandoned,
          workdir === undefined
            ? temporaryWorkdir
            : Effect.catch(existingDirectory(workdir), (error) =>
                Effect.mapError(virtualDirectory(workdir, fs), () => error),
              ),
        ),
      isVirtual: (workdir) => !existsSync(workdir),
      realPath,
      policy: (request) => makePolicy(request, hidden),
      resolve,
    })),
  );
