import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { deserialize, serialize } from "node:v8";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import * as Struct from "effect/Struct";
import type { SnapshotsRequest } from "../../ports/Checkpoints.ts";
import { DEFAULT_MAX_FILE_BYTES, type SnapshotStore } from "../../ports/makeSnapshots.ts";
import * as Directory from "./directory.ts";
import * as Files from "./files.ts";
import { makeRepositories, type ReadIndex } from "./ignore.ts";
import { attempt, idOf, io } from "./io.ts";
import * as Objects from "./objects.ts";
import { emptyIndex, type IndexNode, scan } from "./scan.ts";

/** The workdir as its last snapshot has it. An older one is as good, for as long as its ref is kept. */
interface Index {
  readonly workdir: string;
  readonly id: string;
  readonly ref: string;
  readonly root: IndexNode;
  /** When the scan began. */
  readonly since: number;
}

const INDEX = "scanned-1";

const load = (path: string): Index | undefined => {
  try {
    const saved = fs.readFileSync(join(path, INDEX));
    const body = saved.subarray(40);
    return saved.toString("latin1", 0, 40) === idOf(body) ? (deserialize(body) as Index) : undefined;
  } catch {
    return undefined;
  }
};

const save = (path: string, index: Index): void => {
  const body = serialize(index);
  fs.writeFileSync(join(path, INDEX), Buffer.concat([Buffer.from(idOf(body)), body]));
};

/** The snapshots in the git directory at `path`. The index is saved when the scope closes. */
export const openStore = Effect.fnUntraced(function* (
  path: string,
  { sessionId, workdir, maxFileBytes = DEFAULT_MAX_FILE_BYTES }: SnapshotsRequest,
  readIndex: ReadIndex,
): Effect.fn.Return<Omit<SnapshotStore, "claim">, never, Scope.Scope> {
  const repositories = makeRepositories(readIndex);
  let kept: Index | undefined;
  yield* Effect.addFinalizer(() => Effect.ignore(attempt(() => kept && save(path, kept))));

  const use = <A>(operation: (signal: AbortSignal) => Promise<A>) =>
    io((signal) => Directory.ensure(path, sessionId).then(() => operation(signal)));

  // Only a writer tidies. A reader needs no lease, so what looks like debris to it may be another process's capture.
  const write = <A>(operation: (signal: AbortSignal) => Promise<A>) =>
    Effect.onError(use(operation), () => Effect.ignore(io(() => Directory.tidy(path))));

  const compare: SnapshotStore["compare"] = (spans) => use((signal) => Objects.compare(path, spans, signal));

  const takeIndex = (): Index | undefined => {
    const index = kept ?? load(path);
    // A capture that fails leaves it ahead of its snapshot.
    kept = undefined;
    return index?.workdir === workdir && fs.existsSync(join(path, index.ref)) ? index : undefined;
  };

  const capture: SnapshotStore["capture"] = (directory, options) =>
    write(async (signal) => {
      // If it fails, as on a full disk, the next capture tries again.
      await Directory.prune(path, signal).catch(() => {});
      const last = directory === workdir ? takeIndex() : undefined;
      const root = last?.root ?? emptyIndex();
      const hidden = new Set([...options.hidden, dirname(path)]);
      const since = Date.now();
      const edits = scan(directory, root, {
        ...options,
        hidden,
        maxFileBytes,
        since,
        previously: last?.since,
        repositories,
        signal,
      });
      const first = await edits.next();
      if (first.done && last !== undefined && !options.pinned) return (kept = { ...last, since }).id;

      const all = async function* () {
        if (!first.done) yield first.value;
        yield* edits;
      };
      const ref = await Directory.nextRef(path, options.pinned);
      const id = await Objects.write(path, { ref, base: last?.id ?? Objects.NOTHING }, all(), signal);
      if (directory === workdir) kept = { workdir, id, ref, root, since };
      return id;
    });

  return {
    path,
    capture,
    derive: (base, deltas, contents) =>
      write(async (signal) => {
        // What a move writes comes from a snapshot, however it first came there.
        const written = deltas.map((delta) => ({
          ...delta,
          after: delta.after && Struct.omit(delta.after, ["movedIn"]),
        }));
        const ref = await Directory.nextRef(path, false);
        return Objects.write(path, { ref, base }, [...contents, ...written], signal);
      }),
    compare,
    list: (id) =>
      Effect.map(
        compare([{ from: Objects.NOTHING, to: id }]),
        (all) => new Map(all.flat().flatMap(({ path, after }) => (after ? [[path, after] as const] : []))),
      ),
    idOf,
    reader: Objects.reader(path),
    isReady: (move, step) => attempt(() => Files.isReady(move, step)),
    make: (move, step, content) => attempt(() => Files.make(move, step, content)),
    tidy: (move, steps) => attempt(() => Files.tidy(move, steps)),
  };
});
