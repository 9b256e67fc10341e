import * as Schema from "effect/Schema";
import { shellWord } from "../../../domain/processes.ts";
import type { Command } from "../../../ports/AgentRuntime.ts";
import { Count, nullish, SystemText } from "./method.ts";

const Variable = Schema.Struct({
  name: Schema.String.check(Schema.isPattern(/^[A-Za-z_]\w*$/, { expected: "a variable's name" })),
  value: SystemText,
});

/** What we use of `terminal/create`. */
export const TerminalRequest = Schema.Struct({
  command: SystemText.check(Schema.isNonEmpty()),
  args: nullish(Schema.Array(SystemText)),
  env: nullish(Schema.Array(Variable)),
  cwd: nullish(SystemText),
  outputByteLimit: nullish(Count),
});
export type TerminalRequest = typeof TerminalRequest.Type;

const quote = (word: string, plain = /^[\w@%+=:,./-]+$/): string => (plain.test(word) ? word : shellWord(word));

const exports = ({ env }: TerminalRequest): string =>
  env?.length ? `export ${env.map(({ name, value }) => `${name}=${quote(value)}`).join(" ")} && ` : "";

/**
 * The request as a line of shell. A variable such as `NODE_OPTIONS` can make any program run other code, so variables
 * come first, as a command of their own: the person sees them, and no allow rule on a title vouches for them.
 */
export const commandLine = (request: TerminalRequest): string => {
  const { command, args } = request;
  // Unquoted, a program with `=` in its name would read as an assignment.
  const line = args?.length ? [quote(command, /^[\w@%+:,./-]+$/), ...args.map((arg) => quote(arg))].join(" ") : command;
  return exports(request) + line;
};

/** Where a terminal's command runs. */
export interface TerminalContext {
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  readonly sandboxed: boolean;
  readonly windows: boolean;
}

/** What to start. Without `args` the command is a line for a shell; with them, every word is literal. */
export const toCommand = (request: TerminalRequest, { cwd, env, sandboxed, windows }: TerminalContext): Command => {
  const shell = windows
    ? { command: "cmd.exe", args: ["/d", "/s", "/c", request.command] }
    : { command: "/bin/sh", args: ["-c", request.command] };
  const { command, args } = request.args?.length ? { command: request.command, args: request.args } : shell;
  if (sandboxed && request.env?.length) {
    // Set inside the sandbox: on the program that starts it, a variable such as `LD_PRELOAD` would act outside.
    return { command: "/bin/sh", args: ["-c", `${exports(request)}exec "$@"`, "sh", command, ...args], cwd, env };
  }
  const variables = Object.fromEntries((request.env ?? []).map(({ name, value }) => [name, value]));
  return { command, args, cwd, env: { ...env, ...variables } };
};
