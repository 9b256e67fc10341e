import * as CliConfig from "effect/cli/CliConfig";
import * as CliOutput from "effect/cli/CliOutput";
import * as Command from "effect/cli/Command";
import * as GlobalFlag from "effect/cli/GlobalFlag";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import { grammar, type Invocation } from "./commands.ts";
import { complain, EXIT, printFailure } from "./exit.ts";
import { screen } from "./screen.ts";
import { version } from "./version.ts";

/** effect/cli asks for these for its prompts and file flags. We use neither, and loading them would slow every start. */
const UNUSED = Context.empty() as Context.Context<Command.Environment>;

/** A mistake gets a line on standard error, where effect/cli would put the whole help on standard output. */
const presenter = (json: boolean): CliOutput.Presenter => ({
  present: (event) =>
    event._tag === "InvalidInvocation"
      ? Effect.sync(() => {
          for (const { message } of event.errors) complain(message);
          screen.note([`See ${event.commandPath.join(" ")} --help.`]);
          if (json) printFailure({ message: event.errors.map(({ message }) => message).join("\n") });
        })
      : CliOutput.defaultPresenter.present(event),
});

/** Whether JSON was asked for, among arguments that cannot be parsed. */
const wantsJson = (args: ReadonlyArray<string>): boolean =>
  args.find((arg) => arg === "--" || /^--json(=true)?$/.test(arg))?.startsWith("--json") ?? false;

/** Reads the arguments. Nothing is left to run after `--help`, `--version` or a mistake, which sets the exit code. */
export const parse = (args: ReadonlyArray<string>): Promise<Invocation | undefined> => {
  let invocation: Invocation | undefined;
  const turnwise = grammar((given) => Effect.sync(() => void (invocation = given)));
  return Command.runWith(turnwise, { version })(args).pipe(
    Effect.match({ onSuccess: () => invocation, onFailure: () => void (process.exitCode = EXIT.usage) }),
    Effect.provideService(CliOutput.Presenter, presenter(wantsJson(args))),
    Effect.provideService(CliConfig.CliConfig, {
      builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.Completions],
    }),
    Effect.provideContext(UNUSED),
    Effect.runPromise,
  );
};
