// The commands of a chat that show and move what it changed.
import * as Effect from "effect/Effect";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { RewindOptions } from "../../domain/changes/checkpoint.ts";
import type { Session } from "../../services/sessions/Session.ts";
import { appliedLines, changedLine, historyLines, patchLines, rewoundLines } from "./changes.ts";
import { UsageError } from "./exit.ts";
import { shortId } from "./find.ts";
import { commandOf, conflictHint, inCopy } from "./hints.ts";
import { historyOf, lastUndoIn, nameOf, pointIn, remainingIn } from "./history.ts";
import { brief } from "./lines.ts";
import { whileShowing } from "./progress.ts";
import { screen } from "./screen.ts";
import { type Chat, noteBackend } from "./state.ts";
import { isGoneFrom, warnOfGaps } from "./stored.ts";

const historyIn = (session: Session) => Effect.map(Stream.runCollect(session.events()), historyOf);

const needCheckpoints = ({ noCheckpoints }: Chat, advice = ""): Effect.Effect<void, UsageError> =>
  noCheckpoints === undefined
    ? Effect.void
    : new UsageError({ message: `This chat has no checkpoints. ${noCheckpoints}${advice}` });

const checkWord = (word: string | undefined, command: string, ...known: ReadonlyArray<string>) =>
  word === undefined || known.includes(word)
    ? Effect.void
    : new UsageError({ message: `${command} takes ${known.join(" or ")}, not "${brief(word, 40)}".` });

/** `/turns`. */
export const turns = Effect.fnUntraced(function* ({ session }: Chat) {
  const history = yield* historyIn(session);
  screen.note(...(history.length === 0 ? [["No turn yet."]] : historyLines(history)));
});

/** `/diff`. */
export const diff = Effect.fnUntraced(function* (chat: Chat, turn?: string) {
  yield* needCheckpoints(chat);
  const history = yield* historyIn(chat.session);
  const point = turn === undefined ? undefined : yield* pointIn(history, turn, "/turns.");
  const { files, patch } = yield* chat.session.diff({ turnId: point?.id });
  screen.note(...(files.length === 0 ? [["No file was changed."]] : [...patchLines(patch), ...changedLine(files)]));
  if (point === undefined && chat.session.workdir === chat.source) warnOfGaps(history);
});

/** One step back or forth: the command that takes it, where it goes, and what is said once it has. */
interface Step extends Pick<RewindOptions, "files" | "conversation"> {
  readonly command: "/undo" | "/redo";
  readonly to: string;
  readonly said: string;
}

/** The last step of a session, if it skipped files. `force` then finishes it, where it would otherwise take another. */
const unfinished = new WeakMap<Session, Step & { readonly rewindId: string | undefined }>();

const take = Effect.fnUntraced(function* (
  chat: Chat,
  { command, to, said, files, conversation }: Step,
  force: boolean,
) {
  const { session } = chat;
  const rewound = yield* session.rewind(to, { files, conversation, force }).pipe(
    Effect.mapError((error) =>
      error.detail === "missing"
        ? new UsageError({
            message: `That takes back a turn with no checkpoint, whose changes are not known. ${command} force leaves them in the files.`,
          })
        : error,
    ),
    whileShowing(() => "rewinding"),
  );
  unfinished.delete(session);
  if (rewound.skipped.length > 0 && !force) {
    const step = { command, to, files, conversation: false, rewindId: rewound.rewindId };
    unfinished.set(session, { ...step, said: `Finished the last ${command}.` });
  }
  const untouched = rewound.restored.length + rewound.skipped.length === 0 ? " No file was changed." : "";
  screen.note(
    [said + untouched],
    ...rewoundLines(rewound, force ? undefined : `${command} force`, isGoneFrom(session)),
  );
  if (command === "/undo") screen.note([["dim", "/redo brings it back."]]);
  // Ctrl-C must not part a change to the files from the word of it.
}, Effect.uninterruptible);

