import { posix } from "node:path";
import { accessTo, isWithinRoots } from "../../../domain/permissions/paths.ts";
import type { AccessPolicy } from "../../../domain/permissions/sandbox.ts";
import { afterOptions, hasOption, isDynamic, operands, UNKNOWN, WILDCARD } from "./words.ts";

/** Where a command runs. `cwd` is `UNKNOWN` after a `cd` that cannot be followed. */
export interface ShellState {
  readonly policy: AccessPolicy;
  readonly cwd: string;
  /** No `cd` on the way here can have failed. */
  readonly certain: boolean;
  /** The session's temporary directory. */
  readonly scratch: string | undefined;
}

/** The absolute form of a path argument. */
export const absolute = (cwd: string, word: string): string =>
  word.startsWith("/")
    ? posix.resolve(word)
    : isDynamic(cwd) || word.startsWith(UNKNOWN)
      ? UNKNOWN
      : posix.resolve(cwd, word);

const STREAMS = /^\/dev\/(null|zero|tty|std(in|out|err)|fd\/\d+)$/;

/** Why naming this path at all is flagged. */
export const judgeMention = (word: string, { policy, cwd }: ShellState): string | undefined => {
  const path = absolute(cwd, word);
  if (/^\/dev\/(tcp|udp)\//.test(path)) return "it opens a raw network connection";
  return path !== UNKNOWN && accessTo(policy, path) === "hidden"
    ? "it names a path that is hidden from this session"
    : undefined;
};

/** Why changing this path is flagged. */
export const judgeWrite = (word: string, { policy, cwd, certain, scratch }: ShellState): string | undefined => {
  const path = absolute(cwd, word);
  if (path === UNKNOWN || STREAMS.test(path)) return undefined;
  if (!isWithinRoots(path, [...policy.writable, "/tmp"])) return "it changes something outside the working directory";
  const isTemporary = (real: string) => scratch !== undefined && isWithinRoots(real, [scratch]);
  if (isTemporary(path) && !isTemporary(policy.workdir) && (certain || word.startsWith("/"))) return undefined;
  const isGits = /\/\.git(\/(?!info\/exclude$)|$)/.test(path.replace(policy.workdir, ""));
  return isGits ? "it changes git's own files" : undefined;
};

const EVERYTHING = new RegExp(`(^|/)\\.?${WILDCARD}+/?$`);

const judgeTreeRemoval = (word: string, shell: ShellState): string | undefined => {
  // If a `cd` before it may have failed, a bare `*` could mean the whole project.
  const isBare = posix.normalize(word).replace(EVERYTHING, "") === "";
  const cwd = isBare && !shell.certain ? shell.policy.workdir : shell.cwd;
  const path = absolute(cwd, word);
  if (isDynamic(path)) return "it deletes a tree whose path is known only when it runs";
  const root = path.replace(EVERYTHING, "") || "/";
  return isWithinRoots(shell.policy.workdir, [root])
    ? "it deletes the whole working directory"
    : judgeWrite(word, shell);
};

const judgeGit = (args: ReadonlyArray<string>): string | undefined => {
  const [subcommand = "", ...rest] = afterOptions(args, /^(-[cC]|--git-dir|--work-tree|--namespace)$/);
  if (isDynamic(subcommand) || args.some((arg) => /^alias\..*=/is.test(arg))) {
    return "its git subcommand is known only when it runs";
  }
  const wholeTree = operands(rest).some((arg) => [".", "./", ":/", "*", WILDCARD].includes(arg));
  const discards = new Map([
    ["reset", hasOption(rest, "", "hard")],
    ["clean", !hasOption(rest, "n", "dry-run")],
    ["checkout", wholeTree || hasOption(rest, "f", "force")],
    ["switch", hasOption(rest, "f", "force", "discard-changes")],
    ["restore", wholeTree && (!hasOption(rest, "S", "staged") || hasOption(rest, "W", "worktree"))],
    ["stash", rest[0] === "drop" || rest[0] === "clear"],
  ]);
  if (discards.get(subcommand)) return "it discards uncommitted work";
  const rewrites = new Map([
    [
      "push",
      hasOption(rest, "fd", "force-with-lease", "delete", "mirror", "prune") || rest.some((arg) => /^[+:]/.test(arg)),
    ],
    ["branch", hasOption(rest, "D") || (hasOption(rest, "d", "delete") && hasOption(rest, "f", "force"))],
    ["reflog", rest[0] === "expire" || rest[0] === "delete"],
    ["update-ref", hasOption(rest, "d")],
    ["filter-branch", true],
    ["filter-repo", true],
  ]);
  return rewrites.get(subcommand) ? "it destroys git history" : undefined;
};

const PRIVILEGED = /^(sudo|sudoedit|su|doas|pkexec|runuser|chroot|nsenter|unshare)$/;
const ADMINISTRATIVE =
  /^(shutdown|reboot|halt|poweroff|mkfs(\..+)?|mkswap|[sc]?fdisk|parted|wipefs|u?mount|swapo(n|ff)|systemctl|launchctl|crontab|iptables|nft|insmod|rmmod|modprobe|user(add|del|mod)|passwd)$/;
const ONLY_LOOKS = /^(mount|crontab -l|systemctl (status|is-active) [\w@.-]+)$/;
const PUBLISHERS = /^(npm|pnpm|yarn|bun|cargo|poetry|uv|gem|twine|docker|podman)$/;

const firstReason = (words: ReadonlyArray<string>, judge: typeof judgeWrite, shell: ShellState): string | undefined =>
  words.map((word) => judge(word, shell)).find((reason) => reason !== undefined);

/** The paths that a program which works on files would change. */
const written = (name: string, args: ReadonlyArray<string>): ReadonlyArray<string> => {
  if (/^(rm|rmdir|unlink|shred|mv|tee)$/.test(name)) return operands(args);
  if (/^(chmod|chown|chgrp)$/.test(name)) return operands(args).slice(1);
  if (/^(cp|ln|install|rsync|truncate)$/.test(name))
    return args.includes("-t") ? operands(args).slice(0, 1) : operands(args).slice(1).slice(-1);
  return name === "dd" ? args.filter((arg) => arg.startsWith("of=")).map((arg) => arg.slice(3)) : [];
};

/** The arguments that a program may open. */
const mentioned = (name: string, args: ReadonlyArray<string>): ReadonlyArray<string> =>
  name === "echo" || name === "printf"
    ? []
    : args.filter((_, index) => !/^--exclude(-dir)?$/.test(args[index - 1] ?? ""));

/** Why running the program `name` with these arguments is flagged. What it runs in its turn is judged separately. */
export const judgeProgram = (name: string, args: ReadonlyArray<string>, shell: ShellState): string | undefined => {
  if (PRIVILEGED.test(name)) return `${name} changes privileges`;
  if (ADMINISTRATIVE.test(name) && !ONLY_LOOKS.test([name, ...args].join(" ")))
    return `${name} administers the machine`;
  if (name === "killall" || name === "pkill" || (name === "kill" && args.slice(1).includes("-1"))) {
    return "it kills processes that it did not pick by id";
  }
  if (/^(nc|ncat|netcat)$/.test(name) && hasOption(args, "ec", "exec", "sh-exec"))
    return "it serves a program to the network";
  const verb = operands(args)[0] ?? "";
  if (PUBLISHERS.test(name) && /^((un)?publish|push|upload|yank)$/.test(verb) && !args.includes("--dry-run")) {
    return "it publishes to a registry";
  }
  const removesTrees = (name === "rm" && hasOption(args, "rR", "recursive")) || name === "rimraf";
  return (
    (name === "git" ? judgeGit(args) : undefined) ??
    (removesTrees ? firstReason(operands(args), judgeTreeRemoval, shell) : undefined) ??
    firstReason(written(name, args), judgeWrite, shell) ??
    firstReason(mentioned(name, args), judgeMention, shell)
  );
};
