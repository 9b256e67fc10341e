import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type { SessionOptions } from "../../domain/session/options.ts";
import { Workspace } from "../../ports/Workspace.ts";
import { Sessions } from "../../services/sessions/Sessions.ts";
import { Transcripts } from "../../services/transcripts/Transcripts.ts";
import { backendOf, type Extras } from "./backend.ts";
import { type Choice, choose, namesBackend } from "./choice.ts";
import { UsageError } from "./exit.ts";
import { fullId, latestIn } from "./find.ts";
import type { ResumeFlags } from "./flags.ts";
import { hostLayer } from "./host.ts";
import { canAsk } from "./keyboard.ts";
import { storedChoice, writeNote } from "./notes.ts";
import { limitsOf, type Options } from "./options.ts";
import { whileShowing } from "./progress.ts";
import { screen } from "./screen.ts";
import { storeLayer } from "./store.ts";

/** This machine, and the store that the options name. */
export const machineLayer = ({ store }: Options) =>
  Layer.provideMerge(Transcripts.layer, Layer.merge(storeLayer(store), hostLayer));

/** Whether the flags ask for a stored session. */
export const resumes = (flags: ResumeFlags): boolean => flags.continue || flags.resume !== undefined;

const findStored = Effect.fnUntraced(function* (flags: ResumeFlags, workdir: string) {
  if (flags.resume === undefined) {
    return flags.continue ? yield* latestIn(yield* (yield* Workspace).open(workdir)) : undefined;
  }
  if (flags.continue) return yield* new UsageError({ message: "Give either --continue or --resume." });
  return yield* (yield* Transcripts).describe(yield* fullId(flags.resume));
});

/** Settles which session is meant, and on what it runs. Nothing is started until `open`. */
export const findSession = Effect.fnUntraced(function* (options: Options, resume: ResumeFlags) {
  const { flags } = options;
  // A mistake in the flags comes out before a store is made.
  const named = namesBackend(flags) || !resumes(resume) ? yield* choose(options) : undefined;
  const machine = yield* Layer.build(machineLayer(options));
  const here = flags.workdir ?? process.cwd();
  const stored = yield* Effect.provideContext(findStored(resume, here), machine);
  const choice: Choice =
    named ?? (yield* choose(options, stored && (yield* Effect.provideContext(storedChoice(stored, options), machine))));

  const open = Effect.fnUntraced(
    function* (own: Partial<SessionOptions>, extras: Extras = {}) {
      const backend = yield* backendOf(options, choice);
      const layer = Layer.provide(Sessions.layer, backend({ askUser: canAsk(), ...extras }));
      const sessions = Context.get(yield* Layer.build(layer), Sessions);
      // The conversation is about the files where it began, wherever the command is typed now.
      const workdir = flags.workdir ?? stored?.workdir ?? here;
      if (workdir !== here) screen.note([["dim", `Resuming in ${workdir}`]]);
      const all = { ...limitsOf(options), workdir, ...own };
      const session = yield* stored ? sessions.resume(stored.sessionId, all) : sessions.create(all);
      yield* writeNote(session.id, { ...choice, model: session.backend.model });
      return session;
    },
    Effect.provideContext(machine),
    whileShowing(() => "starting"),
  );
  return { choice, machine, open };
});
