import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as Tls from "node:tls";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { InvalidOptionsError } from "../../../domain/errors.ts";
import { decodeOptions } from "../../../domain/validation.ts";

const Text = Schema.optional(Schema.String);
const oneOf = <const L extends ReadonlyArray<string>>(...values: L) => Schema.optional(Schema.Literals(values));
const Version = oneOf("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3");

/** libpq's parameters for encryption. What the driver cannot honour is no valid value, so that it is never ignored. */
const Parameters = Schema.Struct({
  sslmode: oneOf("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
  sslrootcert: Text,
  sslcrl: Text,
  sslcrldir: Text,
  sslcert: Text,
  sslkey: Text,
  sslpassword: Text,
  sslcertmode: oneOf("disable", "allow"),
  sslsni: oneOf("0", "1"),
  sslnegotiation: oneOf("postgres", "direct"),
  ssl_min_protocol_version: Version,
  ssl_max_protocol_version: Version,
  channel_binding: oneOf("disable", "prefer", "require"),
  gssencmode: oneOf("disable", "prefer"),
});
type Parameters = typeof Parameters.Type;
const decodeParameters = decodeOptions(Parameters, "PostgreSQL URL or PG variable");

/** How to secure a connection. The files are named, and need not exist. */
export interface SslSettings extends Parameters {
  readonly sslmode: NonNullable<Parameters["sslmode"]>;
  readonly sslcert: string;
  readonly sslkey: string;
}

/** Older spellings of `sslmode`. */
const ALIASES: Record<string, string> = { "ssl=true": "require", "requiressl=1": "require", "requiressl=0": "prefer" };

const defaultFile = (name: string) =>
  process.platform === "win32"
    ? join(process.env.APPDATA ?? "", "postgresql", name)
    : join(homedir(), ".postgresql", name);

/** Reads the settings as libpq does: from the URL, where the last of a name counts, and else from `PG` variables. */
export const decodeSslSettings = Effect.fnUntraced(function* (url: URL) {
  const { env } = process;
  // To libpq, a plus is a plus.
  const inUrl = new Map(
    [...new URLSearchParams(url.search.replaceAll("+", "%2B"))].map(([name, value]) => {
      const mode = ALIASES[`${name}=${value}`];
      return mode === undefined ? [name, value] : ["sslmode", mode];
    }),
  );
  const variableOf = (name: string) =>
    name === "sslpassword" ? undefined : env[`PG${name.replaceAll("_", "").toUpperCase()}`];
  const given = yield* decodeParameters(
    Object.fromEntries(
      Object.keys(Parameters.fields).map((name) => [name, (inUrl.get(name) ?? variableOf(name)) || undefined]),
    ),
  );

  const isSystem = given.sslrootcert === "system";
  const sslmode = given.sslmode ?? (env.PGREQUIRESSL === "1" ? "require" : isSystem ? "verify-full" : "prefer");
  const needs = (setting: string, modes: string) =>
    new InvalidOptionsError({
      message: `Invalid PostgreSQL URL or PG variable. ${setting} needs sslmode=${modes}, not ${sslmode}`,
    });
  if (isSystem && sslmode !== "verify-full") return yield* needs("sslrootcert=system", "verify-full");
  if (given.sslnegotiation === "direct" && !/^(require|verify)/.test(sslmode)) {
    return yield* needs("sslnegotiation=direct", "require or stronger");
  }
  const isBound = given.channel_binding === "require";
  if (isBound && sslmode === "disable") return yield* needs("channel_binding=require", "prefer or stronger");

  return {
    ...given,
    // The driver has no channel binding. A checked certificate keeps out the same man in the middle.
    sslmode: isBound ? "verify-full" : sslmode,
    sslcert: resolve(given.sslcert ?? defaultFile("postgresql.crt")),
    sslkey: resolve(given.sslkey ?? defaultFile("postgresql.key")),
  } satisfies SslSettings as SslSettings;
});

const readIfThere = (path: string) => (existsSync(path) ? readFileSync(path, "utf8") : undefined);

const revocationsOf = ({ sslcrl, sslcrldir }: SslSettings): Array<string> => {
  const hashed = sslcrldir !== undefined && existsSync(sslcrldir) ? readdirSync(sslcrldir) : [];
  const files = [
    ...(sslcrl !== undefined ? [sslcrl] : sslcrldir === undefined ? [defaultFile("root.crl")] : []),
    ...hashed.filter((name) => /^[\da-f]{8}\.r\d+$/.test(name)).map((name) => join(sslcrldir ?? "", name)),
  ];
  // Node reads only the first list in a text.
  return files.flatMap(
    (file) => readIfThere(file)?.match(/-----BEGIN X509 CRL-----[^-]*-----END X509 CRL-----/g) ?? [],
  );
};

const identityOf = ({ sslcert, sslkey, sslpassword, sslcertmode }: SslSettings): Tls.SecureContextOptions => {
  const cert = sslcertmode === "disable" ? undefined : readIfThere(sslcert);
  if (cert === undefined) return {};
  const { mode, uid } = statSync(sslkey);
  if (process.platform !== "win32" && (mode & (uid === 0 ? 0o037 : 0o077)) !== 0) {
    throw new Error(`Others have access to the key ${sslkey}. Give it mode 0600, or 0640 if root owns it`);
  }
  return { cert, key: readFileSync(sslkey, "utf8"), passphrase: sslpassword };
};

/** What to check of a server's certificate, and what with. The files are read for each connection, so they can be renewed. */
export const loadSsl = (
  settings: SslSettings,
): { check: "nothing" | "chain" | "name"; options: Tls.SecureContextOptions } => {
  const { sslmode, sslrootcert } = settings;
  const options = {
    ...identityOf(settings),
    minVersion: settings.ssl_min_protocol_version,
    maxVersion: settings.ssl_max_protocol_version,
  };
  if (sslrootcert === "system") {
    const ca = [...new Set([...Tls.getCACertificates("default"), ...Tls.getCACertificates("system")])];
    return { check: "name", options: { ...options, ca } };
  }
  const ca = readIfThere(sslrootcert ?? defaultFile("root.crt"));
  // Node would take an empty file for none, and trust its own authorities instead.
  if (ca?.includes("-----BEGIN") === false) throw new Error("The sslrootcert file holds no certificate in PEM");
  if (ca !== undefined) {
    return {
      check: sslmode === "verify-full" ? "name" : "chain",
      options: { ...options, ca, crl: revocationsOf(settings) },
    };
  }
  if (!sslmode.startsWith("verify")) return { check: "nothing", options };
  if (sslrootcert !== undefined) throw new Error(`The sslrootcert file ${sslrootcert} does not exist`);
  // Here libpq gives up. Node's own authorities sign for anybody, so they are worth something only with the name.
  return { check: "name", options };
};
