/**
 * Marks and copies the files in which an agent keeps a conversation. They are in its private state, where it may be running
 * and can put anything, so no link is followed and nothing but a plain file is read.
 */
import { createHash } from "node:crypto";
import { constants } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join } from "node:path";
import type { HistoryLog } from "../agents/Preset.ts";
import type { Mark } from "../record.ts";

/** One conversation, as its agent knows it. `directory` is the real path of the state directory that holds it. */
export interface Conversation {
  readonly directory: string;
  readonly id: string;
  readonly cwd: string;
}

/** A log is copied through memory. */
const MAX_LOG_BYTES = 2 ** 29;
const MAX_DATABASE_BYTES = 2 ** 32;
/** More than an agent makes of one session. It bounds the work that one can cause. */
const MAX_MATCHES = 256;
/** How much of a log's end a mark vouches for. Its lines have ids and times, so no other point ends the same. */
const TAIL_BYTES = 4096;
/** Room for a first line that names a longer workdir. */
const SLACK_BYTES = 32_768;
const NEWLINE = 0x0a;
const PRIVATE = { recursive: true, mode: 0o700 };

const withPlainFile = async <A>(path: string, use: (file: fs.FileHandle, size: number) => Promise<A>): Promise<A> => {
  const file = await fs.open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const info = await file.stat();
    // Any directory on the way may have become a link. Linux can say where the open file really is.
    const real = await fs.readlink(`/proc/self/fd/${file.fd}`).catch(() => fs.realpath(path));
    const named = await fs.lstat(real);
    if (!info.isFile() || info.nlink !== 1 || real !== path || named.ino !== info.ino || named.dev !== info.dev)
      throw new Error(`${path} is not a plain file.`);
    return await use(file, info.size);
  } finally {
    await file.close();
  }
};

const readRange = async (file: fs.FileHandle, start: number, end: number): Promise<Buffer> => {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(end - start), 0, end - start, start);
  return buffer.subarray(0, bytesRead);
};

const fits = (name: string, pattern: string): boolean => {
  const [start = "", end] = pattern.split("*");
  return end === undefined ? name === start : name.startsWith(start) && name.endsWith(end);
};

/** The files that match, relative to `directory`, and the latest to be written first. */
const find = async (directory: string, pattern: string): Promise<Array<string>> => {
  let found = [""];
  const segments = pattern.split("/");
  for (const [depth, segment] of segments.entries()) {
    const below = found.map(async (parent) =>
      (await fs.readdir(join(directory, parent), { withFileTypes: true }))
        .filter((entry) => (depth < segments.length - 1 ? entry.isDirectory() : entry.isFile()))
        .flatMap(({ name }) => (fits(name, segment) ? join(parent, name) : [])),
    );
    found = (await Promise.all(below)).flat();
    if (found.length > MAX_MATCHES) throw new Error(`Too much in ${directory} looks like a history.`);
  }
  const dated = found.map(async (path) => ({ path, time: (await fs.lstat(join(directory, path))).mtimeMs }));
  return (await Promise.all(dated)).sort((a, b) => b.time - a.time).map(({ path }) => path);
};

const digestOf = (log: Buffer): string =>
  createHash("sha256").update(log.subarray(-TAIL_BYTES)).digest("base64url").slice(0, 22);

/** Where a log ends now, unless a line is being written. The cost does not grow with the log. */
export const markLog = async (log: HistoryLog, { directory, id }: Conversation): Promise<Mark | undefined> => {
  const [path] = await find(directory, log.file(id));
  if (path === undefined) return undefined;
  return withPlainFile(join(directory, path), async (file, size) => {
    const tail = await readRange(file, Math.max(0, size - TAIL_BYTES), size);
    return tail.at(-1) === NEWLINE ? { position: size, digest: digestOf(tail) } : undefined;
  });
};

/**
 * The same log as another conversation's. Only values that are the id change, and the workdir in the first line, by which
 * agents tell whose log it is. What the model has read stays as it was, so its cache and its signatures hold.
 */
const recast = (log: Buffer, from: Conversation, to: Conversation): Buffer => {
  const end = log.indexOf(NEWLINE) + 1;
  const field = ({ cwd }: Conversation) => `"cwd":${JSON.stringify(cwd)}`;
  const first = log.toString("utf8", 0, end).replace(field(from), () => field(to));
  const copy = Buffer.concat([Buffer.from(first), log.subarray(end)]);
  if (from.id.length !== to.id.length) throw new Error(`${from.id} is not a UUID.`);
  const quoted = `"${from.id}"`;
  for (let at = copy.indexOf(quoted); at !== -1; at = copy.indexOf(quoted, at + 1)) copy.write(to.id, at + 1);
  return copy;
};

/**
 * Starts the log of `to` with what `marked` had at `mark`. It is read from `source`, which is that conversation or one that
 * has branched from it since.
 */
export const copyLog = async (
  log: HistoryLog,
  { mark, marked, source, to }: { mark: Mark; marked: Conversation; source: Conversation; to: Conversation },
): Promise<void> => {
  if (mark.position > MAX_LOG_BYTES) throw new Error("The history is too long to copy.");
  for (const path of await find(source.directory, log.file(source.id))) {
    const start = await withPlainFile(join(source.directory, path), (file, size) =>
      readRange(file, 0, Math.min(size, mark.position + SLACK_BYTES)),
    );
    const original = recast(start, source, marked).subarray(0, mark.position);
    if (original.length < mark.position || digestOf(original) !== mark.digest) continue;

    // Gemini CLI names a file after the start of the id.
    const segments = path.replace(source.id, to.id).replace(source.id.slice(0, 8), to.id.slice(0, 8)).split("/");
    if (log.project !== undefined && to.cwd !== source.cwd) {
      const project = log.project(to.cwd);
      if (project === undefined) throw new Error(`Where the agent keeps the history of ${to.cwd} is not known.`);
      segments[1] = project;
    }
    const target = join(to.directory, ...segments);
    await fs.mkdir(dirname(target), PRIVATE);
    return fs.writeFile(target, recast(original, marked, to), { flag: "wx", mode: 0o600 });
  }
  throw new Error("The history no longer has that point.");
};

/** Copies an SQLite database with its write-ahead log, provided that nothing is written meanwhile. */
export const copyDatabase = async (name: string, from: string, to: string): Promise<void> => {
  const survey = async () => {
    const names = [...(await find(from, name)), ...(await find(from, `${name}-wal`))];
    const stats = await Promise.all(names.map((each) => fs.lstat(join(from, each))));
    return { names, stamp: stats.map(({ size, mtimeMs }) => `${size} ${mtimeMs}`).join() };
  };
  const { names, stamp } = await survey();
  if (!names.includes(name)) throw new Error(`${name} is gone.`);
  await fs.mkdir(to, PRIVATE);
  // An attempt that failed may have left the log of another database.
  await fs.rm(join(to, `${name}-wal`), { force: true });
  for (const each of names) {
    await withPlainFile(join(from, each), async (file, size) => {
      if (size > MAX_DATABASE_BYTES) throw new Error("The history is too long to copy.");
      const bytes = size === 0 ? "" : file.createReadStream({ end: size - 1, autoClose: false });
      await fs.writeFile(join(to, each), bytes, { mode: 0o600 });
    });
  }
  if ((await survey()).stamp !== stamp) throw new Error(`${name} changed while it was copied.`);
};
