import { posix } from "node:path";
import { type AndOr, type Command, type For, forEachChild, parse, type Redirect, type SyntaxNode } from "unbash";
import { absolute, judgeMention, judgeProgram, judgeWrite, type Place } from "./rules.ts";
import { assignmentsOf, followable } from "./variables.ts";
import { expand, isDynamic, operands, UNKNOWN, WILDCARD } from "./words.ts";
import { unwrap } from "./wrappers.ts";

/** How many programs may run one another, and how deep the syntax may go through all of them. */
const MAX_DEPTH = 16;
const MAX_NESTING = 400;
/** How many times one loop's body is read, how many variables are followed, and how long a directory may be. */
const MAX_ROUNDS = 8;
const MAX_FOLLOWED = 32;
const MAX_CWD = 1024;
const TOO_DEEP = "it is nested too deeply to check";
const DOWNLOADERS = /^(curl|wget|nc|ncat|base64|xxd|openssl)$/;
const INTERPRETERS = /^(python[\d.]*|node|perl|ruby|php)$/;

/** Every node of a tree, however deep, each before those inside it. */
export const nodesOf = (root: SyntaxNode): Array<SyntaxNode> => {
  const nodes = [root];
  for (const node of nodes) forEachChild(node, (child) => nodes.push(child));
  return nodes;
};

const nameOf = (node: SyntaxNode): string => (node.type === "Command" ? posix.basename(node.name?.value ?? "") : "");

/** The hazards that lie in how commands are joined, not in any one of them. */
const judgeShape = (node: SyntaxNode): string | undefined => {
  if (node.type === "Script" && node.errors?.length) return `it could not be parsed (${node.errors[0]?.message})`;
  if (node.type === "Function") {
    const forks = nodesOf(node.body).filter(
      (inner) => inner.type === "Pipeline" || (inner.type === "Statement" && inner.background),
    );
    if (forks.some((fork) => nodesOf(fork).map(nameOf).includes(node.name.value))) return "it multiplies itself";
  }
  if (node.type === "Pipeline") {
    const source = node.commands.findIndex((command) => DOWNLOADERS.test(nameOf(command)));
    const runsInput = (command: SyntaxNode) =>
      command.type === "Command" && INTERPRETERS.test(nameOf(command)) && (command.args[0]?.text ?? "-") === "-";
    if (source >= 0 && node.commands.slice(source).some(runsInput)) return "it runs code that nobody has seen";
  }
  return undefined;
};

/**
 * Why a shell command is flagged, or `undefined`. It looks for mistakes that are hard to undo, and for commands that
 * cannot be read. It does not see into scripts or interpreters: the sandbox is what confines a command.
 */
