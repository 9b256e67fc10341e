import { Buffer } from "node:buffer";
import { existsSync } from "node:fs";
import { lstat, readdir, readFile } from "node:fs/promises";
import { dirname, join, relative, resolve, sep } from "node:path";
import * as Glob from "effect/Glob";
import * as IgnoreFile from "effect/IgnoreFile";
import * as PathFilter from "effect/PathFilter";
import { pathsInIndex } from "./gitIndex.ts";

const MAX_TEXT_BYTES = 1024 * 1024;
const MAX_INDEX_BYTES = 64 * 1024 * 1024;

// Git does not follow a link to an ignore file either, and reading a pipe would block for ever.
const readBytes = (path: string, limit: number): Promise<Buffer> =>
  lstat(path)
    .then((entry) => (entry.isFile() && entry.size <= limit ? readFile(path) : Buffer.alloc(0)))
    .catch(() => Buffer.alloc(0));

const readText = async (path: string): Promise<string> =>
  new TextDecoder().decode(await readBytes(path, MAX_TEXT_BYTES)).replaceAll("\r\n", "\n");

/** What one repository ignores in a directory. */
interface Rules {
  readonly filter: PathFilter.PathFilter;
  /** The directory's path in the repository, ending in a slash unless it is the root. */
  readonly scope: string;
  /** The tracked files and the directories on the way to them, which no rule hides. */
  readonly tracked: () => Promise<ReadonlySet<string>>;
}

const extend = async (rules: Rules, file: string): Promise<Rules> => {
  const source = await readText(file);
  if (source === "") return rules;
  const added = IgnoreFile.gitignore(source, { scope: rules.scope.slice(0, -1) || undefined });
  return { ...rules, filter: PathFilter.concat(rules.filter, added) };
};

const readTracked = async (gitDir: string, commonDir: string): Promise<ReadonlySet<string>> => {
  const hashBytes = /^\s*objectformat\s*=\s*sha256/im.test(await readText(join(commonDir, "config"))) ? 32 : 20;
  // A split index keeps most of its entries in a shared file.
  const names = (await readdir(gitDir).catch(() => [])).filter((name) => /^(index$|sharedindex\.)/.test(name));
  const tracked = new Set<string>();
  for (const name of names) {
    for (let path of pathsInIndex(await readBytes(join(gitDir, name), MAX_INDEX_BYTES), hashBytes)) {
      for (; path !== "" && !tracked.has(path); path = path.slice(0, Math.max(0, path.lastIndexOf("/"))))
        tracked.add(path);
    }
  }
  return tracked;
};

/** The rules with which a repository starts. In a worktree or a submodule, `.git` is a file that says where they are. */
const repositoryRules = async (root: string): Promise<Rules> => {
  const gitDir = resolve(root, /^gitdir: (.+)/.exec(await readText(join(root, ".git")))?.[1] ?? ".git");
  const commonDir = resolve(gitDir, (await readText(join(gitDir, "commondir"))).trim());
  let tracked: Promise<ReadonlySet<string>> | undefined;
  const rules = { filter: PathFilter.empty, scope: "", tracked: () => (tracked ??= readTracked(gitDir, commonDir)) };
  return extend(rules, join(commonDir, "info/exclude"));
};

// An empty directory named `.git`, such as a sandbox leaves, makes no repository.
const isRepository = async (directory: string): Promise<boolean> =>
  existsSync(join(directory, ".git/HEAD")) || (await readText(join(directory, ".git"))).startsWith("gitdir: ");

/** The rules that reach `cwd` from its repository and the directories above it. */
const inheritedRules = async (cwd: string): Promise<Rules> => {
  const above: Array<string> = [];
  let root = cwd;
  while (dirname(root) !== root && !(await isRepository(root))) above.unshift((root = dirname(root)));
  const scopeOf = (directory: string) =>
    directory === root ? "" : `${relative(root, directory).replaceAll(sep, "/")}/`;
  let rules = await repositoryRules(root);
  for (const directory of above)
    rules = await extend({ ...rules, scope: scopeOf(directory) }, join(directory, ".gitignore"));
  // Whoever starts inside an ignored directory means to see it.
  const ignored = cwd !== root && PathFilter.excludes(rules.filter, scopeOf(cwd).slice(0, -1), { directory: true });
  return { ...rules, ...(ignored && { filter: PathFilter.empty }), scope: scopeOf(cwd) };
};

/** Regular files below `cwd` that match and that git would not ignore. Ignored directories are never opened. */
export const globUnignored = async (
  pattern: string,
  options: {
    readonly cwd: string;
    readonly ignore?: ReadonlyArray<string> | undefined;
    /** Also list the links that match or could lead to a match, each with a slash after it. */
    readonly links?: boolean | undefined;
    readonly signal?: AbortSignal | undefined;
  },
): Promise<ReadonlyArray<string>> => {
  const { cwd, links = false, signal } = options;
  const { matcher } = PathFilter.include(pattern, { dot: true });
  const unwanted = (options.ignore ?? []).map((entry) => Glob.make(entry, { dot: true }));
  const files: Array<string> = [];

  const walk = async (prefix: string, outer: Rules): Promise<void> => {
    const here = join(cwd, prefix);
    const entries = await readdir(here, { withFileTypes: true }).catch(() => []);
    if (signal?.aborted) return;
    const has = (wanted: string) => entries.some(({ name }) => name === wanted);
    // A repository's rules end where another begins.
    const own = prefix !== "" && has(".git") && (await isRepository(here)) ? await repositoryRules(here) : outer;
    const rules = has(".gitignore") ? await extend(own, join(here, ".gitignore")) : own;
    const below: Array<Promise<void>> = [];
    for (const entry of entries) {
      const path = prefix + entry.name;
      const directory = entry.isDirectory();
      const link = links && entry.isSymbolicLink();
      const wanted =
        ((entry.isFile() || link) && matcher.match(path, false)) ||
        ((directory || link) && (matcher.matchesBelow?.(path) ?? true));
      if (!wanted || entry.name === ".git" || unwanted.some((glob) => Glob.match(glob, path))) continue;
      const inRepository = rules.scope + entry.name;
      const excluded = PathFilter.excludes(rules.filter, inRepository, { directory });
      if (excluded && !(await rules.tracked()).has(inRepository)) continue;
      if (directory) below.push(walk(`${path}/`, { ...rules, scope: `${inRepository}/` }));
      else files.push(link ? `${path}/` : path);
    }
    await Promise.all(below);
  };

  await walk("", await inheritedRules(cwd));
  return files;
};
