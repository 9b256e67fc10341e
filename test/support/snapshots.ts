import { join } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as Exit from "effect/Exit";
import { onTestFinished } from "vitest";
import type { Checkpoint, Span } from "../../src/domain/changes/checkpoint.ts";
import { Checkpoints, type SnapshotsRequest } from "../../src/ports/Checkpoints.ts";
import { Workspace } from "../../src/ports/Workspace.ts";
import { type HostServices, NodeHost } from "../../src/wiring/host.ts";
import { tempDir } from "./temp.ts";

export const run = Effect.runPromise;
export const failureOf = <A, E>(effect: Effect.Effect<A, E>) => run(Effect.flip(effect));

/** What to write at each path. `null` removes what is there. */
export type Edits = Record<string, string | Uint8Array | null>;

interface Options extends Partial<SnapshotsRequest> {
  readonly host?: Layer.Layer<HostServices>;
  readonly hidden?: ReadonlyArray<string>;
}

/** A workdir with these files, and a session's snapshots of it. */
export async function snapshotsOf(files: Edits, { host = NodeHost.layer, hidden = [], ...request }: Options = {}) {
  const base = tempDir();
  const scope = Scope.makeUnsafe();
  onTestFinished(() => run(Scope.close(scope, Exit.void)));
  const context = await run(Layer.buildWithScope(host as Layer.Layer<HostServices | Checkpoints>, scope));
  const [fs, workspace, checkpoints] = await run(
    Effect.provide(Effect.all([FileSystem, Workspace, Checkpoints]), context),
  );
  const { workdir = join(base, "work"), dir = join(base, "kept") } = request;

  const write = async (edits: Edits, directory = workdir) => {
    await run(fs.makeDirectory(directory, { recursive: true }));
    for (const [name, content] of Object.entries(edits)) {
      const path = join(directory, name);
      if (content === null) await run(fs.remove(path, { recursive: true }));
      else {
        await run(fs.makeDirectory(join(path, ".."), { recursive: true }));
        await run(fs.writeFile(path, Buffer.from(content)));
      }
    }
  };
  /** Each file's bytes as Latin-1, and each empty directory with a slash. */
  const read = async (directory = workdir) => {
    const found: Record<string, string> = {};
    const names = await run(fs.readDirectory(directory, { recursive: true }));
    for (const name of names) {
      const path = join(directory, name);
      if ((await run(fs.stat(path))).type !== "Directory")
        found[name] = Buffer.from(await run(fs.readFile(path))).toString("latin1");
      else if (!names.some((other) => other.startsWith(`${name}/`))) found[`${name}/`] = "";
    }
    return found;
  };
  const policy = (directory: string) =>
    Effect.orDie(
      workspace.policy({ workdir: directory, profile: "full", hidden: [], network: false, sandbox: { hidden } }),
    );
  const open = (more: Partial<SnapshotsRequest> = {}, within: Scope.Scope = scope) =>
    run(Scope.provide(checkpoints.open({ sessionId: "a", policy, ...request, workdir, dir, ...more }), within));

  await write(files);
  const snapshots = await open();
  /** A checkpoint around some work. What it does in `wait` is shared. */
  const turn = async (work: Edits | ((wait: (edits: Edits) => Promise<void>) => unknown)): Promise<Checkpoint> => {
    const shared: Array<Span> = [];
    const from = await run(snapshots.capture());
    if (typeof work !== "function") await write(work);
    else await work(async (edits) => void shared.push(await turn(edits)));
    return { from, to: await run(snapshots.capture()), shared };
  };
  const rewind = async (turns: ReadonlyArray<Checkpoint>, force = false) => {
    const { move, restored, skipped } = await run(snapshots.planRewind(turns, { force }));
    await run(snapshots.move(move));
    return { ...move, shared: [], restored, skipped };
  };
  return { base, workdir, dir, fs, checkpoints, snapshots, open, write, read, turn, rewind };
}
