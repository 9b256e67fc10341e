import { escape } from "effect/RegExp";
import type { McpServer } from "../mcp.ts";
import type { Environment } from "./environment.ts";

/** What stands in for a secret. */
export const REDACTED = "[REDACTED]";

/** A shorter value would match ordinary text. */
const MIN_LENGTH = 8;

/** Words that set an option or stand in for a key. Everyone knows them, and code is full of them. */
const COMMON_WORD =
  /^(?:disabled|required|optional|external|internal|standard|undefined|anonymous|localhost|production|development|password|postgres|changeme|placeholder|lm-studio|not-needed|client_credentials|authorization_code)$/i;

/** The last word of a name whose value describes a login and is no part of one, as in `AUTH_MODE`. */
const SETTING =
  /(?:^|[_-])(?:MODE|TYPE|METHODS?|FLOW|SCHEME|STRATEGY|PROVIDER|BACKEND|DRIVER|SOURCE|STORE|HELPER|ALGORITHM|FORMAT|ENCODING|VERSION|ENABLED|DISABLED|REQUIRED|NAME|USERNAME|HEADER|PREFIX|FIELD|SCOPES?|AUDIENCE|ISSUER|REALM|REGION|LANGUAGE|ENV|ENVIRONMENT|TOOLSETS|UR[LI]|ENDPOINT|DOMAIN|HOST|ORIGIN|FILE|PATH|DIR|SOCK|SOCKET|TTL|TIMEOUT|EXPIRY|LIMIT|LENGTH)$/i;

/** Words that only happen to have `KEY` or `TOKEN` in them. */
const UNRELATED =
  /KEY(?:BOARD|MAP|WORD|SPACE|CLOAK|CHAIN|RING)|(?<![A-Z])(?:HOT|MON|TUR)KEY|(?:SORT|PARTITION|PRIMARY|FOREIGN)_KEY|TOKENIZER|(?:MAX|INPUT|OUTPUT|THINKING)_TOKENS/gi;

/** Whether an environment variable with this name may hold a secret. */
export const isSecretVariable = (name: string): boolean =>
  /KEY|TOKEN|SECRET|PASSW(OR)?D|CREDENTIAL|AUTH(?!OR(?!IZ))|(^|_)(PAT|PASS)(_|$)/i.test(name);

/** Whether a value has a run of letters and digits that no person would have typed. */
const looksGenerated = (value: string): boolean =>
  (value.match(/[A-Za-z0-9]{12,}/g) ?? []).some(
    (run) => run.length >= 20 || (run.match(/\d[A-Za-z]|[a-z][A-Z]/g)?.length ?? 0) >= 3,
  ) || /[\da-f]{8}(?:-[\da-f]{4}){3}/i.test(value);

/** Whether a value is plainly no secret, for all that its name suggests one. In doubt it is a secret. */
const isSetting = (name: string, value: string): boolean => {
  if (looksGenerated(value) || /\?.*=/.test(value)) return false;
  const namesFile = /(?:CREDENTIALS?|KEY)$/i.test(name) && /^(?:~|\.{0,2})(?:\/[\w.@ -]+)+\.[a-z]\w+$/.test(value);
  const namesWayIn = /AUTH/i.test(name) && /^(?:api[-_]?key|oauth[\w-]*|kerberos|negotiate)$/i.test(value);
  return SETTING.test(name) || namesFile || namesWayIn;
};

/** A value, and the same without a scheme such as `Bearer`. */
const bothForms = (value: string): ReadonlyArray<string> => [value, value.replace(/^\w+ +/, "")];

/** A URL with a login, and its password alone. A short name with no password, as in `ssh://git@host`, is no login. */
const loginIn = (value: string): ReadonlyArray<string> => {
  const [, user = "", password] = /:\/\/([^/:]*)(?::([^/]*))?@/.exec(value) ?? [];
  if (password === undefined && user.length < MIN_LENGTH) return [];
  return [...bothForms(value), password ?? "", looksGenerated(user) ? user : ""].filter((part) => part !== "");
};

