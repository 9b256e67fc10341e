import * as Effect from "effect/Effect";
import { accessTo } from "../../../domain/permissions/paths.ts";
import { execute, type ExecuteOptions, type Outcome, report } from "./execute.ts";
import { refuse } from "./tool.ts";
import type { ToolSession } from "./toolSession.ts";

/** Every setting by which git would start another program. These outrank all of its configuration files. */
const SETTINGS = {
  "core.hooksPath": "/dev/null",
  "core.fsmonitor": "false",
  "commit.gpgSign": "false",
  "log.showSignature": "false",
  // A format with %G checks signatures whatever the setting above says.
  "gpg.program": "/dev/null",
  "gpg.ssh.program": "/dev/null",
  "gpg.x509.program": "/dev/null",
  "gc.auto": "0",
  "maintenance.auto": "false",
  "diff.submodule": "short",
  "status.submoduleSummary": "false",
  "submodule.recurse": "false",
  "color.ui": "never",
  "core.quotePath": "false",
};

const withSettings = (settings: ReadonlyArray<readonly [string, string]>): Record<string, string> => ({
  GIT_OPTIONAL_LOCKS: "0",
  // A partial clone fetches missing objects, through a transport that the repository chooses.
  GIT_ALLOW_PROTOCOL: "none",
  GIT_NO_LAZY_FETCH: "1",
  GIT_CONFIG_COUNT: String(settings.length),
  ...Object.fromEntries(
    settings.flatMap(([key, value], index) => [
      [`GIT_CONFIG_KEY_${index}`, key],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]),
  ),
});

/** Output that our own code reads must be whole. */
const WHOLE = 4 * 1024 * 1024;

/** The output of a command that succeeded. Any other outcome ends the call. */
export const stdoutOf = (outcome: Outcome) =>
  outcome.status?.code !== 0
    ? report(outcome)
    : outcome.stdout.length > WHOLE
      ? refuse("Git had more to say than can be checked. Name fewer or smaller files.")
      : Effect.succeed(outcome.stdout);

/** The user's own git configuration, which a home directory under /tmp would otherwise lose in the sandbox. */
const userConfiguration = ({ gitEnvironment: env, path, policy }: ToolSession): ReadonlyArray<string> =>
  [
    env.GIT_CONFIG_GLOBAL,
    env.HOME && path.join(env.HOME, ".gitconfig"),
    env.HOME && path.join(env.XDG_CONFIG_HOME ?? `${env.HOME}/.config`, "git/config"),
  ].flatMap((file) => (file && accessTo(policy, file) === "private" ? [file] : []));

/** Whether there is a git to run. A workdir that is no repository may yet become one. */
export const hasGit = ({ runtime, gitEnvironment }: ToolSession): boolean =>
  !runtime.lacks?.("git", gitEnvironment.PATH);

/**
 * Readies git to run with no external program. `run` has no network, and can write only in `writable`. `requiredFilters`
 * are those, such as Git LFS, without which the repository says that a file must not be stored.
 */
export const openRepository = Effect.fnUntraced(function* (session: ToolSession) {
  const readable = [...session.policy.readable, ...userConfiguration(session)];
  const runWith =
    (settings: ReadonlyArray<readonly [string, string]>) =>
    (
      argv: ReadonlyArray<string>,
      options: Pick<ExecuteOptions, "env" | "outputChars"> & { writable?: ReadonlyArray<string> } = {},
    ) =>
      execute(session, argv, {
        outputChars: options.outputChars ?? WHOLE,
        verbatim: true,
        access: { readable, writable: options.writable ?? [], network: false },
        env: { ...session.gitEnvironment, ...withSettings(settings), TMPDIR: "/tmp", ...options.env },
      });

  // Filters and configured hooks have names of the repository's choosing, so each must be turned off by its name.
  const fixed = Object.entries(SETTINGS);
  const listed = yield* runWith(fixed)(["git", "config", "--null", "--list"]).pipe(Effect.flatMap(stdoutOf));
  const entries = listed.split("\0").map((entry) => /^(filter|hook)\.([^\n]*)\.(\w+)(?:\n(.*))?$/s.exec(entry) ?? []);
  const named = entries.flatMap(([, section, name, key]): ReadonlyArray<readonly [string, string]> => {
    if (section === "hook") return [[`hook.${name}.enabled`, "false"]];
    return section === "filter" ? [[`filter.${name}.${key}`, key === "required" ? "false" : ""]] : [];
  });
  if (named.some(([key]) => key.includes("\ufffd")))
    return yield* refuse("Git's configuration names a filter that cannot be turned off.");
  const requiredFilters = entries.flatMap(([, section, name, key, value = "true"]) =>
    section === "filter" && key === "required" && !/^(false|no|off|0|)$/i.test(value) ? [name] : [],
  );
  return { run: runWith([...fixed, ...named]), requiredFilters };
});

/** Git, as `openRepository` readies it. */
export type Repository = Effect.Success<ReturnType<typeof openRepository>>;
