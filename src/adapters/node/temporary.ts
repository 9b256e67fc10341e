import { createHash } from "node:crypto";
import { chmod, lstat, mkdtemp, readdir, readFile, readlink, realpath, rm } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { processTable } from "./processTable.ts";

// A temporary directory is named for the host that made it, so a killed one needs no record to be cleaned up after.
const NAME = /^turnwise-(?<space>[\da-f]{10})-(?<pid>[1-9]\d*)-(?<started>[\da-z]*)-\w{6}$/;

const startOf = (pid: number): string => processTable.get(pid)?.started.toString(36) ?? "";

const identify = async () => {
  // Containers and machines may share a temporary directory, and a pid says nothing outside its own.
  const facts = await Promise.allSettled([
    readFile("/proc/sys/kernel/random/boot_id", "latin1"),
    readlink("/proc/self/ns/pid"),
    readlink("/proc/self/ns/time"),
  ]);
  const known = [hostname(), ...facts.map((fact) => fact.status === "fulfilled" && fact.value)];
  const space = createHash("sha256").update(known.join()).digest("hex").slice(0, 10);
  return { space, prefix: `turnwise-${space}-${process.pid}-${startOf(process.pid)}-` };
};
let identity: ReturnType<typeof identify> | undefined;
const thisHost = () => (identity ??= identify());

/** Only proof counts: the pid is free, or waits to be reaped, or has passed to a later process. */
const isDead = (pid: number, started: string): boolean => {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return true;
  }
  const entry = processTable.get(pid);
  return entry !== undefined && (!entry.alive || (started !== "" && entry.started.toString(36) !== started));
};

// Tools such as Go's module cache leave directories that even their owner cannot empty.
const unlock = async (directory: string): Promise<void> => {
  await chmod(directory, 0o700);
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    if (entry.isDirectory()) await unlock(join(directory, entry.name));
  }
};

const remove = (directory: string): Promise<void> => {
  const attempt = () => rm(directory, { recursive: true, force: true, maxRetries: 2 });
  return attempt().catch(() => unlock(directory).then(attempt));
};

const removeIfOurs = async (path: string): Promise<void> => {
  // Anyone can make an entry of such a name, a link included.
  const entry = await lstat(path);
  if (entry.isDirectory() && entry.uid === (process.getuid?.() ?? entry.uid)) await remove(path);
};

const sweep = async (): Promise<void> => {
  const [parent, own] = [tmpdir(), await thisHost()];
  const abandoned = (await readdir(parent)).filter((name) => {
    const { space, pid, started = "" } = NAME.exec(name)?.groups ?? {};
    return space === own.space && !name.startsWith(own.prefix) && isDead(Number(pid), started);
  });
  await Promise.allSettled(abandoned.map((name) => removeIfOurs(join(parent, name))));
};
let sweeping: Promise<void> | undefined;

/** Removes the temporary directories of this user's hosts that have died. Sessions that open together share the work. */
export const removeAbandoned: Effect.Effect<void> = Effect.ignore(
  Effect.tryPromise(() => (sweeping ??= sweep().finally(() => (sweeping = undefined)))),
);

/** The real path of an empty, private directory that lasts as long as the scope. */
export const temporaryDirectory = Effect.acquireRelease(
  Effect.tryPromise(async () => realpath(await mkdtemp(join(tmpdir(), (await thisHost()).prefix)))),
  (path) => Effect.ignore(Effect.tryPromise(() => remove(path))),
);
