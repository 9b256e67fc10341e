import { Buffer } from "node:buffer";
import { posix } from "node:path";
import * as ByteSize from "effect/ByteSize";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Option from "effect/Option";
import { type PlatformError, systemError, type SystemErrorTag } from "effect/PlatformError";
import { isWithinRoots } from "../../domain/permissions/paths.ts";

/** The content of each file, by its path. */
export type Files = Readonly<Record<string, string | Uint8Array>>;

interface Entry {
  readonly type: "File" | "Directory";
  mode: number;
  bytes: Uint8Array;
}

/** Where a path leads. A relative one starts at `/workdir`. */
export const absolute = (...path: ReadonlyArray<string>): string => posix.resolve("/workdir", ...path);

const fail = (_tag: SystemErrorTag, method: string, path: string) =>
  Effect.fail(systemError({ _tag, module: "FileSystem", method, pathOrDescriptor: path }));

const infoOf = ({ type, mode, bytes }: Entry): FileSystem.File.Info => {
  const none = Option.none();
  const times = { mtime: none, atime: none, birthtime: none };
  const disk = { dev: 0n, ino: none, nlink: none, uid: none, gid: none, rdev: none, blksize: none, blocks: none };
  return { type, mode, size: ByteSize.fromInputUnsafe(bytes.length), ...times, ...disk };
};

const handleOf = (entry: Entry, appends: boolean): FileSystem.File => {
  let at = 0;
  const take = (size: number, { position }: FileSystem.File.ReadOptions = {}) => {
    const from = Number(position ?? at);
    const taken = entry.bytes.slice(from, from + size);
    if (position === undefined) at += taken.length;
    return taken;
  };
  const resize = (length = 0) => void (entry.bytes = new Uint8Array(Buffer.concat([entry.bytes], length)));
  const write = (bytes: Uint8Array) =>
    Effect.sync(() => {
      if (appends) at = entry.bytes.length;
      resize(Math.max(entry.bytes.length, at + bytes.length));
      entry.bytes.set(bytes, at);
      at += bytes.length;
      return bytes.length;
    });
  return {
    [FileSystem.FileTypeId]: FileSystem.FileTypeId,
    stat: Effect.sync(() => infoOf(entry)),
    sync: Effect.void,
    seek: (offset, from) => Effect.sync(() => BigInt((at = Number(offset) + (from === "start" ? 0 : at)))),
    read: (buffer, options) => Effect.sync(() => Buffer.from(take(buffer.length, options)).copy(buffer)),
    readAlloc: (size, options) =>
      Effect.sync(() => Option.liftPredicate(take(size, options), ({ length }) => length > 0)),
    truncate: (length) => Effect.sync(() => resize(length)),
    write,
    writeAll: (bytes) => Effect.asVoid(write(bytes)),
  };
};

/** Files and directories in memory. It has no links, owners or times, and cannot copy or watch. */
export const makeFileSystem = Effect.fnUntraced(function* (files: Files) {
  const entries = new Map<string, Entry>([["/", { type: "Directory", mode: 0o755, bytes: new Uint8Array() }]]);
  const within = (path: string) => [...entries].filter(([other]) => isWithinRoots(other, [absolute(path)]));

  const find = (method: string, path: string, type?: Entry["type"]): Effect.Effect<Entry, PlatformError> =>
    Effect.suspend(() => {
      const entry = entries.get(absolute(path));
      if (entry === undefined) return fail("NotFound", method, path);
      return entry.type === (type ?? entry.type) ? Effect.succeed(entry) : fail("BadResource", method, path);
    });

  const add = Effect.fnUntraced(function* (method: string, path: string, type: Entry["type"], mode: number) {
    if (entries.has(absolute(path))) return yield* fail("AlreadyExists", method, path);
    yield* find(method, absolute(path, ".."), "Directory");
    entries.set(absolute(path), { type, mode, bytes: new Uint8Array() });
  });

  const makeDirectory: FileSystem.FileSystem["makeDirectory"] = Effect.fnUntraced(function* (path, options = {}) {
    if (options.recursive && entries.get(absolute(path))?.type === "Directory") return;
    if (options.recursive) yield* makeDirectory(absolute(path, ".."), options);
    yield* add("makeDirectory", path, "Directory", options.mode ?? 0o755);
  });

  const open = Effect.fnUntraced(function* (path: string, flag = "r", mode = 0o644) {
    if (flag.includes("x") || (!flag.startsWith("r") && !entries.has(absolute(path))))
      yield* add("open", path, "File", mode);
    const entry = yield* find("open", path, "File");
    if (flag.startsWith("w")) entry.bytes = new Uint8Array();
    return handleOf(entry, flag.startsWith("a"));
  });

  const list = (path: string, recursive = false) =>
    Effect.map(find("readDirectory", path, "Directory"), () =>
      within(path)
        .map(([other, { type }]) => ({ name: posix.relative(absolute(path), other), type }))
        .filter(({ name }) => name !== "" && (recursive || !name.includes("/"))),
    );

  const stat = (path: string) => Effect.map(find("stat", path), infoOf);

  const fs = FileSystem.make({
    ...FileSystem.makeNoop({}),
    access: (path) => Effect.asVoid(find("access", path)),
    realPath: (path) => Effect.as(find("realPath", path), absolute(path)),
    stat,
    lstat: stat,
    chmod: (path, mode) => Effect.map(find("chmod", path), (entry) => void (entry.mode = mode)),
    makeDirectory,
    readDirectoryEntries: (path) => list(path),
    readDirectory: (path, options) =>
      Effect.map(list(path, options?.recursive), (found) => found.map(({ name }) => name)),
    open: (path, options) => open(path, options?.flag, options?.mode),
    readFile: (path) => Effect.map(find("readFile", path, "File"), ({ bytes }) => bytes.slice()),
    writeFile: (path, bytes, options) =>
      Effect.flatMap(open(path, options?.flag ?? "w", options?.mode), (file) => file.writeAll(bytes)),
    remove: Effect.fnUntraced(function* (path, options = {}) {
      if (!options.force) yield* find("remove", path);
      const removed = within(path);
      if (removed.length > 1 && !options.recursive) return yield* fail("DirectoryNotEmpty", "remove", path);
      for (const [other] of removed) if (other !== "/") entries.delete(other);
    }),
    rename: Effect.fnUntraced(function* (from, to) {
      const { type } = yield* find("rename", from);
      yield* find("rename", absolute(to, ".."), "Directory");
      if (absolute(from) === absolute(to)) return;
      const taken = within(to).length > 1 || (entries.get(absolute(to))?.type ?? type) !== type;
      if (taken || isWithinRoots(absolute(to), [absolute(from)])) return yield* fail("BadResource", "rename", to);
      for (const [path, entry] of within(from)) {
        entries.delete(path);
        entries.set(absolute(to, posix.relative(absolute(from), path)), entry);
      }
    }),
  });

  for (const [path, content] of Object.entries(files)) {
    yield* makeDirectory(absolute(path, ".."), { recursive: true });
    yield* fs.writeFile(path, Buffer.from(content));
  }
  return fs;
});
