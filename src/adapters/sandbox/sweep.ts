import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { shellWord } from "../../domain/processes.ts";
import { disarm } from "./gitConfig.ts";
import { readSmallFile, within } from "./handles.ts";
import { isPlaceholder } from "./placeholder.ts";
import { asideName, attempt, codeOf } from "./support.ts";

type Notes = ReadonlyArray<string>;

// It may have been the user who made it just then, so nothing that could be someone's work is deleted.
const setAside = (handle: string, path: string): string => {
  const name = basename(path);
  const [from, aside] = [join(handle, name), asideName(name)];
  const removed = attempt(() => (name === "commondir" ? fs.unlinkSync(from) : fs.rmdirSync(from)) ?? true);
  if (!removed) fs.renameSync(from, join(handle, aside));
  return `${path} is protected and cannot be created, so it was ${removed ? "removed" : `renamed to ${aside}`}.`;
};

const entryIn = (handle: string, name: string) => fs.lstatSync(join(handle, name), { throwIfNoEntry: false });

/** Lets a new repository stay, without what would make a later git run a program. */
const disarmRepository = (gitDir: string): Notes =>
  within(gitDir, (handle) => {
    const hooks = join(handle, "hooks");
    const hasOnlySamples = (entry: fs.Stats) =>
      entry.isDirectory() &&
      (isPlaceholder(hooks, entry) || fs.readdirSync(hooks).every((name) => name.endsWith(".sample")));
    const notes = entryIn(handle, "commondir") ? [setAside(handle, join(gitDir, "commondir"))] : [];
    const entry = entryIn(handle, "hooks");
    if (entry && !attempt(() => hasOnlySamples(entry))) notes.push(setAside(handle, join(gitDir, "hooks")));
    if (!entryIn(handle, "config")) return notes;

    const config = readSmallFile(join(handle, "config"));
    const inert = config === undefined ? "" : disarm(config);
    if (inert === undefined) return notes;
    const aside = asideName("config");
    fs.renameSync(join(handle, "config"), join(handle, aside));
    fs.writeFileSync(join(handle, "config"), inert, { flag: "wx" });
    return [
      ...notes,
      `A new repository keeps only its user, its network remotes and its upstreams. The other settings were moved to ${join(gitDir, aside)}.`,
    ];
  });

/** Takes back whatever has appeared at a path that must stay missing, and says what it did. It throws if it cannot. */
export const sweep = (path: string): Notes => {
  const name = basename(path);
  try {
    return within(dirname(path), (handle) => {
      const entry = entryIn(handle, name);
      if (entry === undefined) return [];
      if (attempt(() => isPlaceholder(join(handle, name), entry))) return [];
      return name === ".git" && entry.isDirectory() ? disarmRepository(path) : [setAside(handle, path)];
    });
  } catch (error) {
    // Another sandbox's sweep came first, or the directory has gone.
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return [];
    throw error;
  }
};

/** What stands in for `sweep` when the host is dead. It sets a new repository aside whole. */
export const sweepScript = (path: string): string => {
  const [directory, name] = [shellWord(dirname(path)), shellWord(basename(path))];
  const moveAside = `mv -T ${name} ${shellWord(asideName(basename(path)))}`;
  return `(
cd -P ${directory} || { chmod u+x ${directory} && cd -P ${directory}; }
[ "$PWD" = ${directory} ] || exit
[ -e ${name} ] || [ -h ${name} ] || exit
rmdir ${name} && exit
[ -d ${name} ] && [ ! -h ${name} ] && ! ls -A ${name} 2>&1 | grep -qv '^\\.turnwise-' && exit
${moveAside} || { chmod u+rwx . && ${moveAside}; }
)`;
};
