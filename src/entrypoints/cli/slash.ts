// The commands of a chat.
import * as Effect from "effect/Effect";
import * as Schedule from "effect/Schedule";
import type { TurnwiseError } from "../../domain/errors.ts";
import { PresetName } from "../../adapters/acp/options.ts";
import type { Session } from "../../services/sessions/Session.ts";
import type { HostServices } from "../../wiring/host.ts";
import { backendOf, type Extras, modelsOf } from "./backend.ts";
import { type Choice, configured, isSameAgent, labelOf, modelVariable } from "./choice.ts";
import { EXIT, Quit, UsageError, warn } from "./exit.ts";
import type { Grants } from "./grants.ts";
import { brief, spendOf, table } from "./lines.ts";
import { writeNote } from "./notes.ts";
import type { Options } from "./options.ts";
import { whileShowing } from "./progress.ts";
import { screen } from "./screen.ts";

/** What the commands work on. */
export interface Chat {
  readonly session: Session;
  readonly options: Options;
  readonly extras: Extras;
  readonly grants: Grants;
  /** The backend in use, and then those that this chat has left. */
  readonly choices: [Choice, ...Array<Choice>];
}

interface SlashCommand {
  /** Its arguments, as the help shows them. */
  readonly takes: ReadonlyArray<string>;
  readonly does: string;
  readonly run: (
    chat: Chat,
    ...args: Array<string>
  ) => Effect.Effect<void, TurnwiseError | UsageError | Quit, HostServices>;
}

const NATIVE = "native";
const MAX_MODELS = 20;

const say = (...lines: ReadonlyArray<string>): Effect.Effect<void> =>
  Effect.sync(() => screen.note(...lines.map((line) => [line])));

const indented = (rows: ReadonlyArray<ReadonlyArray<string>>) => table(rows).map((row) => `  ${row}`);

/** The backend in use, with the model that it has now. */
const inUse = ({ choices, session }: Chat): Choice => ({ ...choices[0], model: session.backend.model });

const describe = (choice: Choice): string =>
  choice.agent !== undefined && choice.model !== undefined ? `${choice.agent} (${choice.model})` : labelOf(choice);

/** An agent lists its commands just after it has opened, and a line from a pipe can be quicker. */
const agentCommands = (session: Session) =>
  Effect.sync(() => (session.backend.kind === NATIVE ? [] : session.backend.commands)).pipe(
    Effect.repeat({ until: (commands) => commands !== undefined, schedule: Schedule.spaced(50), times: 20 }),
    Effect.map((commands) => commands ?? []),
  );

const help = Effect.fnUntraced(function* ({ session }: Chat) {
  const own = Array.from(COMMANDS, ([name, { takes, does }]) => [[`/${name}`, ...takes].join(" "), does]);
  yield* say(...indented(own), "To send a message that looks like a command, start it with a space.");
  const theirs = (yield* agentCommands(session)).map(({ name, description }) => [
    `${COMMANDS.has(name) ? "␣" : ""}/${brief(name, 40)}`,
    brief(description, 70),
  ]);
  if (theirs.length > 0) yield* say("", "The agent's own:", ...indented(theirs));
});

const model = Effect.fnUntraced(function* (chat: Chat, wanted?: string) {
  const { session } = chat;
  if (wanted !== undefined) {
    yield* session.configure({ model: wanted });
    yield* writeNote(session.id, inUse(chat));
  }
  const { model: current, models = modelsOf(inUse(chat)) ?? [], kind, capabilities } = session.backend;
  yield* say(current === undefined ? "The agent does not say which model it uses." : `The model is ${current}.`);
  if (wanted !== undefined) {
    if (kind === NATIVE && !capabilities.cost) warn("It has no known price. If that is a surprise, check its name.");
    return;
  }
  const others = models.filter((name) => name !== current).map((name) => `  ${brief(name)}`);
  const more = others.splice(MAX_MODELS).length;
  if (others.length > 0)
    yield* say("/model NAME changes it, to one such as:", ...others, ...(more ? [`  … and ${more} more`] : []));
});

