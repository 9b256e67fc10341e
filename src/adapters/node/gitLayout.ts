import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { follow } from "./realPath.ts";

/** What git needs of a directory, and what in it would make a later git run a program. */
export interface GitLayout {
  /** The repository's data, where it lies outside the directory: that of a linked worktree or a submodule. */
  readonly shared: ReadonlyArray<string>;
  readonly protected: ReadonlyArray<string>;
}

const MAX_FILE_BYTES = 1024 * 1024;

const statOf = (path: string) => (existsSync(path) ? statSync(path) : undefined);

// An agent may have left anything here, such as a pipe that would block the read for ever.
const read = (path: string) => {
  const stat = statOf(path);
  return stat?.isFile() && stat.size <= MAX_FILE_BYTES ? readFileSync(path, "utf8").trim() : "";
};

const subdirectories = (path: string) =>
  statOf(path)?.isDirectory()
    ? readdirSync(path, { withFileTypes: true }).flatMap((entry) =>
        entry.isDirectory() ? [join(path, entry.name)] : [],
      )
    : [];

/** The values of a key in a git configuration, in whichever section. */
const valuesOf = (config: string, key: string) =>
  [...config.matchAll(new RegExp(`^[ \\t]*${key}[ \\t]*=[ \\t]*(?:"(.+)"|([^#;\\r\\n]*[^#;\\s]))`, "gim"))].map(
    ([, quoted, bare]) => quoted ?? bare ?? "",
  );

const isGitDirectory = (path: string) => existsSync(join(path, "HEAD")) && existsSync(join(path, "objects"));

// A submodule's name may have slashes in it.
const modulesBelow = (path: string): ReadonlyArray<string> =>
  subdirectories(path).flatMap((directory) => (isGitDirectory(directory) ? [directory] : modulesBelow(directory)));

const controlFiles = (gitDir: string, checkout: string | undefined): ReadonlyArray<string> => {
  const config = read(join(gitDir, "config"));
  const worktrees = subdirectories(join(gitDir, "worktrees"));
  const checkouts = valuesOf(config, "worktree").map((path) => follow(gitDir, path).path);
  const from = (base: string) => (path: string) => (path.startsWith("~") ? path : follow(base, path).path);
  return [
    ...["hooks", "config", "commondir"].map((name) => join(gitDir, name)),
    ...worktrees.flatMap((worktree) => [join(worktree, "commondir"), join(worktree, "gitdir")]),
    ...(valuesOf(config, "worktreeConfig").length > 0 ? [gitDir, ...worktrees] : []).map((directory) =>
      join(directory, "config.worktree"),
    ),
    // The `.git` files that lead here from submodules and worktrees.
    ...[...checkouts.map((path) => join(path, ".git")), ...worktrees.map((path) => read(join(path, "gitdir")))].filter(
      (path) => statOf(path)?.isFile(),
    ),
    ...valuesOf(config, "hooksPath").map(from(checkout ?? checkouts[0] ?? gitDir)),
    // Git stops at an included file that it cannot read, so nothing can stand in for a missing one.
    ...valuesOf(config, "path").map(from(gitDir)).filter(existsSync),
    ...modulesBelow(join(gitDir, "modules")).flatMap((module) => controlFiles(module, undefined)),
  ];
};

/** The repository that a `.git` file names, if it names this checkout in return. The file alone could name any. */
const linkedRepository = (checkout: string): string | undefined => {
  const target = /^gitdir: (.+)/.exec(read(join(checkout, ".git")))?.[1];
  if (target === undefined) return undefined;
  const gitDir = follow(checkout, target).path;
  const leadsTo = (expected: string) => (path: string) => follow(gitDir, path).path === expected;
  const isWorktree =
    basename(dirname(gitDir)) === "worktrees" && leadsTo(join(checkout, ".git"))(read(join(gitDir, "gitdir")));
  const isSubmodule = valuesOf(read(join(gitDir, "config")), "worktree").some(leadsTo(checkout));
  const repository = isWorktree ? dirname(dirname(gitDir)) : isSubmodule ? gitDir : undefined;
  return repository !== undefined && isGitDirectory(repository) ? repository : undefined;
};

/** The top of the repository that a real directory lies deep inside, as git would find it. */
export const enclosingCheckout = (directory: string): string | undefined => {
  // A directory with no HEAD in it is no repository, and git looks past it.
  const isTop = (path: string) => existsSync(join(path, ".git/HEAD")) || statOf(join(path, ".git"))?.isFile();
  let top = directory;
  while (!isTop(top) && !isGitDirectory(top) && top !== dirname(top)) top = dirname(top);
  return top !== directory && isTop(top) ? top : undefined;
};

/** The layout of a real directory. Where it is no repository, `.git` as a whole is protected. */
export const gitLayout = (directory: string): GitLayout => {
  const dotGit = join(directory, ".git");
  if (existsSync(join(dotGit, "HEAD"))) return { shared: [], protected: controlFiles(dotGit, directory) };
  if (isGitDirectory(directory)) return { shared: [], protected: controlFiles(directory, undefined) };
  const repository = linkedRepository(directory);
  return repository === undefined
    ? { shared: [], protected: [dotGit] }
    : { shared: [repository], protected: [dotGit, ...controlFiles(repository, directory)] };
};
