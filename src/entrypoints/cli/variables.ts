// The variables of `--env` and `--agent-env`: NAME, or NAME=VALUE.
import * as Schema from "effect/Schema";

/** A variable as it is typed. The message leaves it out, since it may be a secret that has lost its name. */
export const VariableText = Schema.String.check(
  Schema.makeFilter((text) => /^[A-Za-z_][\w.-]*(=|$)/.test(text) || "Expected NAME or NAME=VALUE"),
);

/** A variable's name, and its value if one was typed. */
export const splitVariable = (typed: string): { readonly name: string; readonly value?: string } => {
  const at = typed.indexOf("=");
  return at === -1 ? { name: typed } : { name: typed.slice(0, at), value: typed.slice(at + 1) };
};

/** The variables with their values, which are this process's where none was typed. The last of a name wins. */
export const environmentOf = (typed: ReadonlyArray<string>): Readonly<Record<string, string | undefined>> =>
  Object.fromEntries(typed.map(splitVariable).map(({ name, value = process.env[name] }) => [name, value]));
