import { randomUUID } from "node:crypto";
import * as Effect from "effect/Effect";
import type { File } from "effect/FileSystem";
import * as Option from "effect/Option";
import { accessTo } from "../../../domain/permissions/paths.ts";
import { inspect, type Snapshot } from "./files.ts";
import type { ToolSession } from "./toolSession.ts";

/** Opens a file without following a link, and makes `bytes` its content. The old blocks are reused, not given up first. */
const fill = Effect.fnUntraced(function* ({ fs }: ToolSession, file: string, bytes: Uint8Array) {
  const handle = yield* fs.open(file, { flag: "r+", noFollow: true });
  if (bytes.length > 0) yield* handle.writeAll(bytes);
  yield* handle.truncate(bytes.length);
  yield* handle.sync;
}, Effect.scoped);

/** Changes the file itself, and puts its content back if that fails half way. */
const overwrite = (session: ToolSession, file: string, bytes: Uint8Array, before: Snapshot) =>
  Effect.tapError(fill(session, file, bytes), () => Effect.ignore(fill(session, file, before.bytes)));

/** Copies a file with its access control list and extended attributes, which Node cannot reach. Windows has no `cp`. */
const copyAttributes = ({ runtime, context }: ToolSession, from: string, to: string) =>
  runtime.spawn({ command: "/bin/cp", args: ["-a", from, to], cwd: context.workdir, env: {} }).pipe(
    Effect.flatMap(({ exit }) => exit),
    Effect.scoped,
    Effect.ignore,
  );

const ownerOf = ({ uid, gid }: File.Info) => Option.getOrUndefined(Option.all([uid, gid]));

/**
 * Writes beside the file and renames, so that no reader or crash sees half of it. Only root may give a file away: with
 * `sameOwner` it then does nothing, and gives false.
 */
const replace = Effect.fnUntraced(function* (
  session: ToolSession,
  file: string,
  bytes: Uint8Array,
  before?: File.Info,
  sameOwner = false,
) {
  const { fs, path } = session;
  yield* fs.makeDirectory(path.dirname(file), { recursive: true });
  const draft = path.join(path.dirname(file), `.turnwise-${randomUUID()}`);
  yield* Effect.addFinalizer(() => Effect.ignore(fs.remove(draft, { force: true })));
  if (before !== undefined) yield* copyAttributes(session, file, draft);
  if ((yield* inspect(session, draft)) === undefined) {
    yield* fs.writeFile(draft, new Uint8Array(), { flag: "wx", mode: before === undefined ? 0o666 : 0o600 });
  }
  yield* fill(session, draft, bytes);
  if (before !== undefined) {
    const owner = ownerOf(before);
    const differs = owner !== undefined && owner.join() !== ownerOf(yield* fs.lstat(draft))?.join();
    if (differs && !(yield* Effect.isSuccess(fs.chown(draft, ...owner))) && sameOwner) return false;
    yield* fs.chmod(draft, before.mode & 0o7777);
  }
  yield* fs.rename(draft, file);
  return true;
}, Effect.scoped);

/** Whether each name of a hard-linked file is one of the project's that this session may change. */
const ownsEveryName = Effect.fnUntraced(function* (session: ToolSession, info: File.Info, names: bigint) {
  const { runtime, path, policy } = session;
  let left = names;
  for (const name of yield* runtime.glob("**", { cwd: policy.workdir, gitignore: true })) {
    const file = path.join(policy.workdir, name);
    const other = yield* Effect.orElseSucceed(inspect(session, file), () => undefined);
    if (other?.dev !== info.dev || Option.getOrNull(other.ino) !== Option.getOrUndefined(info.ino)) continue;
    if (accessTo(policy, file) !== "writable") return false;
    if (--left === 0n) return true;
  }
  return false;
});

/**
 * What a write does about a file's other names. They all get the new content, unless one is not the project's, as in a
 * package manager's store: then the file is parted from them.
 */
export type HardLinks = "none" | "kept" | "parted";

/** Settles that for one file. It may have to look through the whole project. */
export const hardLinksOf = (session: ToolSession, before: Snapshot | undefined): Effect.Effect<HardLinks> => {
  const names = before && Option.getOrUndefined(before.info.nlink);
  if (before === undefined || names === undefined || names <= 1n) return Effect.succeed("none");
  if (session.options.exactWrites) return Effect.succeed("parted");
  return Effect.map(ownsEveryName(session, before.info, names), (owned) => (owned ? "kept" : "parted"));
};

/** Gives a file new content, and leaves the rest of it as it is. */
export const save = Effect.fnUntraced(function* (
  session: ToolSession,
  file: string,
  change: { readonly before: Snapshot | undefined; readonly after: Uint8Array; readonly links: HardLinks },
) {
  const { before, after, links } = change;
  if (before === undefined || links === "parted" || session.options.exactWrites)
    return yield* Effect.asVoid(replace(session, file, after, before?.info));
  // No other file can take the place of a mount point, or of a file in a read-only directory.
  const replaced =
    links === "none" &&
    (yield* Effect.catchReasons(replace(session, file, after, before.info, true), "PlatformError", {
      Busy: () => Effect.succeed(false),
      PermissionDenied: () => Effect.succeed(false),
    }));
  if (!replaced) yield* overwrite(session, file, after, before);
}, Effect.uninterruptible);
