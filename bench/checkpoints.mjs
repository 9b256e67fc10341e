// A repository with snapshots of it, for the row that takes one.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import * as Effect from "effect/Effect";
import * as ManagedRuntime from "effect/ManagedRuntime";
import * as Scope from "effect/Scope";
import { Checkpoints, NodeHost, Workspace } from "turnwise/effect";

/** `count` committed files, twenty to a directory. `close` checks that each snapshot had its one change. */
export async function open(count) {
  const workdir = resolve("project");
  const nameOf = (index) => `packages/p${index % 40}/src/d${index % 1000}/f${index}.ts`;
  for (let index = 0; index < count; index++) {
    mkdirSync(dirname(join(workdir, nameOf(index))), { recursive: true });
    writeFileSync(join(workdir, nameOf(index)), `export const value = ${index};\n`.repeat(40));
  }
  writeFileSync(join(workdir, ".gitignore"), "node_modules/\ndist/\n*.log\n");
  const git = (...args) => execFileSync("git", args, { cwd: workdir, stdio: "pipe" });
  git("init");
  git("add", ".");
  git("-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "gc.auto=0", "commit", "-qm", "Start");

  const runtime = ManagedRuntime.make(NodeHost.layer);
  const [checkpoints, workspace] = await runtime.runPromise(Effect.all([Checkpoints, Workspace]));
  const policy = () => workspace.policy({ profile: "full", workdir, network: false, hidden: [] });
  const opening = checkpoints.open({ sessionId: "a", workdir, policy });
  const snapshots = await runtime.runPromise(Scope.provide(opening, runtime.scope));
  const ids = [];
  const snapshot = async () => ids.push(await runtime.runPromise(snapshots.capture()));
  // Both sides start with an index that is up to date.
  await snapshot();
  git("status");

  return {
    change: () => appendFileSync(join(workdir, nameOf(ids.length % count)), "// More\n"),
    snapshot,
    status: () => git("status"),
    async close() {
      for (let index = 1; index < ids.length; index++) {
        const changes = await runtime.runPromise(snapshots.changes([{ from: ids[index - 1], to: ids[index] }]));
        assert.deepEqual(changes, [{ path: nameOf(index % count), status: "modified", additions: 1, deletions: 0 }]);
      }
      await runtime.dispose();
    },
  };
}