const leftOver = (session: Session, command: Step["command"], latest: string | undefined): Step | undefined => {
  const step = unfinished.get(session);
  return step?.command === command && step.rewindId === latest ? step : undefined;
};

/** `/undo`. */
export const undo = Effect.fnUntraced(function* (chat: Chat, word?: string) {
  yield* checkWord(word, "/undo", "force", "conversation");
  const [force, files] = [word === "force", word !== "conversation"];
  if (files) yield* needCheckpoints(chat, " /undo conversation takes back a turn and leaves the files.");
  const history = yield* historyIn(chat.session);
  const left = force ? leftOver(chat.session, "/undo", history.at(-1)?.id) : undefined;
  if (left !== undefined) return yield* take(chat, left, force);
  const turn = remainingIn(history).at(-1);
  if (turn === undefined) return yield* new UsageError({ message: "There is no turn to undo." });
  yield* take(chat, { command: "/undo", to: turn.id, said: `Undid ${nameOf(turn)}.`, files }, force);
});

/** `/redo`. */
export const redo = Effect.fnUntraced(function* (chat: Chat, word?: string) {
  yield* checkWord(word, "/redo", "force");
  const force = word === "force";
  const history = yield* historyIn(chat.session);
  const left = force ? leftOver(chat.session, "/redo", history.at(-1)?.id) : undefined;
  if (left !== undefined) return yield* take(chat, left, force);
  const last = lastUndoIn(history);
  if (last === undefined) return yield* new UsageError({ message: "Nothing has been undone since the last turn." });
  const { id: to, before, files, conversation } = last;
  if (files) yield* needCheckpoints(chat);
  const turn = history.find(({ id }) => id === before);
  const said = `Brought back ${turn?.type === "turn" ? `"${brief(turn.prompt, 50)}"` : "the turn"}.`;
  yield* take(chat, { command: "/redo", to, said, files, conversation }, force);
});

/** `/fork`. The chat goes on in the fork, and closes the session that it leaves, so that another terminal can have it. */
export const fork = Effect.fnUntraced(function* (chat: Chat, word?: string) {
  yield* checkWord(word, "/fork", "isolate");
  const { session: parent, options } = chat;
  const moveTo = Effect.fnUntraced(function* (session: Session) {
    const isolated = session.workdir !== chat.source;
    [chat.session, chat.isFork, chat.hasTurn] = [session, true, false];
    if (isolated) chat.noCheckpoints = undefined;
    chat.grants.clear();
    yield* noteBackend(chat);
    yield* parent.close;
    const last = (yield* Stream.runCollect(session.events())).findLast((event) => event.type === "fork");
    screen.note(
      [`This chat is now in a fork, ${shortId(session.id)}.`],
      ...(isolated
        ? inCopy(session.workdir)
        : [["It works on the same files. /fork isolate makes a fork with its own."]]),
      ...(last?.exact ? [] : [["The agent starts afresh, from a digest of the conversation."]]),
      ...(options.budget ? [[`A fork is a new session, so it has a new limit of $${options.budget.maxCostUsd}.`]] : []),
      [["dim", `To go back: ${commandOf(options.flags, "chat --resume", shortId(parent.id))}`]],
    );
  });
  const forking = Scope.provide(parent.fork({ isolate: word === "isolate" || undefined }), chat.scope);
  yield* Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(restore(whileShowing(() => "forking")(forking)), moveTo),
  );
});

/** `/apply`. */
export const apply = Effect.fnUntraced(function* ({ session, source }: Chat) {
  if (session.workdir === source) {
    return yield* new UsageError({
      message: "This chat works on your files themselves. /apply is for a copy, from --isolate or /fork isolate.",
    });
  }
  const result = yield* session.apply();
  screen.note(...appliedLines(result, source, isGoneFrom(session)));
  if (result.conflicts.length === 0) return;
  screen.note(conflictHint);
  return yield* new UsageError({ message: `The work stays in ${session.workdir}` });
}, Effect.uninterruptible);