interface Named {
  readonly name: string;
  readonly value: string;
}

const secretsAmong = (entries: ReadonlyArray<Named>, isSuspect: (name: string) => boolean): ReadonlyArray<string> =>
  entries.flatMap(({ name, value }) => [
    ...loginIn(value),
    ...(isSuspect(name) && !isSetting(name, value) ? bothForms(value) : []),
  ]);

/** The secrets among environment variables: those with a secret's name, and URLs with a login. */
export const secretsIn = (variables: ReadonlyArray<Named>): ReadonlyArray<string> =>
  secretsAmong(variables, (name) => isSecretVariable(name.replace(UNRELATED, "")));

/** `secretsIn`, for a whole environment. */
export const secretsOfEnvironment = (env: Environment): ReadonlyArray<string> =>
  secretsIn(Object.entries(env).map(([name, value]) => ({ name, value })));

/** The secrets that an MCP server is given. Any header but the usual few may be one. */
export const secretsOfServer = (server: McpServer): ReadonlyArray<string> =>
  "url" in server
    ? secretsAmong(server.headers ?? [], (name) => !/^(accept|content-type|user-agent|cache-control)$/i.test(name))
    : secretsIn(server.env ?? []);

/**
 * What must be masked of a secret with line breaks, such as a private key, when it is shown a line at a time or with
 * other line ends: its lines, but for a PEM frame and harmless JSON fields, and the long runs within them.
 */
const piecesOf = (value: string): ReadonlyArray<string> => {
  if (!value.includes("\n")) return [];
  const lines = value.split("\n").flatMap((line) => {
    const [, name, field = ""] = /^\s*"([^"]*)":\s*(?:"(.*)")?/.exec(line) ?? [];
    if (name !== undefined) return secretsIn([{ name, value: field }]);
    return line.includes("-----") ? [] : [line.trim()];
  });
  return [...lines, ...(value.match(/[A-Za-z0-9+/=]{32,}/g) ?? [])];
};

/** The secret values that a session knows. */
export class Secrets {
  #values: ReadonlyArray<string> = [];
  #pattern: RegExp | undefined;

  get isEmpty(): boolean {
    return this.#pattern === undefined;
  }

  add(value: string): void {
    if (this.#values.includes(value)) return;
    const added = [value, ...piecesOf(value)].filter((text) => text.length >= MIN_LENGTH && !COMMON_WORD.test(text));
    if (added.length === 0) return;
    // Longest first, so that a secret which starts with another is masked whole.
    this.#values = [...new Set([...this.#values, ...added])].sort((a, b) => b.length - a.length);
    this.#pattern = new RegExp(this.#values.map(escape).join("|"), "g");
  }

  scrub(text: string): string {
    return this.#pattern === undefined ? text : text.replace(this.#pattern, REDACTED);
  }

  /** Splits streamed text into what is safe to show, scrubbed, and an ending that more text could make a secret. */
  split(text: string): readonly [ready: string, held: string] {
    if (this.#pattern === undefined) return [text, ""];
    let cut = this.#openEnding(text, 0);
    for (const { index, 0: secret } of text.matchAll(this.#pattern)) {
      if (index < cut && cut < index + secret.length) cut = this.#openEnding(text, index + secret.length);
    }
    return [this.scrub(text.slice(0, cut)), text.slice(cut)];
  }

  /** Where the longest ending that is the start of a secret begins, at `from` or later. */
  #openEnding(text: string, from: number): number {
    let earliest = text.length;
    for (const value of this.#values) {
      const first = value.charAt(0);
      let start = text.indexOf(first, Math.max(from, text.length - value.length + 1));
      while (start >= 0 && !value.startsWith(text.slice(start))) start = text.indexOf(first, start + 1);
      if (start >= 0) earliest = Math.min(earliest, start);
    }
    return earliest;
  }
}
