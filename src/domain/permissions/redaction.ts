import { REDACTED } from "./secrets.ts";

const TOKENS = [
  /\bsk-[\w-]{20,}/,
  /\b(?:gh[pousr]|npm|hf|[rs]k_live)_[A-Za-z0-9]{20,}/,
  /\b(?:github_pat_|glpat-|xox[abprs]-|AIza)[\w-]{20,}/,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/,
  /(?<=PRIVATE KEY-----\r?\n)(?:[ +-]?[A-Za-z0-9+/=]{16,}\r?\n)+/,
];

const LABELS = [
  /\b(?:[A-Z0-9_]{0,64}_)?(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD)(?:_[A-Z0-9_]{1,64})?=/,
  /--(?:api-key|token|secret|password)=/,
  /\b(?:[Aa]uthorization: (?:Basic|Bearer|[Tt]oken)|[Xx]-[Aa][Pp][Ii]-[Kk]ey:) /,
];

const anyOf = (patterns: ReadonlyArray<RegExp>): string => patterns.map(({ source }) => source).join("|");

// A value that starts with `$` names a secret and is not one.
const VALUE = /"(?!\$)[^"\n]+"|'[^'\n]+'|[^\s"'$][^\s"']*/;
const URL_PASSWORD = /(:\/\/[^\s:/@]{1,128}:)([^\s/@]{1,256})(?=@)/;
const SECRET = new RegExp(`(${anyOf(LABELS)})(${VALUE.source})|${URL_PASSWORD.source}|${anyOf(TOKENS)}`, "g");

const TOKEN = new RegExp(anyOf(TOKENS), "g");

const mask = (text: string, keep: (value: string) => boolean): string =>
  text.replace(SECRET, (whole, label?: string, value?: string, user?: string, password?: string) =>
    keep(value ?? password ?? "") ? whole.replace(TOKEN, REDACTED) : `${label ?? user ?? ""}${REDACTED}`,
  );

/** Masks what looks like a secret: well-known token formats, and values after a telling name. Best effort. */
export const redact = (text: string): string => mask(text, () => false);

/** One word, which no shell splits or expands, and which as a path does not climb. */
const INERT = /^(?!.*\.\.)(["']?)[\w@%+=:./~!#^-]+\1$/;

/** As `redact`, but leaves any value that could be code: a person is about to approve this text. */
export const redactInert = (text: string): string => mask(text, (value) => !INERT.test(value));

/** Whether a field or variable with this name probably holds a secret. */
export const isSecretField = (name: string): boolean =>
  /(?:api[-_]?key|secret|password|passwd|token|authorization)$/i.test(name);
