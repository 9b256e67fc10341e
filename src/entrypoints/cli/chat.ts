import { createInterface } from "node:readline";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import type { Session } from "../../services/sessions/Session.ts";
import { backendOf } from "./backend.ts";
import type { FlagsOf } from "./commands.ts";
import { EXIT, exitCodeOf, Quit } from "./exit.ts";
import { canAsk, takeKeyboard } from "./keyboard.ts";
import { spendOf } from "./lines.ts";
import { openSession } from "./open.ts";
import { atKeyboard, nobody, unattended } from "./person.ts";
import { turnPrinter } from "./printer.ts";
import { screen } from "./screen.ts";
import { showTurn } from "./turn.ts";

const interrupted = (): Quit => new Quit({ exitCode: exitCodeOf("SIGINT") });

/** How long a second Ctrl-C waits for an agent that has not obeyed the first. The agent does not outlive the process. */
const PATIENCE_MS = 1500;

const onTerminal = Effect.fnUntraced(function* (session: Session) {
  const quit = yield* Deferred.make<never, Quit>();
  let cancelled = false;
  const interrupt = (): void => {
    if (cancelled) {
      Deferred.doneUnsafe(quit, interrupted());
      setTimeout(() => process.exit(exitCodeOf("SIGINT")), PATIENCE_MS);
    }
    cancelled = true;
    Effect.runSync(session.cancel);
  };
  const keyboard = yield* takeKeyboard(interrupt);
  const person = atKeyboard(keyboard, interrupt);

  const converse = Effect.gen(function* () {
    while (true) {
      screen.note([]);
      const typed = yield* keyboard.message([["bold", "> "]]);
      if (typed === "end") return;
      if (typed === "interrupt") return yield* interrupted();
      cancelled = false;
      if (typed.text.trim() !== "") yield* showTurn(session, typed.text, turnPrinter(screen), person);
    }
  });
  screen.note([["dim", "Ctrl-C cancels a turn, and again quits."]]);
  yield* Effect.raceFirst(converse, Deferred.await(quit));
}, Effect.scoped);

/** Each line is a turn. Nobody sees a failure and reacts, so the first one ends the chat. */
const fromPipe = (session: Session) =>
  Stream.fromAsyncIterable(createInterface({ input: process.stdin }), () => new Quit({ exitCode: EXIT.failed })).pipe(
    Stream.map((line) => line.trim()),
    Stream.filter((line) => line !== ""),
    Stream.mapEffect((line) => showTurn(session, line, turnPrinter(screen), nobody)),
    Stream.runForEach(({ status }) => (status === "completed" ? Effect.void : new Quit({ exitCode: EXIT.failed }))),
  );

/** `turnwise chat`. */
export const chat = Effect.fnUntraced(function* (flags: FlagsOf<"chat">) {
  const session = yield* openSession(yield* backendOf(flags), flags, unattended(flags.profile));
  screen.note([["bold", flags.agent ?? flags.model ?? ""], ` · profile ${flags.profile}`]);
  process.once("exit", () =>
    screen.note([["dim", `In all: ${spendOf(session.spent)}`]], [["dim", `Continue with --resume ${session.id}`]]),
  );
  yield* canAsk() ? onTerminal(session) : fromPipe(session);
}, Effect.scoped);
