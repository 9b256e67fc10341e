import { afterOptions, hasOption, UNKNOWN } from "./words.ts";

/** Something that a command runs in its turn: another command, shell source, or the source on its standard input. */
export type Inner = { readonly argv: ReadonlyArray<string> } | { readonly source: string } | "stdin";

/** Programs that run the rest of their arguments: the options that take a value, and the operands before the command. */
const PREFIXES = new Map<string, { readonly valued?: RegExp; readonly operands?: number }>(
  Object.entries({
    builtin: {},
    busybox: {},
    chrt: { operands: 1 },
    exec: { valued: /^-a$/ },
    ionice: { valued: /^(-[cn]|--class|--classdata)$/ },
    nice: { valued: /^(-n|--adjustment)$/ },
    nohup: {},
    npx: { valued: /^(-p|--package)$/ },
    setsid: {},
    stdbuf: { valued: /^(-[ioe]|--input|--output|--error)$/ },
    strace: { valued: /^-[eopsu]$/ },
    taskset: { operands: 1 },
    time: { valued: /^(-[fo]|--format|--output)$/ },
    timeout: { valued: /^(-[ks]|--kill-after|--signal)$/, operands: 1 },
  }),
);

const SHELLS = new Set(["sh", "bash", "dash", "ash", "ksh", "zsh", "fish"]);
const STDIN = /^(-|\/dev\/stdin|\/dev\/fd\/0)$/;

const script = (file: string | undefined): ReadonlyArray<Inner> => {
  if (file === undefined || STDIN.test(file)) return ["stdin"];
  return file === UNKNOWN ? [{ source: UNKNOWN }] : [];
};

const shell = (args: ReadonlyArray<string>): ReadonlyArray<Inner> => {
  const rest = afterOptions(
    args.map((arg) => arg.replace(/^\+(?=[a-zA-Z]+$)/, "-")),
    /^(-[a-zA-Z]*[oO]|--rcfile|--init-file)$/,
  );
  const options = args.slice(0, args.length - rest.length);
  if (hasOption(options, "n", "version", "help")) return [];
  if (hasOption(options, "c")) return [{ source: rest[0] ?? "" }];
  return script(hasOption(options, "s") ? undefined : rest[0]);
};

const env = (args: ReadonlyArray<string>): ReadonlyArray<Inner> => {
  const rest = afterOptions(args, /^(-[a-z]*[ua]|--unset|--argv0)$/);
  // These split a string into a command, or move its paths, by rules of their own.
  if (
    hasOption(
      args.slice(0, args.length - rest.length).filter((arg) => arg.startsWith("-")),
      "SC",
      "split-string",
      "chdir",
    )
  )
    return [{ source: UNKNOWN }];
  const start = rest.findIndex((arg) => !/^\w+=/.test(arg));
  return start < 0 ? [] : [{ argv: rest.slice(start) }];
};

const xargs = (args: ReadonlyArray<string>): ReadonlyArray<Inner> => {
  const rest = afterOptions(args, /^(-[0rtpx]*[adEILnPs]|--(arg-file|delimiter|max-args|max-procs|max-chars))$/);
  const options = args.slice(0, args.length - rest.length).join(" ");
  const replace = /(?:^| )(?:-[0rtpx]*I ?|--replace=?|-i)(\S*)/.exec(options);
  if (rest.length === 0) return [];
  // Left as it is inside a longer argument, so that `sh -c 'wc {}'` can still be read.
  return [{ argv: replace ? rest.map((arg) => (arg === (replace[1] || "{}") ? UNKNOWN : arg)) : [...rest, UNKNOWN] }];
};

/** The most arguments that `{}` is replaced with in one command. */
const MAX_FOUND = 10_000;

/** Its commands are made one at a time, since each may be as long as the whole. */
function* find(args: ReadonlyArray<string>): Iterable<Inner> {
  const rest = args.filter((arg) => !/^-[HLP]$/.test(arg));
  const firstTest = rest.findIndex((arg) => /^[-(!]/.test(arg));
  const starts = firstTest > 0 ? rest.slice(0, firstTest) : ["."];
  const names = rest.filter((_, index) => /^-i?(name|path|regex)$/.test(rest[index - 1] ?? ""));
  const selective =
    names.some((name) => name !== "*") || rest.some((arg) => /^-(empty|[acm]time|[acm]min|newer)$/.test(arg));
  const leaf = names.includes(".git") && !rest.includes("-prune") ? ".git" : "found";
  const found = starts.map((start) => (selective ? `${start}/${leaf}` : start));
  for (const [index, arg] of rest.entries()) {
    if (arg === "-delete") yield { argv: ["rm", "-r", ...found] };
    if (!/^-(exec|ok)(dir)?$/.test(arg)) continue;
    let end = index + 1;
    while (end < rest.length && rest[end] !== ";" && rest[end] !== "+") end++;
    const argv = rest.slice(index + 1, end);
    if (argv.filter((word) => word === "{}").length * found.length > MAX_FOUND) yield { source: UNKNOWN };
    else yield { argv: argv.flatMap((word, at) => (word !== "{}" ? [word] : at === 0 ? [UNKNOWN] : found)) };
  }
}

/** What the program `name` would run, given these arguments. */
export const unwrap = (name: string, args: ReadonlyArray<string>): Iterable<Inner> => {
  const prefix = PREFIXES.get(name);
  if (prefix !== undefined) return [{ argv: afterOptions(args, prefix.valued).slice(prefix.operands) }];
  if (SHELLS.has(name)) return shell(args);
  switch (name) {
    case "command":
      return /^-p?[vV]/.test(args[0] ?? "") ? [] : [{ argv: afterOptions(args) }];
    case "env":
      return env(args);
    case "xargs":
      return xargs(args);
    case "find":
      return find(args);
    case "source":
    case ".":
      return script(args[0]);
    case "eval":
    case "watch":
      return [{ source: afterOptions(args, /^(-n|--interval)$/).join(" ") }];
    case "trap":
      return [{ source: afterOptions(args)[0] ?? "" }];
    case "alias":
      return args.map((definition) => ({ source: definition.replace(/^[^=]*=?/, "") }));
    case "flock": {
      const [, ...rest] = afterOptions(args, /^(-[wE]|--timeout|--wait)$/);
      return [/^(-c|--command)$/.test(rest[0] ?? "") ? { source: rest[1] ?? "" } : { argv: rest }];
    }
    default:
      return [];
  }
};
