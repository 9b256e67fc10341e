import { createHash } from "node:crypto";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as IgnoreFile from "effect/IgnoreFile";
import * as Layer from "effect/Layer";
import * as PathFilter from "effect/PathFilter";
import type { PlatformError } from "effect/PlatformError";
import * as Tree from "../../domain/changes/tree.ts";
import { CheckpointError, InvalidOptionsError } from "../../domain/errors.ts";
import { isWithinRoots } from "../../domain/permissions/paths.ts";
import { Checkpoints, type Move, type SnapshotsRequest } from "../../ports/Checkpoints.ts";
import {
  DEFAULT_MAX_FILE_BYTES,
  KEPT_SNAPSHOTS,
  makeSnapshots,
  pruned,
  type SnapshotStore,
} from "../../ports/makeSnapshots.ts";
import { absolute } from "./fileSystem.ts";

/** One session's snapshots, oldest first. */
interface Kept {
  readonly sessionId: string;
  readonly trees: Map<string, Tree.Tree>;
  readonly pinned: Map<string, Tree.Tree>;
  readonly contents: Map<string, Uint8Array>;
}

const idOf = (bytes: Uint8Array) => createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
const failed = Effect.mapError((cause: PlatformError) => new CheckpointError({ message: cause.message, cause }));

const storeOn = (fs: FileSystem, kept: Kept, request: SnapshotsRequest): Omit<SnapshotStore, "path" | "claim"> => {
  const { trees, pinned, contents } = kept;
  const list = (id: string) =>
    Effect.suspend(() => Effect.mapError(Effect.fromNullishOr(trees.get(id) ?? pinned.get(id)), pruned));
  const keep = (tree: Tree.Tree, place = trees) => {
    const id = crypto.randomUUID();
    place.set(id, tree);
    for (const old of [...trees.keys()].slice(0, -KEPT_SNAPSHOTS)) trees.delete(old);
    return id;
  };

  const inspect = Effect.fnUntraced(function* (path: string): Effect.fn.Return<Tree.Entry | undefined, PlatformError> {
    if (!(yield* fs.exists(path))) return undefined;
    const { type, mode, size } = yield* fs.stat(path);
    if (type === "Directory") return Tree.directoryEntry(mode);
    if (Number(size) > (request.maxFileBytes ?? DEFAULT_MAX_FILE_BYTES)) return Tree.UNCAPTURED;
    const bytes = yield* fs.readFile(path);
    const id = idOf(bytes);
    contents.set(id, bytes);
    return { kind: "file", mode, id };
  });

  const isReady = Effect.fnUntraced(function* ({ directory }: Move, { path, before }: Tree.Delta) {
    const parent = yield* inspect(absolute(directory, path, ".."));
    return Tree.isDirectory(parent) && Tree.isSame(yield* inspect(absolute(directory, path)), before);
  }, failed);

  return {
    capture: Effect.fnUntraced(function* (directory, options) {
      const tree = new Map<string, Tree.Entry>();
      const pending = [{ prefix: "", outer: PathFilter.empty }];
      for (const { prefix, outer } of pending) {
        const ignored = fs.readFileString(absolute(directory, prefix, ".gitignore"));
        const source = (yield* Effect.orElseSucceed(ignored, () => "")).replaceAll("\r\n", "\n");
        const filter = PathFilter.concat(
          outer,
          IgnoreFile.gitignore(source, { scope: prefix.slice(0, -1) || undefined }),
        );
        for (const { name, type } of yield* fs.readDirectoryEntries(absolute(directory, prefix))) {
          const [path, full] = [prefix + name, absolute(directory, prefix, name)];
          const isExcluded =
            !options.unignored.has(path) && PathFilter.excludes(filter, path, { directory: type === "Directory" });
          const isLeftOut = isExcluded || name === ".git" || options.hidden.includes(full);
          const entry = isLeftOut ? Tree.UNCAPTURED : yield* inspect(full);
          if (entry !== undefined) tree.set(path, entry);
          if (Tree.isDirectory(entry)) pending.push({ prefix: `${path}/`, outer: filter });
        }
      }
      return keep(tree, options.pinned ? pinned : trees);
    }, failed),
    derive: Effect.fnUntraced(function* (base, deltas, added) {
      const tree = new Map(yield* list(base));
      for (const bytes of added) contents.set(idOf(bytes), bytes);
      for (const { path, after } of deltas) {
        if (after === undefined) tree.delete(path);
        else tree.set(path, after);
      }
      return keep(tree);
    }),
    list,
    compare: Effect.forEach(({ from, to }) =>
      Effect.zipWith(list(from), list(to), (before, after) =>
        [...new Set([...before.keys(), ...after.keys()])]
          .map((path) => ({ path, before: before.get(path), after: after.get(path) }))
          .filter((delta) => !Tree.isSame(delta.before, delta.after)),
      ),
    ),
    idOf,
    reader: Effect.succeed((id) => Effect.mapError(Effect.fromNullishOr(contents.get(id)), pruned)),
    isReady,
    make: Effect.fnUntraced(function* (move, step, content) {
      const [path, { before, after }] = [absolute(move.directory, step.path), step];
      if (!(yield* isReady(move, step))) return false;
      if (Tree.isDirectory(before) && (yield* failed(fs.readDirectory(path))).length > 0) return false;
      if (before !== undefined) yield* failed(fs.remove(path));
      if (after === undefined) return true;
      yield* failed(Tree.isDirectory(after) ? fs.makeDirectory(path, after) : fs.writeFile(path, content, after));
      return true;
    }),
    tidy: () => Effect.void,
  };
};

const make = (fs: FileSystem): Checkpoints["Service"] => {
  const sessions = new Map<string, Kept>();
  const claims = new Set<{ readonly workdir: string; overlapped: boolean }>();
  const rootOf = (dir = "/var/turnwise/checkpoints") => absolute(dir);

  const claim = (workdir: string) =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const own = { workdir, overlapped: false };
        for (const other of claims) {
          if (isWithinRoots(workdir, [other.workdir]) || isWithinRoots(other.workdir, [workdir]))
            own.overlapped = other.overlapped = true;
        }
        claims.add(own);
        return own;
      }),
      (own) => Effect.sync(() => claims.delete(own)),
    ).pipe(Effect.map((own) => Effect.sync(() => own.overlapped)));

  return {
    root: ({ dir }) => Effect.succeed(rootOf(dir)),
    check: (workdir) =>
      absolute(workdir) === "/"
        ? new InvalidOptionsError({ message: "Checkpoints need a project's directory, and / is the whole machine." })
        : Effect.void,
    open: (request) =>
      Effect.sync(() => {
        const { sessionId, path: earlier = "" } = request;
        const path =
          sessions.get(earlier)?.sessionId === sessionId ? earlier : `${rootOf(request.dir)}/${crypto.randomUUID()}`;
        const { trees, pinned, contents } = sessions.get(request.inherit ?? "") ?? {};
        const kept = sessions.get(path) ?? {
          sessionId,
          trees: new Map(trees),
          pinned: new Map(pinned),
          contents: new Map(contents),
        };
        sessions.set(path, kept);
        return makeSnapshots({ ...storeOn(fs, kept, request), path, claim: claim(request.workdir) }, request);
      }),
    remove: (sessionId, path) =>
      Effect.sync(() => {
        if (sessions.get(path)?.sessionId === sessionId) sessions.delete(path);
      }),
  };
};

/** Snapshots in memory, of a `FileSystem` that has no links. */
export const layer: Layer.Layer<Checkpoints, never, FileSystem> = Layer.effect(
  Checkpoints,
  Effect.map(FileSystem, make),
);
