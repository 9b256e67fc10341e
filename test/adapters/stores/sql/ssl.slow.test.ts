import { execFile, execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as Tls from "node:tls";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, vi } from "vitest";
import * as Postgres from "../../../../src/adapters/stores/sql/postgres.ts";
import { createPostgresTranscriptStore } from "../../../../src/sql.ts";
import { needs } from "../../../support/needs.ts";
import { psql, query, usePostgres } from "../../../support/postgres.ts";
import { hasProgram } from "../../../support/processes.ts";

const dir = mkdtempSync(join(tmpdir(), "turnwise-ssl-"));
const at = (name: string) => join(dir, name);
const hasOpenssl = hasProgram("openssl");
const version = Number(/\d+/.exec(psql ? execFileSync(psql, ["--version"], { encoding: "utf8" }) : "0")![0]);

beforeAll(() => {
  if (!hasOpenssl) return;
  const openssl = (line: string) =>
    execFileSync("openssl", line.split(" "), { cwd: dir, stdio: "pipe", encoding: "utf8" });
  const issue = (name: string, more: string) =>
    openssl(
      `req -x509 -config ca.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt ${more}`,
    );
  writeFileSync(
    at("ca.cnf"),
    "[req]\ndistinguished_name=dn\n[dn]\n[ca]\ndefault_ca=it\n[it]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=9\n",
  );
  writeFileSync(at("index"), "");
  writeFileSync(at("empty"), "");
  for (const name of ["ca", "other"]) issue(name, `-subj /CN=${name} -addext basicConstraints=critical,CA:TRUE`);
  const signed = "-CA ca.crt -CAkey ca.key";
  issue("named", `${signed} -subj /CN=db -addext subjectAltName=DNS:localhost`);
  issue("numbered", `${signed} -subj /CN=127.0.0.1`);
  issue("client", `${signed} -subj /CN=tester`);
  openssl("pkey -in client.key -aes128 -passout pass:a+b -out locked.key");
  copyFileSync(at("client.key"), at("open.key"));
  chmodSync(at("open.key"), 0o644);

  const ca = "ca -config ca.cnf -cert ca.crt -keyfile ca.key";
  openssl(`${ca} -gencrl -out clean.crl`);
  const foreign = openssl("ca -config ca.cnf -cert other.crt -keyfile other.key -gencrl");
  writeFileSync(at("both.crl"), foreign + readFileSync(at("clean.crl"), "utf8"));
  openssl(`${ca} -revoke named.crt`);
  openssl(`${ca} -gencrl -out revoked.crl`);
  const files = {
    [`crls/${openssl("crl -in revoked.crl -hash -noout").trim()}.r0`]: "revoked.crl",
    "home/.postgresql/root.crt": "ca.crt",
    "home/.postgresql/postgresql.crt": "client.crt",
    "home/.postgresql/postgresql.key": "client.key",
    "wary/.postgresql/root.crt": "other.crt",
  };
  for (const [to, from] of Object.entries(files)) {
    mkdirSync(join(at(to), ".."), { recursive: true });
    copyFileSync(at(from), at(to));
  }
});
afterAll(() => rmSync(dir, { recursive: true }));
beforeEach((context) => needs(context, hasOpenssl, "openssl"));
afterEach(() => void vi.unstubAllEnvs());

/** The names of the databases say whom they admit. */
const serveTls = (name: string) => (data: string) => {
  if (!hasOpenssl) return;
  for (const type of ["crt", "key"]) copyFileSync(at(`${name}.${type}`), join(data, `server.${type}`));
  copyFileSync(at("ca.crt"), join(data, "ca.crt"));
  appendFileSync(join(data, "postgresql.conf"), "ssl=on\nssl_ca_file='ca.crt'\n");
  const rules = [
    "host postgres all all scram-sha-256",
    "hostssl tls all all scram-sha-256",
    "hostnossl plain all all scram-sha-256",
    "hostssl cert all all cert",
  ];
  writeFileSync(join(data, "pg_hba.conf"), `${rules.join("\n")}\n`);
};

const HOW = "SELECT coalesce(version, 'plain') AS how FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const open = (url: string) => Effect.flatMap(Postgres.decodeUrl(url), Postgres.open);

/** `target` is a host, a database, parameters and then variables, with `@` for the directory of the certificates. */
function prepare(server: ReturnType<typeof usePostgres>, target: string) {
  const [place, ...variables] = target.replaceAll("@", `${dir}/`).split(" ");
  const env = {
    HOME: dir,
    SSL_CERT_FILE: at("ca.crt"),
    ...Object.fromEntries(variables.map((variable) => variable.split("="))),
  };
  for (const name of Object.keys(process.env)) if (name.startsWith("PG")) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries<string>(env)) vi.stubEnv(name, value);
  const [host, rest] = place!.split(/\/(.*)/);
  const url = server.urlOf(rest!).replace("127.0.0.1", host!);
  return {
    url,
    ours: () =>
      open(url).pipe(
        Effect.flatMap(({ sql }) => sql.unsafe<{ how: string }>(HOW)),
        Effect.match({ onSuccess: ([row]) => row!.how, onFailure: () => "fails" }),
        Effect.scoped,
        Effect.runPromise,
      ),
    libpq: () =>
      new Promise((resolve) =>
        execFile(psql!, ["-XwAtc", HOW, url], { env }, (error, out) => resolve(error ? "fails" : out.trim())),
      ),
  };
}

