import { posix } from "node:path";
import { runInNewContext } from "node:vm";
import {
  type AndOr,
  type Command,
  type CommandArgument,
  type For,
  forEachChild,
  parse,
  type Redirect,
  type SyntaxNode,
} from "unbash";
import { at } from "../../../domain/json.ts";
import { absolute, judgeMention, judgeProgram, judgeWrite, type ShellState } from "./rules.ts";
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
/** Braces, loops and `find` multiply a command's words. All of them together may have this many characters. */
const MAX_WORK = 2_000_000;
/** What a word or a node counts for besides its text. */
const ITEM_WORK = 32;
/** A command longer than this is checked under a deadline as well. */
const QUICK_CHARS = 2048;
const MAX_CHECK_MS = 2000;
const TOO_LARGE = "it is too much to check";
const DOWNLOADERS = /^(curl|wget|nc|ncat|base64|xxd|openssl)$/;
const INTERPRETERS = /^(python[\d.]*|node|perl|ruby|php)$/;

/** Every node of a tree, however deep, each before those inside it. */
export const nodesOf = (root: SyntaxNode): Array<SyntaxNode> => {
  const nodes = [root];
  for (const node of nodes) forEachChild(node, (child) => nodes.push(child));
  return nodes;
};

const nameOf = (node: SyntaxNode): string => (node.type === "Command" ? posix.basename(node.name?.value ?? "") : "");

const isFork = (node: SyntaxNode): boolean =>
  node.type === "Pipeline" || (node.type === "Statement" && Boolean(node.background));

/** Of the nodes of a tree, the names of the commands that run in a process of their own. */
const forkedNames = (nodes: ReadonlyArray<SyntaxNode>): ReadonlyArray<string> => {
  const forked = new Set<SyntaxNode>();
  for (const node of nodes) if (isFork(node) || forked.has(node)) forEachChild(node, (child) => forked.add(child));
  return Array.from(forked, nameOf);
};

/** The hazards that lie in how commands are joined, not in any one of them. */
const judgeShape = (node: SyntaxNode, spend: (work: number) => void): string | undefined => {
  if (node.type === "Script" && node.errors?.length) return `it could not be parsed (${node.errors[0]?.message})`;
  if (node.type === "Function") {
    const body = nodesOf(node.body);
    spend(body.length * ITEM_WORK);
    if (forkedNames(body).includes(node.name.value)) return "it multiplies itself";
  }
  if (node.type === "Pipeline") {
    const source = node.commands.findIndex((command) => DOWNLOADERS.test(nameOf(command)));
    const runsInput = (command: SyntaxNode) =>
      command.type === "Command" && INTERPRETERS.test(nameOf(command)) && (command.args[0]?.text ?? "-") === "-";
    if (source >= 0 && node.commands.slice(source).some(runsInput)) return "it runs code that nobody has seen";
  }
  return undefined;
};