export const checkCommand = (
  command: string,
  policy: Place["policy"],
  environment: Readonly<Record<string, string>>,
): string | undefined => {
  const variables = new Map(Object.entries(environment).filter(([name]) => name === "HOME" || name === "TMPDIR"));
  const canFollow = followable(command);
  /** The command's own variables that are certain to be set here, oldest first. */
  const followed: Array<string> = [];
  let place: Place = { policy, cwd: policy.workdir, certain: true, scratch: environment.TMPDIR };
  let unrolling = false;
  let reason: string | undefined;
  let nesting = 0;
  const flag = (found: string | undefined) => void (reason ??= found);
  const moveTo = (cwd: string, certain: boolean) => {
    place = { ...place, cwd: cwd.length > MAX_CWD ? UNKNOWN : cwd, certain };
    variables.set("PWD", place.cwd);
  };
  const follow = (name: string, value: string) => {
    if (followed.length === MAX_FOLLOWED || !canFollow(name, value)) return;
    variables.set(name, value);
    followed.push(name);
  };
  const keepFollowing = (count: number) => followed.splice(count).forEach((name) => variables.delete(name));

  const run = ([program, ...args]: ReadonlyArray<string>, input: string, depth: number): void => {
    if (program === undefined) return;
    if (depth > MAX_DEPTH) return flag(TOO_DEEP);
    const name = posix.basename(program);
    if (isDynamic(name) || name.includes(WILDCARD)) return flag("its program is known only when it runs");
    flag(judgeProgram(name, args, place));
    if (name === "cd" || name === "pushd" || name === "popd") {
      const back = name === "popd" || args.includes("-");
      moveTo(back ? UNKNOWN : absolute(place.cwd, operands(args)[0] ?? variables.get("HOME") ?? UNKNOWN), false);
    }
    for (const inner of unwrap(name, args)) {
      if (inner !== "stdin" && "argv" in inner) run(inner.argv, input, depth + 1);
      else readApart(inner === "stdin" ? input : inner.source, name === "trap", depth + 1);
    }
  };

  const inputOf = ({ redirects }: Command): string => {
    const last = redirects.findLast(({ operator }) => operator.startsWith("<"));
    if (last?.type === "HereString" && last.target) return expand(last.target, variables).join(" ");
    if (last?.type !== "HereDoc") return UNKNOWN;
    return (last.body.parts ?? []).every(({ type }) => type === "Literal") ? last.body.text : UNKNOWN;
  };

  const redirect = ({ operator, target }: Redirect) => {
    for (const word of target === undefined ? [] : expand(target, variables)) {
      if (operator.endsWith("&") && /^(\d+-?|-)$/.test(word)) continue;
      flag(judgeMention(word, place) ?? (operator.includes(">") ? judgeWrite(word, place) : undefined));
    }
  };

  const visitChildren = (node: SyntaxNode, depth: number) => {
    const count = followed.length;
    const inOrder = node.type === "Script" || node.type === "CompoundList" || node.type === "Statement";
    forEachChild(node, (child) => {
      visit(child, depth);
      if (!inOrder) keepFollowing(count);
    });
  };

  const visitChain = ({ commands, operators }: AndOr, depth: number) => {
    const needsEach = operators.every((operator) => operator === "&&");
    let [always, moved] = [followed.length, false];
    for (const [index, link] of commands.entries()) {
      const before = place;
      visit(link, depth);
      if (index === 0) always = followed.length;
      if (!needsEach) keepFollowing(always);
      moved ||= place.cwd !== before.cwd;
      if (needsEach && nameOf(link) === "cd") moveTo(place.cwd, before.certain);
    }
    keepFollowing(always);
    if (moved) moveTo(place.cwd, false);
  };

  /** Reads a short loop once for each of its values. */
  const visitLoop = (loop: For, depth: number) => {
    const values = loop.wordlist?.flatMap((word) => expand(word, variables)) ?? [];
    const known = values.length <= MAX_ROUNDS && values.every((value) => canFollow(loop.name.value, value));
    if (unrolling || values.length === 0 || !known) return visitChildren(loop, depth);
    unrolling = true;
    for (const value of values) {
      follow(loop.name.value, value);
      visitChildren(loop, depth);
    }
    unrolling = false;
  };

  const visit = (node: SyntaxNode, depth: number): void => {
    if (reason !== undefined) return;
    if (nesting === MAX_NESTING) return flag(TOO_DEEP);
    flag(judgeShape(node));
    const [{ cwd, certain }, count] = [place, followed.length];
    nesting += 1;
    if (node.type === "AndOr") visitChain(node, depth);
    else if (node.type === "For") visitLoop(node, depth);
    else visitChildren(node, depth);
    if (node.type === "Subshell" || node.type === "CommandExpansion" || node.type === "Pipeline") moveTo(cwd, certain);
    if (node.type === "Assignment") variables.delete(node.name);
    if (node.type === "Redirect") redirect(node);
    if (node.type === "Command" && node.name !== undefined) {
      run(
        [node.name, ...node.args].flatMap((word) => expand(word, variables)),
        inputOf(node),
        depth,
      );
    }
    // What was set inside anything else may not have been, or only in another shell.
    if (node.type !== "AndOr" && (node.type !== "Statement" || node.background)) keepFollowing(count);
    if (node.type === "Command") for (const [name, value] of assignmentsOf(node, variables)) follow(name, value);
    nesting -= 1;
  };

  /** Reads code that another shell may run, without this one's variables. */
  const readApart = (source: string, sameShell: boolean, depth: number) => {
    const unseen = sameShell ? [] : followed.map((name) => [name, variables.get(name)] as const);
    for (const [name] of unseen) variables.delete(name);
    read(source, depth);
    for (const [name, value] of unseen) if (value !== undefined) variables.set(name, value);
  };

  const read = (source: string, depth: number): void =>
    isDynamic(source)
      ? flag("it runs shell code that is known only when it runs")
      : visit(parse(source.replaceAll(WILDCARD, "*")), depth);

  moveTo(policy.workdir, true);
  read(command, 0);
  return reason;
};
