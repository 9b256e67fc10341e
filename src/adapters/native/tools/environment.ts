import type { Environment } from "../../../domain/permissions/environment.ts";

/** Who the user is, their locale, and where their toolchains and certificates are. None holds a credential. */
const PASSED = new RegExp(
  `^(${[
    "PATH|HOME|USER|LOGNAME|SHELL|TZ|LANG|LANGUAGE|LC_[A-Z]+|XDG_(CONFIG|CACHE|DATA)_HOME",
    "GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)",
    "SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE",
    "NVM_DIR|VOLTA_HOME|PNPM_HOME|COREPACK_HOME|BUN_INSTALL|ASDF_DATA_DIR|MISE_DATA_DIR",
    "VIRTUAL_ENV|CONDA_PREFIX|PYENV_ROOT|PYTHONPATH|GEM_(HOME|PATH)|RBENV_ROOT",
    "GO(PATH|ROOT|MODCACHE)|(CARGO|RUSTUP|JAVA|ANDROID)_HOME|DOTNET_ROOT|CC|CXX|PKG_CONFIG_PATH|LD_LIBRARY_PATH",
    "SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|USERPROFILE|(LOCAL)?APPDATA|PROGRAMFILES|TEMP|TMP",
  ].join("|")})$`,
  "i",
);
const PROXY = /^(https?|all|no)_proxy$/i;

/** The allowlisted part of the host's environment. A proxy goes along only if it is usable and has no login in it. */
export const allowlisted = (host: Environment, online: boolean): Environment =>
  Object.fromEntries(
    Object.entries(host).filter(
      ([name, value]) => PASSED.test(name) || (online && PROXY.test(name) && !value.includes("@")),
    ),
  );

/** The environment of the model's commands, in which nothing waits for a person or prints colours. */
export const commandEnvironment = (
  host: Environment,
  { online, scratch }: { online: boolean; scratch: string | undefined },
): Environment => ({
  ...allowlisted(host, online),
  TERM: "dumb",
  NO_COLOR: "1",
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_EDITOR: "true",
  GIT_TERMINAL_PROMPT: "0",
  npm_config_update_notifier: "false",
  ...(scratch !== undefined && { TMPDIR: scratch }),
});
