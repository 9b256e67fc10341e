import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { isWithinRoots } from "../../../domain/permissions/paths.ts";
import { GIT_SUBCOMMANDS, type GitQuery, parseGitArgs } from "../safety/gitArgs.ts";
import { intercept, OUTPUT_CHARS, report, spell } from "./execute.ts";
import { inspect } from "./files.ts";
import { hasGit, openRepository } from "./repository.ts";
import { defineTool, refuse } from "./tool.ts";
import type { ToolSession } from "./toolSession.ts";

const excluding = (pathspec: string): string => {
  const [, magic, rest] = /^(?::\(([^)]*)\)|:[!^]:?)?(.*)$/s.exec(pathspec) ?? [];
  return `:(${["exclude", ...(magic ? [magic] : [])].join(",")})${rest}`;
};

/** Holds each operand to the path policy, and says what kind of file each of those that are paths is. */
const checkOperands = Effect.fnUntraced(function* (session: ToolSession, { operands }: GitQuery) {
  const types: Array<string> = [];
  for (const [index, operand] of operands.entries()) {
    if (operand === "--" || operand === "") continue;
    // Given a path outside the repository, `git diff` compares any two files on the machine.
    for (const candidate of new Set([operand, operand.replace(/^[^:]*:(\d:)?/, "") || "."])) {
      const target = yield* session.locate(candidate, "read");
      if (!target.inside) return yield* refuse(`${operand} is outside the working directory.`);
      if (candidate !== operand) continue;
      const info = yield* Effect.orElseSucceed(inspect(session, target.path), () => undefined);
      if (info !== undefined || operands.lastIndexOf("--", index) >= 0) types.push(info?.type ?? "Unknown");
    }
  }
  return types;
});

/** Runs a git command that only reads. */
export const Git = defineTool({
  name: "Git",
  kind: "read",
  description: `Runs a git command that only reads: ${GIT_SUBCOMMANDS.join(", ")}. Common flags are allowed.`,
  parameters: Schema.Struct({
    args: Schema.Array(Schema.String).annotate({
      description: 'The arguments after "git", unquoted, such as ["log", "--oneline", "-10", "--", "src"]',
    }),
  }),
  works: hasGit,
  run: Effect.fnUntraced(function* ({ args }, call, session) {
    const parsed = parseGitArgs(args);
    if (Result.isFailure(parsed)) return yield* refuse(parsed.failure);
    const { head, operands, takesPathspecs } = parsed.success;
    const named = yield* checkOperands(session, parsed.success);

    const { policy, path, protectedPaths } = session;
    const hidden = policy.hidden
      .filter((entry) => isWithinRoots(entry, [policy.workdir]))
      .map((entry) => `:(literal)${path.relative(policy.workdir, entry)}`);
    const onlyFiles = named.length > 0 && named.every((type) => type === "File");
    const unseen = [
      ...(onlyFiles ? [] : hidden),
      ...(named.length > 0 ? [] : (protectedPaths.gitExcludePathspecs ?? [])),
    ];
    const exclusions = takesPathspecs ? unseen.map(excluding) : [];
    // A pathspec makes git drop the commits that touch none of its paths, merges among them.
    const everyCommit = exclusions.length > 0 && named.length === 0 && /^(log|show)$/.test(head[0] ?? "");
    const argv = ["git", ...head, ...(everyCommit ? ["--full-history", "--sparse"] : []), ...operands, ...exclusions];

    const command = yield* intercept(session, argv);
    yield* call.authorize("workdir_read", { title: spell(["git", ...args]), command: spell(command) });
    const repository = yield* openRepository(session);
    return yield* report(yield* repository.run(command, { outputChars: OUTPUT_CHARS }));
  }),
});
