import * as Effect from "effect/Effect";
import * as GlobPattern from "effect/Glob";
import { describeDifference, fold } from "../../../domain/changes/lookalikes.ts";
import { isWithinRoots, PRIVATE_DIRECTORIES } from "../../../domain/permissions/paths.ts";
import { authorizePath, inspect, inspectFile, missing } from "./files.ts";
import { type ActiveCall, refuse } from "./tool.ts";
import type { Target, ToolSession } from "./toolSession.ts";

/** The files that a search covers. */
export interface Listing {
  readonly directory: string;
  /** `file` is a real path, relative to `directory`. `shown` may lead there through a link. */
  readonly files: ReadonlyArray<{ readonly file: string; readonly shown: string }>;
  /** What the model should know about how they were found. */
  readonly notes: ReadonlyArray<string>;
}

/** Splits a pattern into the path that it starts with and the rest. `app/[id]` is a path where it exists. */
const splitPattern = Effect.fnUntraced(function* ({ fs, path, policy }: ToolSession, pattern: string) {
  const segments = pattern.split("/");
  const upTo = (end: number) => segments.slice(0, end).join("/") || (end > 0 && pattern.startsWith("/") ? "/" : ".");
  for (const [index, segment] of segments.entries()) {
    if (
      !/[*?[{\\]/.test(segment) ||
      (yield* Effect.isSuccess(fs.access(path.resolve(policy.workdir, upTo(index + 1)))))
    )
      continue;
    return { base: upTo(index), rest: segments.slice(index).join("/") };
  }
  return { base: pattern, rest: undefined };
});

const relative = ({ path }: ToolSession, from: string, to: string): string =>
  path.relative(from, to).replaceAll(path.sep, "/");

/** What matches below a real directory and is not hidden. A name that ends in a slash is a link, yet to be judged. */
const globVisible = Effect.fnUntraced(function* (session: ToolSession, cwd: string, pattern: string, gitignore = true) {
  const hidden = [...session.policy.hidden, ...PRIVATE_DIRECTORIES]
    .filter((entry) => entry.startsWith(cwd + session.path.sep))
    .map((entry) => relative(session, cwd, entry));
  const literally = (entry: string) => GlobPattern.escape(entry).replace(/[()!]/g, "\\$&");
  const ignore = [...hidden.map(literally), ...(gitignore ? [] : ["**/.git"])];
  const options = { cwd, ignore, gitignore, links: true };
  // The runtime may be the embedder's own, so what must stay unseen does not rest on its reading of a pattern.
  const visible = (file: string) =>
    !/^\/|(^|\/)\.\.\//.test(file) && !hidden.some((entry) => file === entry || file.startsWith(`${entry}/`));
  return (yield* session.runtime.glob(pattern, options)).filter(visible);
});

const matcherOf = (pattern: string): ((name: string) => boolean) => {
  const glob = GlobPattern.make(pattern, { dot: true });
  return (name) => GlobPattern.match(glob, name);
};

/**
 * The files that match, each as its name and its real path. Links are followed where they stay in the workdir and the
 * policy allows it. What a linked directory holds is listed once, under its own name if that matches too.
 */
const findFiles = Effect.fnUntraced(function* (session: ToolSession, directory: string, pattern: string) {
  const entries = yield* globVisible(session, directory, pattern);
  const found = new Map(entries.filter((name) => !name.endsWith("/")).map((name) => [name, name]));
  const links = entries.filter((name) => name.endsWith("/")).toSorted();
  if (links.length === 0) return found;

  const [matches, listed, entered] = [matcherOf(pattern), new Set(found.keys()), new Set<string>()];
  for (const link of links) {
    const target = yield* Effect.orElseSucceed(session.locate(`${directory}/${link}`, "read"), () => undefined);
    if (!target?.inside) continue;
    const type = (yield* Effect.orElseSucceed(inspect(session, target.path), () => undefined))?.type;
    if (type === "File" && matches(link.slice(0, -1)))
      found.set(link.slice(0, -1), relative(session, directory, target.path));
    if (type !== "Directory" || entered.has(target.path) || isWithinRoots(directory, [target.path])) continue;
    entered.add(target.path);
    for (const name of yield* globVisible(session, target.path, "**")) {
      const file = relative(session, directory, `${target.path}/${name}`);
      if (name.endsWith("/")) links.push(link + name);
      else if (!listed.has(file) && matches(link + name)) {
        listed.add(file);
        found.set(link + name, file);
      }
    }
  }
  return found;
});

/** What a pattern that matches nothing may have meant: files that git ignores, or names that only look the same. */
const findInstead = Effect.fnUntraced(function* (session: ToolSession, { path, shown }: Target, pattern: string) {
  const deep = pattern.includes("**");
  const everything = deep ? "**" : pattern.replace(/[^/]+/g, "*");
  // A search of the whole workdir would end up in every dependency.
  if (!deep || shown !== ".") {
    const names = (yield* globVisible(session, path, everything, false)).filter(matcherOf(pattern));
    if (names.length > 0) return { names, notes: ["[Only files that git ignores match.]"] };
  }
  if (!/[ '"\P{ASCII}]/u.test(pattern)) return { names: [], notes: [] };
  const matches = matcherOf(fold(pattern));
  const names = (yield* globVisible(session, path, everything)).filter(
    (name) => !name.endsWith("/") && matches(fold(name)),
  );
  const note = `[These names only look like the pattern. ${describeDifference(names.join(""), pattern)}`;
  return { names, notes: names.length > 0 ? [`${note.trim()}]`] : [] };
});

/** Gets permission for a search, and lists the files that a path or a pattern stands for. */
export const listFiles = Effect.fnUntraced(function* (
  call: ActiveCall,
  session: ToolSession,
  pattern: string,
  title: (where: string) => string,
) {
  const { path } = session;
  const { base, rest } = yield* splitPattern(session, pattern);
  const target = yield* session.locate(base, "read");
  if (path.dirname(target.path) === target.path) return yield* refuse("Search a directory, not the whole machine.");
  const shown = (file: string) => (target.shown === "." ? file : `${target.shown}/${file}`);
  yield* authorizePath(call, session, {
    given: base,
    target,
    access: "read",
    title: title(rest ? shown(rest) : target.shown),
  });

  if ((yield* inspect(session, target.path))?.type !== "Directory") {
    if (rest !== undefined || (yield* inspectFile(session, target)) === undefined)
      return yield* missing(session, target);
    const files = [{ file: path.basename(target.path), shown: target.shown }];
    return { directory: path.dirname(target.path), files, notes: [] } satisfies Listing as Listing;
  }
  const found = yield* findFiles(session, target.path, rest ?? "**");
  const { names, notes } =
    found.size > 0 ? { names: [...found.keys()], notes: [] } : yield* findInstead(session, target, rest ?? "**");
  const files = names.toSorted().map((name) => ({ file: found.get(name) ?? name, shown: shown(name) }));
  return { directory: target.path, files, notes } satisfies Listing;
});
