import * as Effect from "effect/Effect";
import { labelOf, namesBackend } from "./choice.ts";
import type { FlagsOf } from "./commands.ts";
import { watchEdits } from "./edits.ts";
import { UsageError } from "./exit.ts";
import { copyHints } from "./hints.ts";
import { findSession, resumes } from "./open.ts";
import { optionsOf } from "./options.ts";
import { readOutputSchema } from "./outputSchema.ts";
import { caller, unattended } from "./person.ts";
import { answerPrinter, eventPrinter, type Printer, turnPrinter } from "./printer.ts";
import { promptOf } from "./prompt.ts";
import { screen } from "./screen.ts";
import { checkEnd, showTurn } from "./turn.ts";

type Flags = FlagsOf<"run">;

/** What goes to standard output. An answer that waits for the turn's end is printed whole or not at all. */
const resultPrinter = ({ json, answerOnly, outputSchema }: Flags): Printer => {
  if (json) return (event) => (!answerOnly || event.type === "turn_end" ? eventPrinter(screen)(event) : undefined);
  if (!answerOnly && outputSchema === undefined) return answerPrinter(screen);
  return (event) => {
    if (event.type !== "turn_end" || event.status !== "completed") return;
    if (outputSchema !== undefined) return screen.json(event.value ?? null);
    screen.answer(event.answer ?? "");
    screen.endLine();
  };
};

const workflow = Effect.fnUntraced(function* (file: string, flags: Flags) {
  if (resumes(flags)) return yield* new UsageError({ message: "A workflow cannot be resumed." });
  if (flags.isolate) return yield* new UsageError({ message: "--isolate is for one session, not a workflow." });
  if (flags.answerOnly || flags.outputSchema !== undefined) {
    return yield* new UsageError({
      message: '--answer-only and --output-schema are for one turn. In a workflow, give the last step an "output".',
    });
  }
  const { runWorkflow } = yield* Effect.promise(() => import("./workflow.ts"));
  return yield* runWorkflow(file, flags);
});

/** `turnwise run`. */
export const run = Effect.fnUntraced(function* (flags: Flags) {
  if (flags.workflow !== undefined) return yield* workflow(flags.workflow, flags);
  const options = yield* optionsOf(flags);
  const { choice, open } = yield* findSession(options, flags);
  const send =
    flags.outputSchema === undefined ? {} : { output: yield* readOutputSchema(flags.outputSchema), repairs: 1 };
  const prompt = yield* promptOf(flags);
  const { session, source } = yield* open(unattended(options.profile));
  const unnamed = namesBackend(flags) ? "" : ` · ${labelOf(choice)} · profile ${options.profile}`;
  screen.note([["dim", `session ${session.id}${unnamed}`]]);

  const [print, edits] = [turnPrinter(screen, resultPrinter(flags)), watchEdits()];
  const show: Printer = (event) => {
    print(event);
    edits.see(event);
  };
  // A turn that fails or is interrupted leaves its copy too.
  if (session.workdir !== source)
    yield* Effect.addFinalizer(() => Effect.sync(() => screen.note(...copyHints(flags, session.id, session.workdir))));
  const end = yield* showTurn(session, prompt, show, caller, send);
  edits.report();
  yield* checkEnd(end);
}, Effect.scoped);