const agent = Effect.fnUntraced(function* (chat: Chat, name?: string, wanted?: string) {
  const { session, options, choices } = chat;
  const from = inUse(chat);
  if (name === undefined) {
    return yield* say(
      `This session is on ${describe(from)}.`,
      ...indented([
        ["/agent NAME [MODEL]", `Hand it to ${PresetName.literals.join(", ")} or a path`],
        [`/agent ${NATIVE} PROVIDER/MODEL`, "Hand it to a model in turnwise's own loop"],
      ]),
    );
  }
  const next = name === NATIVE ? undefined : name;
  if (isSameAgent(next, from.agent)) {
    return yield* new UsageError({ message: `This session is on ${name} already. /model changes its model.` });
  }
  // One agent's arguments and variables never go to another.
  const earlier = choices.find((choice) => isSameAgent(next, choice.agent));
  const known = earlier ?? configured(next, options.config);
  const byVariable = next === undefined && earlier === undefined ? modelVariable() : undefined;
  const to: Choice = { ...known, model: wanted ?? byVariable ?? known.model, baseUrls: from.baseUrls };
  if ((to.agent ?? to.model) === undefined) {
    return yield* new UsageError({ message: `Name the model too: /agent ${NATIVE} PROVIDER/MODEL.` });
  }
  const backend = yield* backendOf(options, to);
  const settle = Effect.suspend(() => {
    choices.splice(0, 1, to, from);
    chat.grants.clear();
    return writeNote(session.id, inUse(chat));
  });
  const before = session.backend.kind;
  // Ctrl-C can come after the switch, while the old backend closes.
  yield* session.handOff(backend(chat.extras)).pipe(
    Effect.onExit(({ _tag }) => (_tag === "Success" || session.backend.kind !== before ? settle : Effect.void)),
    whileShowing(() => "starting"),
  );
  yield* say(`Handed to ${describe(inUse(chat))}. It will get a digest of the conversation.`);
});

/** What a session has spent. A turn that is still running has no `lastTurn`, but has given the session its title. */
export const totalOf = ({ title, spent }: Session): string =>
  title === undefined ? "No turn yet" : `In all: ${spendOf(spent)}`;

const cost = ({ session, options: { budget } }: Chat): Effect.Effect<void> =>
  say(totalOf(session) + (budget ? ` · limit $${budget.maxCostUsd}` : ""));

const COMMANDS: ReadonlyMap<string, SlashCommand> = new Map<string, SlashCommand>([
  ["help", { takes: [], does: "List the commands", run: help }],
  ["model", { takes: ["[NAME]"], does: "Show the model, or change it", run: model }],
  ["agent", { takes: ["[NAME", "[MODEL]]"], does: "Show the backend, or hand the session to another", run: agent }],
  ["cost", { takes: [], does: "Show what the session has spent", run: cost }],
  ["exit", { takes: [], does: "Leave, as Ctrl-D does", run: () => new Quit({ exitCode: EXIT.completed }) }],
]);

/** A slash and one word. A path such as /etc/hosts has a second slash, and is not one. */
const COMMAND = /^\/([^\s/]*)(?:\s+([^]*))?$/;

/** Runs a line that is one of our commands. It gives any other back, as the message to send. */
export const interpret = Effect.fnUntraced(function* (chat: Chat, line: string) {
  const [, name, rest = ""] = COMMAND.exec(line) ?? [];
  if (name === undefined) return line.replace(/^ (?=\/)/, "");
  const command = COMMANDS.get(name);
  if (command === undefined) {
    if ((yield* agentCommands(chat.session)).some((offered) => offered.name === name)) return line;
    return yield* new UsageError({
      message: `There is no command /${brief(name, 40)}. See /help, or start with a space to send this as a message.`,
    });
  }
  const args = rest.split(/\s+/).filter((word) => word !== "");
  if (args.length > command.takes.length) {
    return yield* new UsageError({ message: `Too many words. Write ${[`/${name}`, ...command.takes].join(" ")}` });
  }
  yield* command.run(chat, ...args);
  return undefined;
});
