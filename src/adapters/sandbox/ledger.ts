import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { attempt, entryAt } from "./support.ts";

/**
 * Where running sandboxes tell one another which paths must stay missing. All of a user's hosts share it whatever their
 * environment, and it outlasts a restart of the machine. There is none where it could not be trusted.
 */
export const openLedger = (): string | undefined =>
  attempt(() => {
    const ledger = join(fs.realpathSync("/var/tmp"), `turnwise-${process.getuid?.()}`);
    if (!entryAt(ledger)) attempt(() => fs.mkdirSync(ledger, 0o700));
    // Any user could have taken the name.
    const entry = fs.lstatSync(ledger);
    return entry.isDirectory() && entry.uid === process.getuid?.() && (entry.mode & 0o077) === 0 ? ledger : undefined;
  });

/** What one sandbox wrote there. */
export interface Entry {
  readonly directory: string;
  readonly missing: ReadonlyArray<string>;
  /** Its host is gone, and nothing cleaned up after it. */
  readonly abandoned: boolean;
}

/** Names a living process, and no other that had or will have its pid. */
const identityOf = (pid: number | string) =>
  attempt(() => {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, "latin1");
    const started = stat.slice(stat.lastIndexOf(")")).split(" ")[20];
    return `${pid}_${started}_${fs.readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim()}`;
  });

/** The entries of every host. */
export const readLedger = (ledger: string): ReadonlyArray<Entry> =>
  fs.readdirSync(ledger).map((name) => {
    const directory = join(ledger, name);
    const missing = attempt(() => fs.readFileSync(join(directory, "missing"), "utf8")) ?? "";
    const abandoned = !name.startsWith(`${identityOf(Number.parseInt(name))}_`);
    return { directory, missing: missing.split("\0").slice(0, -1), abandoned };
  });

/** Makes an entry, and gives its directory, which the sandbox may keep other files in. Nothing if none can be kept. */
export const enter = (ledger: string, missing: ReadonlyArray<string>): string | undefined =>
  attempt(() => {
    const directory = join(ledger, `${identityOf(process.pid)}_${randomUUID()}`);
    fs.mkdirSync(directory);
    fs.writeFileSync(join(directory, "missing"), missing.map((path) => `${path}\0`).join(""));
    return directory;
  });

/** Removes an entry. */
export const leave = (directory: string): void => attempt(() => fs.rmSync(directory, { recursive: true, force: true }));