const judgeCommand = (
  command: string,
  policy: ShellState["policy"],
  environment: Readonly<Record<string, string>>,
): string | undefined => {
  const variables = new Map(Object.entries(environment).filter(([name]) => name === "HOME" || name === "TMPDIR"));
  const canFollow = followable(command);
  /** The command's own variables that are certain to be set here, oldest first. */
  const followed: Array<string> = [];
  let shell: ShellState = { policy, cwd: policy.workdir, certain: true, scratch: environment.TMPDIR };
  let unrolling = false;
  let reason: string | undefined;
  let nesting = 0;
  const flag = (found: string | undefined) => void (reason ??= found);
  let work = 0;
  const spend = (more: number) => flag((work += more) > MAX_WORK ? TOO_LARGE : undefined);
  /** Any word may be judged as a path from the current directory. */
  const spendOn = (words: ReadonlyArray<string>) =>
    spend(words.reduce((sum, word) => sum + word.length + shell.cwd.length + ITEM_WORK, 0));
  const wordsOf = (word: CommandArgument): ReadonlyArray<string> => {
    const words = reason === undefined ? expand(word, variables) : [];
    spend(words.reduce((sum, { length }) => sum + length + ITEM_WORK, 0));
    return words;
  };
  const moveTo = (cwd: string, certain: boolean) => {
    shell = { ...shell, cwd: cwd.length > MAX_CWD ? UNKNOWN : cwd, certain };
    variables.set("PWD", shell.cwd);
  };
  const follow = (name: string, value: string) => {
    if (followed.length === MAX_FOLLOWED || !canFollow(name, value)) return;
    variables.set(name, value);
    followed.push(name);
  };
  const keepFollowing = (count: number) => followed.splice(count).forEach((name) => variables.delete(name));

  const run = (argv: ReadonlyArray<string>, input: string, depth: number): void => {
    spendOn(argv);
    const [program, ...args] = argv;
    if (program === undefined || reason !== undefined) return;
    if (depth > MAX_DEPTH) return flag(TOO_DEEP);
    const name = posix.basename(program);
    if (isDynamic(name) || name.includes(WILDCARD)) return flag("its program is known only when it runs");
    flag(judgeProgram(name, args, shell));
    if (name === "cd" || name === "pushd" || name === "popd") {
      const back = name === "popd" || args.includes("-");
      moveTo(back ? UNKNOWN : absolute(shell.cwd, operands(args)[0] ?? variables.get("HOME") ?? UNKNOWN), false);
    }
    for (const inner of unwrap(name, args)) {
      if (inner !== "stdin" && "argv" in inner) run(inner.argv, input, depth + 1);
      else readApart(inner === "stdin" ? input : inner.source, name === "trap", depth + 1);
      if (reason !== undefined) return;
    }
  };

  const inputOf = ({ redirects }: Command): string => {
    const last = redirects.findLast(({ operator }) => operator.startsWith("<"));
    if (last?.type === "HereString" && last.target) return wordsOf(last.target).join(" ");
    if (last?.type !== "HereDoc") return UNKNOWN;
    return (last.body.parts ?? []).every(({ type }) => type === "Literal") ? last.body.text : UNKNOWN;
  };

  const redirect = ({ operator, target }: Redirect) => {
    const words = target === undefined ? [] : wordsOf(target);
    spendOn(words);
    for (const word of words) {
      if (operator.endsWith("&") && /^(\d+-?|-)$/.test(word)) continue;
      flag(judgeMention(word, shell) ?? (operator.includes(">") ? judgeWrite(word, shell) : undefined));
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
      const before = shell;
      visit(link, depth);
      if (index === 0) always = followed.length;
      if (!needsEach) keepFollowing(always);
      moved ||= shell.cwd !== before.cwd;
      if (needsEach && nameOf(link) === "cd") moveTo(shell.cwd, before.certain);
    }
    keepFollowing(always);
    if (moved) moveTo(shell.cwd, false);
  };

  /** Reads a short loop once for each of its values. */
  const visitLoop = (loop: For, depth: number) => {
    const values = loop.wordlist?.flatMap(wordsOf) ?? [];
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
    spend(ITEM_WORK);
    flag(judgeShape(node, spend));
    const [{ cwd, certain }, count] = [shell, followed.length];
    nesting += 1;
    if (node.type === "AndOr") visitChain(node, depth);
    else if (node.type === "For") visitLoop(node, depth);
    else visitChildren(node, depth);
    if (node.type === "Subshell" || node.type === "CommandExpansion" || node.type === "Pipeline") moveTo(cwd, certain);
    if (node.type === "Assignment") variables.delete(node.name);
    if (node.type === "Redirect") redirect(node);
    if (node.type === "Command" && node.name !== undefined) {
      run([node.name, ...node.args].flatMap(wordsOf), inputOf(node), depth);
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

  const read = (source: string, depth: number): void => {
    if (isDynamic(source)) return flag("it runs shell code that is known only when it runs");
    spend(source.length);
    if (reason === undefined) visit(parse(source.replaceAll(WILDCARD, "*")), depth);
  };

  moveTo(policy.workdir, true);
  read(command, 0);
  return reason;
};

/**
 * Why a shell command is flagged, or `undefined`. It looks for mistakes that are hard to undo, and for commands that
 * cannot be read. It does not see into scripts or interpreters: the sandbox is what confines a command.
 */
export const checkCommand: typeof judgeCommand = (command, ...rest) => {
  const judge = () => judgeCommand(command, ...rest);
  if (command.length <= QUICK_CHARS) return judge();
  try {
    // The parser takes seconds over thousands of open substitutions or here-documents, and only this can stop it.
    return runInNewContext("judge()", { judge }, { timeout: MAX_CHECK_MS }) as string | undefined;
  } catch (error) {
    if (at(error, "code") === "ERR_SCRIPT_EXECUTION_TIMEOUT") return TOO_LARGE;
    throw error;
  }
};
