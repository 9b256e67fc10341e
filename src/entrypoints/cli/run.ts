import * as Effect from "effect/Effect";
import { backendOf } from "./backend.ts";
import type { FlagsOf } from "./commands.ts";
import { EXIT, Quit, UsageError } from "./exit.ts";
import { openSession } from "./open.ts";
import { caller, unattended } from "./person.ts";
import { turnPrinter } from "./printer.ts";
import { promptOf } from "./prompt.ts";
import { screen } from "./screen.ts";
import { showTurn } from "./turn.ts";

/** `turnwise run`. */
export const run = Effect.fnUntraced(function* (flags: FlagsOf<"run">) {
  if (flags.workflow !== undefined) {
    if (flags.resume !== undefined) return yield* new UsageError({ message: "A workflow cannot be resumed." });
    const { runWorkflow } = yield* Effect.promise(() => import("./workflow.ts"));
    return yield* runWorkflow(flags.workflow, flags);
  }
  const backend = yield* backendOf(flags);
  const prompt = yield* promptOf(flags);
  const session = yield* openSession(backend, flags, unattended(flags.profile));
  screen.note([["dim", `session ${session.id}`]]);
  const { status } = yield* showTurn(session, prompt, turnPrinter(screen, flags.json), caller);
  if (status !== "completed") return yield* new Quit({ exitCode: EXIT.failed });
}, Effect.scoped);
