import * as Record from "effect/Record";
import { setOver } from "../../../domain/permissions/environment.ts";
import { isSecretVariable, secretsOfEnvironment, secretsOfServer } from "../../../domain/permissions/secrets.ts";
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

/** The agent's environment: the allowlist of the host's and what `also` picks, then the agent's `env`, then the backend's. */
export const agentEnvironment = (
  { agent, options, preset }: Pick<Setup, "agent" | "options" | "preset">,
  host: Env,
  also: (name: string) => boolean = () => false,
): Env => {
  const allowed = (name: string) =>
    options.inheritEnv || COMMON.test(name) || also(name) || (preset.variables?.test(name) ?? false);
  const inherited = Record.filter(host, (_, name) => name !== NEVER_INHERITED && allowed(name));
  return setOver(inherited, { ...agent.env, ...options.env }, process.platform);
};

/** The environment of a command that the host runs for the agent. */
export const withoutSecrets = (env: Env): Env => Record.filter(env, (_, name) => !isSecretVariable(name));

/** The values that must not appear in events, in the environment and in `mcpServers`. */
export const secretsOf = (env: Env, { mcpServers = [] }: Setup["options"]): ReadonlyArray<string> => [
  ...secretsOfEnvironment(env),
  ...mcpServers.flatMap(secretsOfServer),
];
