/** What all adapters of `Checkpoints` have in common. Each brings a place to keep snapshots, and a way to change a file. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Checkpoint, Span } from "../domain/changes/checkpoint.ts";
import { decideMerge } from "../domain/changes/merge.ts";
import { describeChange, type FileDelta, patchOf } from "../domain/changes/patch.ts";
import { type Changes, decideRewind } from "../domain/changes/rewind.ts";
import * as Tree from "../domain/changes/tree.ts";
import { CheckpointError } from "../domain/errors.ts";
import { accessTo, isWithinRoots } from "../domain/permissions/paths.ts";
import type { Move, Snapshots, SnapshotsRequest } from "./Checkpoints.ts";

type Attempt<A, R = never> = Effect.Effect<A, CheckpointError, R>;
type Deltas = ReadonlyArray<Tree.Delta>;

export const DEFAULT_MAX_FILE_BYTES = 10 * 1024 * 1024;
/** How many of a session's newest snapshots are sure to be kept, besides the pinned ones. */
export const KEPT_SNAPSHOTS = 1000;
const MAX_PATCH_CHARS = 32 * 1024 * 1024;

/** The failure of an operation on a snapshot that is gone. */
export const pruned = (): CheckpointError =>
  new CheckpointError({ message: "The checkpoint is no longer kept: it was pruned or removed.", detail: "pruned" });

/** What a snapshot leaves out, and how long it is kept. */
export interface CaptureOptions {
  /** Real paths. */
  readonly hidden: ReadonlyArray<string>;
  /** Relative paths that no pattern ignores. */
  readonly unignored: ReadonlySet<string>;
  readonly pinned: boolean;
}

/** Where one session's snapshots are kept, and the files that they are of. */
export interface SnapshotStore extends Pick<Snapshots, "path" | "claim"> {
  readonly capture: (directory: string, options: CaptureOptions) => Attempt<string>;
  /** Keeps a snapshot that differs from `base` by these deltas. `contents` has what no snapshot has yet. */
  readonly derive: (base: string, deltas: Deltas, contents: ReadonlyArray<Uint8Array>) => Attempt<string>;
  readonly list: (id: string) => Attempt<Tree.Tree>;
  /** For each span, every entry that is not the same at both ends. */
  readonly compare: (spans: ReadonlyArray<Span>) => Attempt<ReadonlyArray<Deltas>>;
  readonly idOf: (bytes: Uint8Array) => string;
  /** Reads contents by their ids, one at a time. */
  readonly reader: Attempt<(id: string) => Attempt<Uint8Array>, Scope.Scope>;
  /** Whether a path of the move is still as its step expects. */
  readonly isReady: (move: Move, step: Tree.Delta) => Attempt<boolean>;
  /** Makes one step at once if it is ready, and says whether it did. A directory is removed only if it is empty. */
  readonly make: (move: Move, step: Tree.Delta, content: Uint8Array) => Attempt<boolean>;
  /** Removes what a crash in the middle of one of these steps has left. */
  readonly tidy: (move: Move, steps: Deltas) => Attempt<void>;
}

const filesOf = (deltas: Deltas) => deltas.filter(Tree.isOfFile).map(({ path }) => path);

const changedSince = ({ path }: Tree.Delta) =>
  new CheckpointError({ message: `${path} has just changed, so nothing was done. Try again.`, detail: "changed" });

