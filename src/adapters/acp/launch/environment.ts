import { isSecretVariable, secretsIn, secretsOfServer } from "../../../domain/permissions/secrets.ts";
import type { Env } from "../agents/Preset.ts";
import type { Setup } from "../setup.ts";

/** What any program needs in order to run and to reach the network. Windows and proxy variables come in any case. */
const COMMON = new RegExp(
  `^(${[
    "PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|LANG|LANGUAGE|LC_\\w+|TERM|TZ",
    "(HTTP|HTTPS|ALL|NO)_PROXY|NODE_USE_ENV_PROXY",
    "NODE_EXTRA_CA_CERTS|NODE_USE_SYSTEM_CA|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE",
    "XDG_(CONFIG|DATA|STATE|CACHE)_HOME",
    "SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|TEMP|TMP|USERNAME|USERPROFILE|HOMEDRIVE|HOMEPATH",
    "APPDATA|LOCALAPPDATA|PROGRAMDATA|PROGRAMFILES|PROGRAMFILES\\(X86\\)",
  ].join("|")})$`,
  "i",
);

/** With this set, as it is in a host that Claude Code started, Claude takes itself for a nested session and refuses. */
const NEVER_INHERITED = "CLAUDECODE";

const select = (env: Readonly<Record<string, string | undefined>>, keep: (name: string) => boolean): Env =>
  Object.fromEntries(
    Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined && keep(entry[0])),
  );

/** The agent's environment: the allowlist of the host's and what `also` picks, then the agent's `env`, then the backend's. */
export const agentEnvironment = (
  { agent, options, preset }: Pick<Setup, "agent" | "options" | "preset">,
  host: Env,
  also: (name: string) => boolean = () => false,
): Env => {
  const allowed = (name: string) =>
    options.inheritEnv || COMMON.test(name) || also(name) || (preset.variables?.test(name) ?? false);
  const given = { ...agent.env, ...options.env };
  // Windows would otherwise get both its own `Path` and the given `PATH`.
  const replaced = new Set(process.platform === "win32" ? Object.keys(given).map((name) => name.toUpperCase()) : []);
  const inherited = select(
    host,
    (name) => name !== NEVER_INHERITED && allowed(name) && !replaced.has(name.toUpperCase()),
  );
  return select({ ...inherited, ...given }, () => true);
};

/** The environment of a command that the host runs for the agent. */
export const withoutSecrets = (env: Env): Env => select(env, (name) => !isSecretVariable(name));

/** The values that must not appear in events, in the environment and in `mcpServers`. */
export const secretsOf = (env: Env, { mcpServers = [] }: Setup["options"]): ReadonlyArray<string> => [
  ...secretsIn(Object.entries(env).map(([name, value]) => ({ name, value }))),
  ...mcpServers.flatMap(secretsOfServer),
];
