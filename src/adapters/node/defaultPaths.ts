import { isAbsolute, join } from "node:path";

const IN_HOME = [
  // Keys and password stores
  ".ssh",
  ".gnupg",
  ".password-store",
  ".pki",
  ".netrc",
  ".git-credentials",
  ".pgpass",
  ".my.cnf",
  ".vault-token",
  "Library/Keychains",
  // Clouds and containers
  ".aws",
  ".azure",
  ".oci",
  ".kube",
  ".docker",
  ".terraform.d/credentials.tfrc.json",
  ".terraformrc",
  // Package registries
  ".npmrc",
  ".pypirc",
  ".cargo/credentials",
  ".cargo/credentials.toml",
  ".gem/credentials",
  // Agents' logins
  ".claude.json",
  ".claude/.credentials.json",
  ".codex/auth.json",
  ".gemini/oauth_creds.json",
  ".gemini/gemini-credentials.json",
  ".gemini/.env",
  ".qwen/oauth_creds.json",
  ".qwen/.env",
  ".pi/agent/auth.json",
  // Shell histories and browser profiles
  ".bash_history",
  ".zsh_history",
  ".mozilla",
  "Library/Cookies",
  "Library/Application Support/Google/Chrome",
  "Library/Application Support/Firefox",
];

const IN_XDG = [
  {
    variable: "XDG_CONFIG_HOME",
    usual: ".config",
    names: [
      "gcloud",
      "gh",
      "glab-cli",
      "hub",
      "git/credentials",
      "op",
      "rclone",
      "sops",
      "containers/auth.json",
      "google-chrome",
      "chromium",
    ],
  },
  { variable: "XDG_DATA_HOME", usual: ".local/share", names: ["keyrings", "kwalletd", "opencode/auth.json"] },
  // Sandboxed agents keep their histories here, and sessions their snapshots and copies.
  {
    variable: "XDG_STATE_HOME",
    usual: ".local/state",
    names: ["turnwise/agents", "turnwise/checkpoints", "turnwise/copies"],
  },
  { variable: "XDG_CACHE_HOME", usual: ".cache", names: ["git/credential", "huggingface/token"] },
];

/** The variables with which users move a store. */
const MOVED_BY = [
  "GNUPGHOME",
  "PASSWORD_STORE_DIR",
  "AWS_SHARED_CREDENTIALS_FILE",
  "CLOUDSDK_CONFIG",
  "DOCKER_CONFIG",
  "GH_CONFIG_DIR",
];

/** The usual secret stores of these home directories, and wherever the environment has moved them. */
export const secretStores = (homes: ReadonlyArray<string>, env: NodeJS.ProcessEnv): ReadonlyArray<string> =>
  [
    ...homes.flatMap((home) => IN_HOME.map((name) => join(home, name))),
    ...IN_XDG.flatMap(({ variable, usual, names }) =>
      [...homes.map((home) => join(home, usual)), env[variable] ?? ""].flatMap((base) =>
        names.map((name) => join(base, name)),
      ),
    ),
    ...MOVED_BY.map((variable) => env[variable] ?? ""),
  ].filter((path) => isAbsolute(path));
