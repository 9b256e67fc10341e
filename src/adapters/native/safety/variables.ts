import type { Assignment, Command } from "unbash";
import { expand, isDynamic, type Variables } from "./words.ts";

/** A name that stands by itself, as it must wherever a variable is set: not in a path, an option or an expansion. */
const BARE_NAME = /(?<![-/.\w$]|\$\{)[A-Za-z_]\w*(?![-/.\w])/g;
/** The shell sets these unasked. */
const SET_BY_SHELL = /^(HOME|TMPDIR|(OLD)?PWD|REPLY|OPTARG|BASH\w*|_)$/;
const MKTEMP = /^("?)\$\(mktemp( -d| --directory)?\)\1$/;

/**
 * Whether a variable can be followed: `source` names it just once, so nothing else can set it. The value must be one
 * short word however it is quoted.
 */
export const followable = (source: string): ((name: string, value: string) => boolean) => {
  const counts = new Map<string, number>();
  for (const [name] of source.matchAll(BARE_NAME)) counts.set(name, (counts.get(name) ?? 0) + 1);
  return (name, value) =>
    counts.get(name) === 1 &&
    !counts.has("IFS") &&
    !SET_BY_SHELL.test(name) &&
    /^[^\s*?[({]{1,256}$/.test(value) &&
    !isDynamic(value);
};

/** What a command sets in the shell that runs it. An assignment before a program is only that program's. */
export const assignmentsOf = (command: Command, variables: Variables): ReadonlyArray<readonly [string, string]> => {
  const words = command.name === undefined ? command.prefix : command.name.value === "export" ? command.args : [];
  const valueOf = ({ value, append, index }: Assignment) => {
    if (value.type === "ArrayValue" || append || index || /[*?[]/.test(value.text)) return [];
    return MKTEMP.test(value.text) ? [`${variables.get("TMPDIR") ?? "/tmp"}/new`] : expand(value, variables);
  };
  return words.flatMap((word) => {
    if (word.type !== "Assignment") return [];
    const [value, ...others] = valueOf(word);
    return value === undefined || others.length > 0 ? [] : [[word.name, value] as const];
  });
};
