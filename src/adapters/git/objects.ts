/**
 * Snapshots as git trees. Git knows only two modes, no empty directory and nothing of what it left out, so each entry's
 * name starts with its kind and mode: `src/a.ts` is kept as `_src/f644 a.ts`, beside `d755 src`. That also leaves no name
 * that means something to git, such as `.gitattributes`.
 */
import { randomUUID } from "node:crypto";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Span } from "../../domain/changes/checkpoint.ts";
import { quoteName } from "../../domain/changes/patch.ts";
import { type Delta, EMPTY_ID, type Entry } from "../../domain/changes/tree.ts";
import type { CheckpointError } from "../../domain/errors.ts";
import { pruned } from "../../ports/makeSnapshots.ts";
import { io } from "./io.ts";
import { run, start } from "./program.ts";

/** The tree with nothing in it, which every git directory has. */
export const NOTHING = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
const KINDS = ["file", "link", "directory", "uncaptured"] as const;

const nameOf = (path: string, { kind, mode, movedIn }: Entry): string => {
  const names = path.split("/");
  const last = `${kind[0]}${mode.toString(8)}${movedIn ? "+" : ""} ${names.pop()}`;
  // Some gits take a backslash for a separator, and refuse the `.git` after one.
  return quoteName([...names.map((name) => `_${name}`), last].join("/").replaceAll("\\", "\\_"));
};

const parse = (name: string, id: string): readonly [string, Entry] | undefined => {
  const [, above = "", letter, mode = "", plus, last] = /^((?:_[^/]+\/)*)(\w)([0-7]+)(\+?) ([^/]+)$/.exec(name) ?? [];
  const kind = KINDS.find((each) => each[0] === letter);
  const path = (above.replace(/_([^/]+\/)/g, "$1") + last).replaceAll("\\_", "\\");
  return kind && [path, { kind, mode: parseInt(mode, 8), id, ...(plus === "+" && { movedIn: true }) }];
};

/** What makes a snapshot of another: deltas, and the contents that they bring. */
export type Edit = Delta | Uint8Array;

/** Keeps `base` with these edits under a new `ref`, and gives its id. It is all or nothing. */
export const write = async (
  gitDir: string,
  { ref, base }: { readonly ref: string; readonly base: string },
  edits: Iterable<Edit> | AsyncIterable<Edit>,
  signal: AbortSignal,
): Promise<string> => {
  async function* commands() {
    const changes: Array<string> = [];
    for await (const edit of edits) {
      if (edit instanceof Uint8Array) yield Buffer.concat([Buffer.from(`blob\ndata ${edit.length}\n`), edit]);
      else {
        const { path, before, after } = edit;
        if (before) changes.push(`D ${nameOf(path, before)}\n`);
        if (after) changes.push(`M 100644 ${after.id} ${nameOf(path, after)}\n`);
      }
    }
    // The message makes each pack unlike any that a crash has left. The marker keeps an empty directory's tree from vanishing.
    yield (
      `blob\ndata 0\ncommit ${ref}\ncommitter turnwise <> 0 +0000\ndata 36\n${randomUUID()}\n` +
      `${base === NOTHING ? `M 100644 ${EMPTY_ID} snapshot` : `M 040000 ${base} ""`}\n${changes.join("")}ls ""\n\ndone\n`
    );
  }
  const answer = await run(gitDir, ["fast-import", "--quiet", "--done"], commands(), signal);
  const id = /^040000 tree (\w{40})\t/.exec(answer)?.[1];
  if (id === undefined) throw new Error(`git fast-import answered "${answer}".`);
  return id;
};

/** For each span, the entries that differ. */
export const compare = async (
  gitDir: string,
  spans: ReadonlyArray<Span>,
  signal: AbortSignal,
): Promise<ReadonlyArray<ReadonlyArray<Delta>>> => {
  if (spans.some(({ from, to }) => !/^[\da-f]{40} [\da-f]{40}$/.test(`${from} ${to}`))) throw pruned();
  const pairs = spans.map(({ from, to }) => `${from} ${to}\n`);
  const output = await run(gitDir, ["diff-tree", "--stdin", "-r", "-z", "--no-renames"], [pairs.join("")], signal);
  const record = /:\d+ \d+ (\w+) (\w+) (\w)\0([^\0]+)\0/y;
  let at = 0;
  return pairs.map((pair) => {
    // Git repeats each pair before its records, and passes over one that it cannot find.
    if (!output.startsWith(pair, at)) throw pruned();
    const deltas = new Map<string, Delta>();
    record.lastIndex = at += pair.length;
    for (let found = record.exec(output); found !== null; found = record.exec(output)) {
      at = record.lastIndex;
      const [, before = "", after = "", status, name = ""] = found;
      const [path, entry] = parse(name, after) ?? [];
      if (path === undefined || entry === undefined) continue;
      deltas.set(path, {
        ...(deltas.get(path) ?? { path, before: undefined, after: undefined }),
        ...(status !== "A" && { before: { ...entry, id: before } }),
        ...(status !== "D" && { after: entry }),
      });
    }
    return [...deltas.values()];
  });
};

type Read = (id: string) => Effect.Effect<Uint8Array, CheckpointError>;

/** Reads contents through one git, for as long as the scope lasts. */
export const reader = Effect.fnUntraced(function* (
  gitDir: string,
): Effect.fn.Return<Read, CheckpointError, Scope.Scope> {
  const git = yield* Effect.acquireRelease(
    io(async () => start(gitDir, ["cat-file", "--batch"])),
    ({ input, output, ended }) => Effect.ignore(io(() => (input.end(), output.destroy(), ended))),
  );
  const chunks: AsyncIterator<Buffer, undefined> = git.output[Symbol.asyncIterator]();
  const next = async (): Promise<Buffer> => {
    const { value } = await chunks.next();
    if (value !== undefined) return value;
    await git.ended;
    throw new Error("git cat-file ended early.");
  };
  return (id) =>
    io(async () => {
      git.input.write(`${id}\n`);
      let head = await next();
      while (!head.includes("\n")) head = Buffer.concat([head, await next()]);
      const first = head.indexOf("\n") + 1;
      const size = /^\w+ blob (\d+)\n$/.exec(head.toString("latin1", 0, first))?.[1];
      if (size === undefined) throw pruned();
      const [parts, end] = [[head], first + Number(size)];
      for (let length = head.length; length <= end; length += parts.at(-1)?.length ?? 0) parts.push(await next());
      return Buffer.concat(parts).subarray(first, end);
    });
});
