/**
 * Gives each checkout of a copy a repository of its own. A repository is copied as files, in the layout that it had, and
 * then whatever names a place is rewritten. No git is run, so none of its hooks or configured programs is.
 */
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { destinationOf, isWithin, readSmallFile, type Region, translate } from "./paths.ts";
import type { Copier } from "./tree.ts";

/** Where a checkout's `HEAD` is, and where its objects are. They differ for a linked worktree. */
const repositoryOf = (checkout: string) => {
  const dotGit = join(checkout, ".git");
  if (!existsSync(dotGit)) return undefined;
  const own = destinationOf(/^gitdir: (.+)/.exec(readSmallFile(dotGit) ?? "")?.[1] ?? dotGit, checkout);
  const common = destinationOf(readSmallFile(join(own, "commondir"))?.trim() || ".", own);
  return existsSync(join(own, "HEAD")) && existsSync(join(common, "objects")) ? { own, common } : undefined;
};

/** Whether a directory is another checkout of the repository at `top`, as some tools keep inside a project. */
export const isOtherWorktree = (directory: string, top: string): boolean => {
  const found = repositoryOf(directory);
  return found !== undefined && found.own !== found.common && found.common === repositoryOf(top)?.common;
};

/** Writes a file of the copy, and never through a link. */
const replace = (path: string, text: string | Buffer) => {
  if (destinationOf(dirname(path)) !== dirname(path)) throw new Error(`${dirname(path)} is a link.`);
  rmSync(path, { force: true });
  writeFileSync(path, text, { flag: "wx" });
};

const WORKTREE_SETTING = /^([ \t]*(?:\[core\])?)[ \t]*worktree[ \t]*=.*$/gim;

/** Takes `core.worktree` out of a configuration, and sets it to `checkout` if there is one. */
const setWorktree = (config: string, checkout?: string) => {
  const before = readSmallFile(config, "latin1");
  if (before === undefined) return;
  const kept = before.replace(WORKTREE_SETTING, "$1");
  const isNamed = checkout !== undefined && !/^\s*bare\s*=\s*true/im.test(kept);
  const setting = isNamed ? `\n[core]\n\tworktree = ${JSON.stringify(relative(dirname(config), checkout))}\n` : "";
  if (isNamed || kept !== before) replace(config, Buffer.concat([Buffer.from(kept, "latin1"), Buffer.from(setting)]));
};

/** Borrowed objects are only read, so they stay where they are. A relative path to them would no longer lead there. */
const keepAlternates = ({ from, to }: Region) => {
  const file = "objects/info/alternates";
  const listed = readSmallFile(join(to, file));
  const absolute = (path: string) => destinationOf(path, join(from, "objects"));
  if (listed !== undefined) replace(join(to, file), listed.replace(/^[^#"\n].*/gm, absolute));
};

/** Repositories that do not lie in a checkout's `.git` go into `spare`. One that the session cannot read is left out. */
export const adoptRepositories = async (copier: Copier, spare: string): Promise<void> => {
  const copied: Array<Region> = [];
  /** Where the copy of a git directory is. A submodule's came with its parent's. */
  const place = async (from: string, to: string, without: ReadonlyArray<string> = []) => {
    const known = copied.filter((region) => isWithin(from, region.from)).map((region) => translate(region, from));
    const found = known.find((path) => existsSync(join(path, "HEAD")) && destinationOf(path) === path);
    if (found !== undefined) return found;
    await copier.copy({ from, to }, { git: true, without });
    copied.push({ from, to });
    return to;
  };

  for (const [index, source] of copier.checkouts.entries()) {
    const repository = repositoryOf(source);
    if (repository === undefined) continue;
    if (![join(source, ".git"), repository.own, repository.common].every(copier.sees)) continue;
    const checkout = translate(copier.tree, source);
    const dotGit = join(checkout, ".git");
    const isLinked = repository.own !== repository.common;
    const isPlain = !isLinked && readSmallFile(join(source, ".git")) === undefined;

    // The index and the submodules in a shared directory are those of the main checkout.
    const unshared = isLinked ? ["index", "modules"] : ["commondir"];
    const common = await place(repository.common, isPlain ? dotGit : join(spare, String(index)), unshared);
    keepAlternates({ from: repository.common, to: common });
    setWorktree(join(common, "config.worktree"));
    setWorktree(join(common, "config"), isLinked || basename(common) === ".git" ? undefined : checkout);
    let own = common;
    if (isLinked) {
      own = await place(repository.own, join(common, "worktrees", basename(repository.own)));
      setWorktree(join(own, "config.worktree"));
      replace(join(own, "commondir"), "../..\n");
      replace(join(own, "gitdir"), `${dotGit}\n`);
    }
    if (own !== dotGit) replace(dotGit, `gitdir: ${relative(checkout, own)}\n`);
  }
};
