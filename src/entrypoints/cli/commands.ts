import * as Argument from "effect/cli/Argument";
import * as Command from "effect/cli/Command";
import * as Flag from "effect/cli/Flag";
import type * as Effect from "effect/Effect";
import { common, option, resuming, serving, store, toggle } from "./flags.ts";

const id = Argument.String("id").pipe(Argument.withDescription("The session's id"));
const json = toggle("json", "Print JSON Lines");

const parameters = {
  run: {
    prompt: Argument.String("prompt").pipe(
      Argument.withDescription("What the agent should do; standard input if left out"),
      Argument.withDefault(undefined),
    ),
    ...common,
    ...resuming,
    stdin: toggle("stdin", "Add standard input to the prompt argument"),
    json: toggle("json", "Print the events as JSON Lines"),
    answerOnly: toggle("answer-only", "Print only the final answer, once the turn has completed"),
    outputSchema: option(Flag.String("output-schema"), "FILE", "Print the answer as JSON that fits this JSON Schema"),
    workflow: option(Flag.String("workflow"), "FILE", "Run a JSON workflow, with the prompt as its input"),
  },
  chat: { ...common, ...resuming },
  list: { store, json },
  show: { id, store, json },
  delete: { id, store },
  doctor: { json: toggle("json", "Print the findings as JSON") },
  acp: common,
  serve: { ...common, ...serving },
};

type Name = keyof typeof parameters;

/** What was typed for a command. */
export type FlagsOf<N extends Name> = Command.Command.Config.Infer<(typeof parameters)[N]>;

/** A command and what was typed for it. It is plain data, since it passes from one bundle to another. */
export type Invocation = { [N in Name]: { readonly command: N } & FlagsOf<N> }[Name];

/** The whole command line. Each command hands its invocation to `accept`. */
export const grammar = (accept: (invocation: Invocation) => Effect.Effect<void>) => {
  const command = <N extends Name>(name: N, description: string) =>
    Command.make(name, parameters[name], (flags) => accept({ command: name, ...(flags as object) } as Invocation)).pipe(
      Command.withDescription(description),
    );

  return Command.make("turnwise").pipe(
    Command.withDescription("Run a coding agent: an ACP agent, or a model in turnwise's own loop"),
    Command.withSubcommands([
      command("run", "Run one turn: the answer on standard output, the rest on standard error").pipe(
        Command.withExamples([
          { command: 'turnwise run --agent claude "Fix the failing test"' },
          { command: 'git diff | turnwise run --model anthropic/claude-sonnet-4-6 --stdin "Review this"' },
        ]),
      ),
      command("chat", "Talk to an agent, and approve what it does"),
      Command.make("sessions").pipe(
        Command.withDescription("List, show and delete stored sessions"),
        Command.withSubcommands([
          command("list", "List the sessions, latest first"),
          command("show", "Print a session's transcript"),
          command("delete", "Delete a session's transcript"),
        ]),
      ),
      command("doctor", "Say which agents launch, whether the sandbox works, and which providers have a key"),
      command("acp", "Be an ACP agent on standard input and output, for an editor"),
      command("serve", "Serve sessions over HTTP, to holders of the token in TURNWISE_TOKEN"),
    ]),
  );
};
