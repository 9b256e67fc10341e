import * as Arr from "effect/Array";
import * as Effect from "effect/Effect";
import * as IgnoreFile from "effect/IgnoreFile";
import * as PathFilter from "effect/PathFilter";
import * as Schema from "effect/Schema";
import { accessTo, isWithinRoots } from "../../../domain/permissions/paths.ts";
import { report } from "./execute.ts";
import { changedMeanwhile } from "./files.ts";
import { hasGit, openRepository, type Repository, stdoutOf } from "./repository.ts";
import { defineTool, refuse, text } from "./tool.ts";
import type { ToolSession } from "./toolSession.ts";

const LITERAL = { GIT_LITERAL_PATHSPECS: "1" };
const DIFF = ["diff", "--cached", "--no-ext-diff", "--no-textconv", "--no-renames", "--relative"];
const fields = (output: string): Array<string> => output.split("\0").slice(0, -1);

/** Refuses a path that the host keeps for itself. */
const checkPath = ({ policy, path, protectedPaths }: ToolSession, refused: PathFilter.PathFilter, file: string) => {
  const absolute = path.join(policy.workdir, file);
  const owned = [protectedPaths.projectStateDir, protectedPaths.trustStoreFile].flatMap((entry) =>
    entry === undefined ? [] : [path.resolve(policy.workdir, entry)],
  );
  const kept =
    accessTo(policy, absolute) === "hidden" ||
    isWithinRoots(absolute, owned) ||
    (file !== "." && PathFilter.excludes(refused, file));
  return kept
    ? refuse(`${file} is protected from commits, so nothing was staged. Name the other files one by one.`)
    : Effect.void;
};

/** Works out what a commit of `paths` would hold, in an index and an object store of its own. */
const rehearse = Effect.fnUntraced(function* (session: ToolSession, { run }: Repository, paths: ReadonlyArray<string>) {
  const { path, policy } = session;
  const objects = yield* run(["git", "rev-parse", "--git-path", "objects"]).pipe(Effect.flatMap(stdoutOf));
  const stage = yield* Effect.orDie(session.temporary);
  const env = {
    ...LITERAL,
    GIT_INDEX_FILE: path.join(stage, "index"),
    GIT_OBJECT_DIRECTORY: stage,
    GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(path.resolve(policy.workdir, objects.trimEnd())),
  };
  const git = (...args: ReadonlyArray<string>) =>
    Effect.flatMap(run(["git", ...args], { env, writable: [stage] }), stdoutOf);
  const unborn = (yield* run(["git", "rev-parse", "--quiet", "--verify", "HEAD"])).status?.code === 1;
  yield* git("read-tree", unborn ? "--empty" : "HEAD");
  // For a submodule, `git add` would run a second git under the submodule's own configuration.
  const submodule = fields(yield* git("ls-files", "--stage", "-z", "--", ...paths)).find((entry) =>
    entry.startsWith("160000"),
  );
  if (submodule !== undefined)
    return yield* refuse(`${submodule.replace(/^.*?\t/, "")} is a submodule. Name only files.`);
  yield* git("add", "--all", "--", ...paths);
  const files = fields(yield* git(...DIFF, "--name-only", "-z"));
  if (files.length === 0) return yield* refuse("These paths have no changes to commit.");
  const filters = Arr.chunksOf(fields(yield* git("check-attr", "-z", "filter", "--", ...files)), 3);
  // The full hashes in a diff's headers stand for binary content too.
  return { files, filters, diff: yield* git(...DIFF, "--full-index") };
}, Effect.scoped);

/** Commits the named paths, and nothing else that is staged. */
export const GitCommit = defineTool({
  name: "GitCommit",
  kind: "execute",
  description: `Commits the named paths as they are now, as the user, whether changed, new or deleted. Nothing else is committed, even if it is staged.
Hooks do not run. Write the message in the style of the project's log.`,
  parameters: Schema.Struct({
    message: text("A short subject, then a blank line and the reason for the change"),
    paths: Schema.Array(Schema.String)
      .annotate({ description: "Files or directories, not patterns" })
      .check(Schema.isMinLength(1)),
  }),
  works: (session) => (session.protectedPaths.gitIgnorePatterns ?? []).length > 0 && hasGit(session),
  run: Effect.fnUntraced(function* ({ message, paths: given }, call, session) {
    const { path, policy } = session;
    const patterns = session.protectedPaths.gitIgnorePatterns ?? [];
    if (patterns.length === 0) {
      return yield* refuse(
        "GitCommit refuses every path, because the application has not set hostPorts.protectedPaths.gitIgnorePatterns. Nothing was staged. Tell the user.",
      );
    }
    if (message.trim() === "" || given.includes(""))
      return yield* refuse("Neither the message nor a path may be blank.");
    const refused = IgnoreFile.gitignore(patterns.join("\n"));
    // Git stores a link as a link, so only the directories on the way are resolved.
    const paths = yield* Effect.forEach(
      given,
      Effect.fnUntraced(function* (entry) {
        const absolute = path.resolve(policy.workdir, entry);
        if (absolute === policy.workdir) return ".";
        const parent = yield* session.locate(path.dirname(absolute), "read");
        if (!parent.inside) return yield* refuse(`${entry} is outside the working directory.`);
        return path.join(parent.shown, path.basename(absolute)).replaceAll(path.sep, "/");
      }),
    );
    for (const file of paths) yield* checkPath(session, refused, file);

    const repository = yield* openRepository(session);
    const git = (...args: ReadonlyArray<string>) =>
      repository.run(["git", "-c", "user.useConfigOnly=true", ...args], { env: LITERAL, writable: policy.writable });
    if (
      (yield* repository.run(["git", "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"])).status?.code !== 0
    ) {
      return yield* refuse("Git does not know who the user is. Ask them to set user.name and user.email.");
    }
    const { files, filters, diff } = yield* rehearse(session, repository, paths);
    for (const file of files) yield* checkPath(session, refused, file);
    const filtered = filters.find(([, , filter]) => repository.requiredFilters.includes(filter));
    if (filtered !== undefined) {
      return yield* refuse(
        `${filtered[0]} needs git's ${filtered[2]} filter, which GitCommit does not run. Ask the user to commit it.`,
      );
    }

    const title = `git commit: ${message.trim().replace(/\n.*/s, "")}`;
    yield* call.authorize("standard", { title, paths: files.map((file) => path.join(policy.workdir, file)), diff });
    if ((yield* rehearse(session, repository, paths)).diff !== diff)
      return yield* changedMeanwhile("What would be committed");
    // `commit --only` takes only paths that git knows. The rehearsal has shown that none of these is ignored.
    yield* Effect.flatMap(git("update-index", "--add", "--remove", "--", ...files), stdoutOf);
    return yield* report(
      yield* git("commit", "--only", "--cleanup=whitespace", `--message=${message}`, "--", ...files),
    );
  }),
});