/** Each case is a target, its outcome, and the first version of PostgreSQL that knows its parameters. */
function agreesWithPsql(server: ReturnType<typeof usePostgres>, cases: Array<[string, string, number?]>) {
  it.for(cases)("%s: %s, as with psql", async ([target, outcome, since = 0]) => {
    const { ours, libpq } = prepare(server, target);
    if (version >= since) expect(await libpq()).toBe(outcome);
    // An older server takes no direct TLS.
    expect(await ours()).toBe(version < since && target.includes("=direct") ? "fails" : outcome);
  });
}

const TLS = "TLSv1.3";
const CLIENT = "localhost/cert?sslmode=require&sslcert=@client.crt";

describe("a server whose certificate is for localhost", () => {
  const server = usePostgres(serveTls("named"));
  beforeAll(async () => {
    if (psql)
      for (const name of ["tls", "plain", "cert"]) await query(server.urlOf("postgres"), `CREATE DATABASE ${name}`);
  });

  agreesWithPsql(server, [
    ["localhost/postgres", TLS],
    ["localhost/postgres?sslmode=disable", "plain"],
    ["localhost/tls?sslmode=disable", "fails"],
    ["localhost/postgres?sslmode=allow", "plain"],
    ["localhost/tls?sslmode=allow", TLS],
    ["localhost/plain?sslmode=prefer", "plain"],
    ["localhost/postgres?sslmode=prefer&sslrootcert=@other.crt", "plain"],
    ["localhost/tls?sslmode=prefer&sslrootcert=@other.crt", "fails"],
    ["localhost/postgres?sslmode=require", TLS],
    ["localhost/plain?sslmode=require", "fails"],
    ["127.0.0.1/postgres?sslmode=require&sslrootcert=@ca.crt", TLS],
    ["localhost/postgres?sslmode=require&sslrootcert=@other.crt", "fails"],
    ["localhost/postgres?sslmode=require&sslrootcert=@missing", TLS],
    ["localhost/postgres?sslmode=require&sslrootcert=@empty", "fails"],
    ["127.0.0.1/postgres?sslmode=verify-ca&sslrootcert=@ca.crt", TLS],
    ["localhost/postgres?sslmode=verify-ca&sslrootcert=@other.crt", "fails"],
    ["localhost/postgres?sslmode=verify-ca&sslrootcert=@missing", "fails"],
    ["localhost/postgres?sslmode=verify-ca", "fails"],
    ["localhost/postgres?sslmode=verify-full&sslrootcert=@ca.crt", TLS],
    ["127.0.0.1/postgres?sslmode=verify-full&sslrootcert=@ca.crt", "fails"],
    ["127.0.0.1/postgres?sslmode=verify-full&sslrootcert=@ca.crt&host=localhost", TLS],
    ["localhost/postgres?sslmode=verify-full", "fails"],
    ["localhost/postgres?sslmode=verify", "fails"],
    ["localhost/postgres?sslmode=", "fails"],
    ["localhost/postgres?sslmode=require&sslmode=disable", "plain"],
    ["localhost/plain?ssl=true", "fails"],
    ["localhost/plain?requiressl=1", "fails"],

    ["localhost/postgres?sslrootcert=system", TLS, 16],
    ["127.0.0.1/postgres?sslrootcert=system", "fails", 16],
    ["localhost/postgres?sslrootcert=system&sslmode=require", "fails", 16],

    ["localhost/postgres PGSSLMODE=disable", "plain"],
    ["localhost/postgres?sslmode=require PGSSLMODE=disable", TLS],
    ["localhost/postgres PGSSLMODE=verify-full PGSSLROOTCERT=@ca.crt", TLS],
    ["localhost/plain PGREQUIRESSL=1", "fails"],
    ["localhost/cert PGSSLCERT=@client.crt PGSSLKEY=@client.key", TLS],
    ["localhost/cert?sslmode=verify-full HOME=@home", TLS],
    ["localhost/postgres?sslmode=require HOME=@wary", "fails"],

    ["localhost/cert?sslmode=require", "fails"],
    [`${CLIENT}&sslkey=@client.key`, TLS],
    [`${CLIENT}&sslkey=@missing`, "fails"],
    [`${CLIENT}&sslkey=@open.key`, "fails"],
    [`${CLIENT}&sslkey=@locked.key&sslpassword=a+b`, TLS],
    [`${CLIENT}&sslkey=@locked.key&sslpassword=wrong`, "fails"],
    [`${CLIENT}&sslkey=@client.key&sslcertmode=disable`, "fails", 16],
    ["localhost/postgres?sslcert=@other.crt&sslkey=@other.key", "fails"],

    ["localhost/tls?sslrootcert=@ca.crt&sslcrl=@both.crl", TLS],
    ["localhost/tls?sslrootcert=@ca.crt&sslcrl=@revoked.crl", "fails"],
    ["localhost/tls?sslrootcert=@ca.crt&sslcrldir=@crls", "fails"],
    ["localhost/tls?ssl_max_protocol_version=TLSv1.2&sslsni=0", "TLSv1.2"],
    ["localhost/tls?ssl_max_protocol_version=TLSv1.2 PGSSLMINPROTOCOLVERSION=TLSv1.3", "fails"],
    ["localhost/tls?sslmode=require&sslnegotiation=direct", TLS, 17],
    ["localhost/tls?sslnegotiation=direct", "fails", 17],
    ["localhost/tls?sslmode=require&channel_binding=require&sslrootcert=@ca.crt", TLS],
    ["localhost/postgres?sslmode=disable&channel_binding=require", "fails"],
    ["localhost/postgres?gssencmode=require", "fails"],
  ]);

  it("trusts Node's authorities, with the name, where libpq has none", async (context) => {
    needs(context, "setDefaultCACertificates" in Tls, "Node 22.19");
    const before = Tls.getCACertificates("default");
    context.onTestFinished(() => Tls.setDefaultCACertificates(before));
    Tls.setDefaultCACertificates([readFileSync(at("ca.crt"))]);
    expect(await prepare(server, "localhost/tls?sslmode=verify-full").ours()).toBe(TLS);
    expect(await prepare(server, "localhost/tls?sslmode=require&channel_binding=require").ours()).toBe(TLS);
    expect(await prepare(server, "127.0.0.1/tls?sslmode=verify-ca").ours()).toBe("fails");
  });

  it("checks the certificate in place of channel binding", async () => {
    expect(await prepare(server, "localhost/tls?sslmode=require&channel_binding=require").ours()).toBe("fails");
  });

  it.each([
    ["127.0.0.1/tls?sslmode=verify-full&sslrootcert=@ca.crt", "is for DNS:localhost, not for 127.0.0.1"],
    ["localhost/tls?sslmode=verify-ca&sslrootcert=@missing", "missing does not exist"],
    ["localhost/tls?sslrootcert=@ca.crt&sslcrl=@revoked.crl", "certificate revoked"],
    ["localhost/cert", "requires a valid client certificate"],
    [`${CLIENT}&sslkey=@open.key`, "Give it mode 0600"],
  ])("says why a store cannot use %s", async (target, why) => {
    await using store = createPostgresTranscriptStore(prepare(server, target).url);
    await expect(store.list()).rejects.toMatchObject({
      code: "TRANSCRIPT_STORE_FAILED",
      message: expect.stringContaining(why),
    });
  });

  it("keeps a store behind a client certificate, and hides its key from agents", async () => {
    await using store = createPostgresTranscriptStore(
      prepare(server, "localhost/cert?sslmode=verify-full HOME=@home").url,
    );
    expect(await store.list()).toEqual([]);
    expect(store.paths).toEqual([at("home/.postgresql/postgresql.key")]);
  });

  it("carries a large value, cancels a statement, and outlives a restart", () =>
    Effect.gen(function* () {
      const { sql } = yield* open(prepare(server, "localhost/tls?sslmode=require").url);
      const large = "é".repeat(5_000_000);
      expect((yield* sql`SELECT ${large}::text AS value`)[0]!.value === large).toBe(true);

      const sleepers = () =>
        query(server.urlOf("postgres"), "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
      const sleeping = yield* Effect.forkChild(sql`SELECT pg_sleep(600)`);
      yield* Effect.promise(() => expect.poll(sleepers, { timeout: 10_000 }).toHaveLength(1));
      yield* Fiber.interrupt(sleeping);
      yield* Effect.promise(() => expect.poll(sleepers, { timeout: 10_000 }).toHaveLength(0));

      yield* Effect.promise(() => server.stop().then(server.start));
      expect(yield* sql.unsafe(HOW)).toEqual([{ how: TLS }]);
    }).pipe(Effect.scoped, Effect.runPromise));
});

describe("a server whose certificate has an address as its common name", () => {
  agreesWithPsql(usePostgres(serveTls("numbered")), [
    ["127.0.0.1/postgres?sslmode=verify-full&sslrootcert=@ca.crt", TLS],
    ["localhost/postgres?sslmode=verify-full&sslrootcert=@ca.crt", "fails"],
  ]);
});

describe("a server with no TLS", () => {
  agreesWithPsql(usePostgres(), [
    ["localhost/postgres", "plain"],
    ["localhost/postgres?sslmode=allow", "plain"],
    ["localhost/postgres?sslmode=require", "fails"],
    ["localhost/postgres PGSSLMODE=verify-full PGSSLROOTCERT=@ca.crt", "fails"],
  ]);
});
