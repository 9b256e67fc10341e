import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import * as PgClient from "@effect/sql-pg/PgClient";
import * as Effect from "effect/Effect";
import * as Redacted from "effect/Redacted";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { needs } from "./needs.ts";

const DEBIAN = "/usr/lib/postgresql";
const PASSWORD = "pass/word";

const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin")) : [];
const bin = [...process.env.PATH!.split(delimiter), ...debian].find((dir) =>
  ["initdb", "postgres"].every((name) => existsSync(join(dir, name))),
);

/** The client of that installation. */
export const psql = bin && join(dirname(realpathSync(join(bin, "postgres"))), "psql");

/** A loopback port that was free a moment ago. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Runs one statement on a connection of its own. */
export const query = (url: string, text: string) =>
  Effect.runPromise(
    Effect.provide(
      Effect.flatMap(PgClient.PgClient, (sql) => sql.unsafe<Record<string, unknown>>(text)),
      PgClient.layer({ url: Redacted.make(url) }),
    ),
  );

/**
 * Runs a PostgreSQL server on loopback for the tests of this file or `describe`, which are skipped without one.
 * `prepare` may change its data directory before it first starts.
 */
export function usePostgres(prepare?: (data: string) => void) {
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  let home: string;
  let port: number;
  let server: ChildProcess;
  let databases = 0;
  const urlOf = (database: string) => `postgres://tester:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}/${database}`;
  const options = () => ({ ...user, cwd: home, env: { PATH: process.env.PATH, LC_ALL: "C" } });

  async function start() {
    const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "fsync=off"];
    server = spawn(join(bin!, "postgres"), ["-D", "data", ...settings.flatMap((setting) => ["-c", setting])], {
      ...options(),
      stdio: ["ignore", "ignore", "pipe"],
    });
    let log = "";
    await new Promise<void>((resolve, reject) => {
      server.stderr!.on("data", (chunk) => (log += chunk).includes("ready to accept connections") && resolve());
      server.on("exit", () => reject(new Error(`PostgreSQL ended:\n${log}`)));
    });
    server.stderr!.removeAllListeners("data").resume();
  }

  async function stop() {
    if (server.kill("SIGINT")) await once(server, "exit");
  }

  beforeAll(async () => {
    if (bin === undefined) return;
    home = mkdtempSync(join(tmpdir(), "turnwise-postgres-"));
    if (user) chownSync(home, user.uid, user.gid);
    writeFileSync(join(home, "password"), PASSWORD);
    const args = ["-D", "data", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"];
    execFileSync(join(bin, "initdb"), args, options());
    prepare?.(join(home, "data"));
    if (user)
      for (const name of readdirSync(join(home, "data"))) chownSync(join(home, "data", name), user.uid, user.gid);
    port = await freePort();
    await start();
  });
  beforeEach((context) => needs(context, bin !== undefined, "PostgreSQL's initdb and postgres"));
  afterAll(async () => {
    if (bin === undefined) return;
    await stop();
    rmSync(home, { recursive: true, force: true });
  });

  return {
    start,
    stop,
    urlOf,
    /** The URL of a new, empty database. */
    async database() {
      const name = `test_${++databases}`;
      await query(urlOf("postgres"), `CREATE DATABASE ${name}`);
      return urlOf(name);
    },
  };
}
