import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import type { SessionEvent } from "../../domain/session/events.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import type { SessionSummary } from "../../domain/session/summary.ts";
import { NodeHost } from "../../wiring/host.ts";
import type { FlagsOf } from "./commands.ts";
import { errorLine, EXIT, Quit } from "./exit.ts";
import { brief, costOf, spendOf, table } from "./lines.ts";
import { answerPrinter, narrator, type Printer } from "./printer.ts";
import { screen } from "./screen.ts";
import { existingStoreLayer } from "./store.ts";

const inStore = <A, E>(effect: Effect.Effect<A, E, Transcripts>, { store }: Pick<FlagsOf<"list">, "store">) =>
  Effect.provide(effect, Layer.provide(Transcripts.layer, [existingStoreLayer(store), NodeHost.layer]));

const HEADINGS = ["ID", "UPDATED", "BACKEND", "TURNS", "COST", "TITLE"];

const rowOf = (session: SessionSummary): ReadonlyArray<string> => [
  session.sessionId,
  session.updatedAt.replace(/\.\d+Z$/, "Z"),
  brief(session.backend),
  String(session.turns),
  costOf(session),
  brief(session.title ?? "", 60),
];

/** `turnwise sessions list`. A damaged session is named, and does not hide the others. */
export const list = Effect.fnUntraced(function* ({ json }: FlagsOf<"list">) {
  const { sessions, unreadable } = yield* (yield* Transcripts).page();
  const damaged = unreadable.length > 0;
  for (const { error } of unreadable) screen.note(errorLine(error));

  if (json) for (const session of sessions) screen.json(session);
  else if (sessions.length > 0) for (const row of table([HEADINGS, ...sessions.map(rowOf)])) screen.print([row]);
  else if (!damaged) screen.note(["There are no sessions."]);
  if (damaged) return yield* new Quit({ exitCode: EXIT.failed });
}, inStore);

const transcriptPrinter = (): Printer => {
  const answer = answerPrinter(screen);
  const narrate = narrator((line) => screen.print(line));
  const said = (text: string): void => {
    for (const line of text.split(/\r?\n/)) screen.print([["bold", `> ${line}`]]);
  };
  return (event) => {
    if (event.type === "turn_start") {
      screen.print([]);
      said(event.prompt);
    }
    if (event.type === "steer") said(event.text);
    // The narration breaks the line here, so a retry is printed whole.
    if (event.type !== "stream_reset") answer(event);
    narrate(event);
  };
};

/** `turnwise sessions show`. */
export const show = Effect.fnUntraced(function* ({ id, json }: FlagsOf<"show">) {
  const transcripts = yield* Transcripts;
  const print = json ? (event: SessionEvent) => screen.json(event) : transcriptPrinter();
  if (!json) {
    const session = yield* transcripts.describe(id);
    screen.print([["bold", id], ` · ${session.backend} · ${spendOf(session)}`], [["dim", session.workdir ?? ""]]);
  }
  yield* Stream.runForEach(transcripts.events(id), (event) =>
    Effect.andThen(
      Effect.sync(() => print(event)),
      screen.drained,
    ),
  );
  screen.endLine();
}, inStore);

/** `turnwise sessions delete`. */
export const remove = Effect.fnUntraced(function* ({ id }: FlagsOf<"delete">) {
  yield* (yield* Transcripts).delete(id);
  screen.note([`Deleted ${id}.`]);
}, inStore);