/** A session's snapshots, on a store. */
export const makeSnapshots = (store: SnapshotStore, { workdir, policy }: SnapshotsRequest): Snapshots => {
  const capture = (directory: string, pinned = false, unignored = new Set<string>()) =>
    Effect.flatMap(policy(directory), ({ hidden }) => store.capture(directory, { hidden, unignored, pinned }));

  const compare = (span: Span) => Effect.map(store.compare([span]), (all) => all.flat());

  const protectionIn = Effect.fnUntraced(function* (directory: string) {
    const given = yield* policy(directory);
    // It is the application that writes here, even if the agent's profile is read-only by now.
    const rules = { ...given, writable: [...given.writable, directory] };
    const guarded = [...rules.protected, ...rules.hidden];
    return ({ path, after }: Tree.Delta) =>
      accessTo(rules, `${directory}/${path}`) !== "writable" ||
      // A link on the way to a guarded path would decide what is there.
      (after?.kind === "link" && guarded.some((inner) => isWithinRoots(inner, [`${directory}/${path}`])));
  });

  const eachFile = <A>(spans: ReadonlyArray<Span>, use: (delta: FileDelta) => Attempt<A>) =>
    Effect.gen(function* () {
      const deltas = Tree.combine(yield* store.compare(spans)).filter(Tree.isOfFile);
      if (deltas.length === 0) return [];
      const read = yield* store.reader;
      const load = (entry: Tree.Entry | undefined) =>
        Tree.hasContent(entry) ? Effect.map(read(entry.id), (bytes) => ({ ...entry, bytes })) : Effect.undefined;
      return yield* Effect.forEach(deltas, ({ path, before, after }) =>
        Effect.flatMap(Effect.all({ before: load(before), after: load(after) }), (ends) => use({ path, ...ends })),
      );
    }).pipe(Effect.scoped);

  const patch = Effect.fnUntraced(function* (spans: ReadonlyArray<Span>) {
    let length = 0;
    const message = "The patch would be over 32 MiB. Ask for fewer turns, or have git ignore what is generated.";
    const parts = yield* eachFile(spans, (delta) =>
      Effect.filterOrFail(
        patchOf(delta),
        (part) => (length += part.length) <= MAX_PATCH_CHARS,
        () => new CheckpointError({ message, detail: "too_large" }),
      ),
    );
    return parts.join("");
  });

  const changesIn = Effect.fnUntraced(function* (checkpoints: ReadonlyArray<Checkpoint>) {
    const partsOf = ({ shared, to }: Checkpoint) => shared.flatMap((span) => [span, { from: span.to, to }]);
    const compared = yield* store.compare(checkpoints.flatMap((each) => [each, ...partsOf(each)]));
    let at = 0;
    const next = () => compared[at++] ?? [];
    return checkpoints.map(({ shared }) => ({
      deltas: next(),
      shared: shared.map(() => ({ during: next(), afterwards: next() })),
    }));
  });

  const moveOf = (directory: string, from: string, deltas: Deltas, contents: ReadonlyArray<Uint8Array> = []) =>
    Effect.map(deltas.length === 0 ? Effect.succeed(from) : store.derive(from, deltas, contents), (to): Move => ({
      directory,
      from,
      to,
    }));

  /**
   * The workdir as it is now. A rewind can write a file along with an ignore file that names it, and must still be undone.
   * So what a checkpoint changed is captured, unless an ignore file has changed since.
   */
  const captureFor = Effect.fnUntraced(function* (
    checkpoints: ReadonlyArray<Checkpoint>,
    changes: ReadonlyArray<Changes>,
  ) {
    const plain = yield* capture(workdir);
    const now = yield* store.list(plain);
    const outOfSight = changes.map(({ deltas }) =>
      Tree.known(deltas)
        .map(({ path }) => [...Tree.ancestorsOf(path), path])
        .filter((way) => way.some((path) => Tree.isUncaptured(now.get(path))))
        .flat(),
    );
    if (outOfSight.flat().length === 0) return { from: plain, now };
    const since = yield* store.compare(checkpoints.map(({ to }) => ({ from: to, to: plain })));
    const unignored = outOfSight.filter((_, at) => !since[at]?.some(({ path }) => /(^|\/)\.gitignore$/.test(path)));
    const from = yield* capture(workdir, false, new Set(unignored.flat()));
    return { from, now: yield* store.list(from) };
  });

  const planRewind: Snapshots["planRewind"] = Effect.fnUntraced(function* (checkpoints, { force }) {
    const changes = yield* changesIn(checkpoints);
    const { from, now } = yield* captureFor(checkpoints, changes);
    const { deltas, skipped } = decideRewind({
      checkpoints: changes,
      overall: yield* compare({ from: checkpoints[0]?.from ?? from, to: from }),
      now,
      isProtected: yield* protectionIn(workdir),
      force,
    });
    return { move: yield* moveOf(workdir, from, deltas), restored: filesOf(deltas), skipped };
  });

  const planApply: Snapshots["planApply"] = Effect.fnUntraced(function* (work, source) {
    const from = yield* capture(source);
    const isProtected = yield* protectionIn(source);
    const done = yield* compare(work);
    const [allowed, refused]: [Array<Tree.Delta>, Array<Tree.Delta>] = [[], []];
    for (const delta of Tree.known(done)) (isProtected(delta) ? refused : allowed).push(delta);
    const skipped = [...filesOf(refused), ...Tree.unseen(done, isProtected).map(({ path }) => path)].toSorted();
    const merged: Array<Uint8Array> = [];
    const keep = (bytes: Uint8Array) => (merged.push(bytes), store.idOf(bytes));
    const contents = { read: yield* store.reader, keep };
    const { deltas, conflicts } = yield* decideMerge(allowed, yield* store.list(from), contents);
    return { move: yield* moveOf(source, from, deltas, merged), applied: filesOf(deltas), conflicts, skipped };
  }, Effect.scoped);

  const prepare = Effect.fnUntraced(function* (move: Move) {
    const steps = Tree.stepsOf(Tree.known(yield* compare(move)));
    const read = yield* store.reader;
    const make = (step: Tree.Delta) =>
      Effect.flatMap(Tree.hasContent(step.after) ? read(step.after.id) : Effect.succeed(new Uint8Array()), (content) =>
        store.make(move, step, content),
      );
    // One step that cannot be taken back is no reason to leave the others.
    const takeBack = (made: Deltas) =>
      Effect.validate(made.toReversed().map(Tree.inverse), make, { discard: true }).pipe(
        Effect.mapError(([cause]) => {
          const message = `Files in ${move.directory} were changed, and not all could be put back. ${cause.message}`;
          return new CheckpointError({ message, detail: "partial", cause });
        }),
      );
    return { steps, make, takeBack };
  });

  const move = Effect.fnUntraced(function* (move: Move) {
    const { steps, make, takeBack } = yield* prepare(move);
    for (const step of steps) if (step.before && !(yield* store.isReady(move, step))) return yield* changedSince(step);
    for (const [index, step] of steps.entries()) {
      yield* make(step).pipe(
        Effect.flatMap((made) => (made ? Effect.void : changedSince(step))),
        Effect.tapError(() => takeBack(steps.slice(0, index))),
      );
    }
  }, Effect.scoped);

  const revert = Effect.fnUntraced(function* (move: Move) {
    const { steps, takeBack } = yield* prepare(move);
    yield* store.tidy(move, steps);
    yield* takeBack(steps);
  }, Effect.scoped);

  return {
    path: store.path,
    claim: store.claim,
    capture: (options) => capture(workdir, options?.pinned),
    changes: (spans) => eachFile(spans, (delta) => Effect.sync(() => describeChange(delta))),
    patch,
    planRewind,
    planApply,
    move: (planned) => Effect.uninterruptible(move(planned)),
    revert: (planned) => Effect.uninterruptible(revert(planned)),
  };
};
