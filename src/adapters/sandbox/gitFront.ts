import * as fs from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { messageOf, type SandboxUnavailableError } from "../../domain/errors.ts";
import { accessTo } from "../../domain/permissions/paths.ts";
import type { AccessPolicy } from "../../domain/permissions/sandbox.ts";
import type { Command } from "../../ports/AgentRuntime.ts";
import type { Mount, Observer } from "../../ports/Sandbox.ts";
import { mergeBranches } from "./gitConfig.ts";
import { DRAFT, FRONT_DIRECTORY, gitScript } from "./gitScript.ts";
import { overwrite, readSmallFile, within } from "./handles.ts";
import { findProgram } from "./programs.ts";
import { attempt, entryAt, protecting } from "./support.ts";

/** Carries a draft's upstreams into the repository's configuration, under git's own lock. It throws if it cannot. */
const record = (config: string, base: string, draft: string | undefined) => {
  if (draft === base) return;
  within(dirname(config), (handle) => {
    const [file, lock] = [join(handle, "config"), join(handle, "config.lock")];
    if (!attempt(() => fs.writeFileSync(lock, "", { flag: "wx" }) ?? true)) throw new Error("Git has it locked.");
    try {
      const current = readSmallFile(file);
      const merged = draft === undefined || current === undefined ? undefined : mergeBranches(base, draft, current);
      if (merged === undefined) throw new Error("Only an upstream on one of the repository's remotes can be recorded.");
      overwrite(file, merged);
    } finally {
      fs.rmSync(lock, { force: true });
    }
  });
};

/** Shows a copy of the repository's configuration in its place, for `gitScript` to change and the host to check. */
const draftOf = Effect.fnUntraced(function* (config: string, directory: string, observer: Observer) {
  const base = readSmallFile(config);
  // Text that was not UTF-8 would not be written back as it was.
  if (base === undefined || base.includes("\ufffd")) return [];
  const source = join(directory, "config");
  yield* protecting(() => fs.writeFileSync(source, base));
  yield* Effect.addFinalizer(() =>
    Effect.try({ try: () => record(config, base, readSmallFile(source)), catch: messageOf }).pipe(
      Effect.catch((reason) => Effect.sync(() => observer.undone(`The change to ${config} was not kept. ${reason}`))),
    ),
  );
  return [
    { source, target: config, writable: false },
    { source, target: DRAFT, writable: true },
  ];
});

/**
 * Puts `gitScript` before git on a command's PATH, with its files in `directory`. It serves honest work and holds
 * nothing: a command that goes round it meets the same mounts.
 */
export const frontGit = Effect.fnUntraced(function* (
  { env }: Command,
  policy: AccessPolicy,
  directory: string,
  observer: Observer,
): Effect.fn.Return<
  { readonly mounts: ReadonlyArray<Mount>; readonly env: Command["env"] },
  SandboxUnavailableError,
  Scope.Scope
> {
  const [bash, git] = ["bash", "git"].map((name) => findProgram(name, env.PATH, policy));
  const usable = bash !== undefined && git !== undefined && accessTo(policy, bash) === "readable";
  if (!usable || env.PATH === undefined) return { mounts: [], env };

  const inReach = [...policy.protected, ...policy.hidden].filter(
    (path) => accessTo(policy, dirname(path)) === "writable" && accessTo(policy, path) !== "writable",
  );
  // The script tells a read-only directory by itself.
  const fixed = inReach.filter((path) => !entryAt(path)?.isDirectory());
  const source = join(directory, "git");
  yield* protecting(() => fs.writeFileSync(source, gitScript(bash, fixed), { mode: 0o700 }));
  const config = inReach.find(
    (path) =>
      basename(path) === "config" && accessTo(policy, path) === "protected" && entryAt(join(dirname(path), "HEAD")),
  );
  return {
    mounts: [
      { source, target: join(FRONT_DIRECTORY, "git"), writable: false },
      ...(config === undefined ? [] : yield* draftOf(config, directory, observer)),
    ],
    env: { ...env, PATH: FRONT_DIRECTORY + delimiter + env.PATH },
  };
});
