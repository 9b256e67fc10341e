import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import type * as Layer from "effect/Layer";
import { Scope } from "effect/Scope";
import type { TurnwiseError } from "../domain/errors.ts";
import type { EmbedderTool, Needs, ToolNeeds } from "../domain/session/tools.ts";
import type { AgentBackend } from "../ports/AgentBackend.ts";
import { Copies } from "../ports/Copies.ts";
import type { TranscriptStore } from "../ports/TranscriptStore.ts";
import { type Backends, raceBackends, type RaceBasics, type RaceHooks } from "../services/changes/bestOf.ts";
import type { Race, RaceHost } from "../services/changes/race.ts";
import type { Session } from "../services/sessions/Session.ts";
import type { HostServices } from "./host.ts";

/** A race's side of this host. The code that runs a command loads with the first check. */
export const raceHostOf = (host: Context.Context<HostServices>): RaceHost => ({
  copies: Context.getOrUndefined(host, Copies),
  prepareCommand: (check, confines) =>
    Effect.promise(() => import("./check.ts")).pipe(
      Effect.flatMap(({ prepareCommand }) => prepareCommand(check, confines)),
      Effect.provideContext(Context.omit(Scope)(host)),
    ),
});

/** `bestOf`, with each session in the form that `present` gives it. */
export const bestOfAs = <S>(options: unknown, present: (session: Session) => S) =>
  Effect.contextWith((host: Context.Context<HostServices>) => raceBackends(options, { ...raceHostOf(host), present }));

/**
 * Gives one prompt to several backends at once, each in its own copy of the workdir, then checks the attempts and picks a
 * winner. Their sessions close with the scope. It fails only if no attempt could begin, and interrupting it stops them all.
 *
 * @example
 * ```ts
 * import { Console, Effect } from "effect";
 * import { bestOf } from "turnwise/effect";
 * import { MemoryHost, MemoryStore, scriptedModelBackend } from "turnwise/testing";
 *
 * const writing = (content: string) =>
 *   scriptedModelBackend([{ tool: { name: "Write", input: { file_path: "NOTES.md", content } } }, "Done."]);
 *
 * const program = Effect.gen(function* () {
 *   const backends = { wordy: writing("One.\nTwo.\n"), brief: writing("One.\n") };
 *   const { winner } = yield* bestOf({ prompt: "Take notes", workdir: "/project", profile: "full", backends });
 *   if (winner) yield* Console.log(winner.label, (yield* winner.session.apply()).applied[0]); // => brief NOTES.md
 * });
 * await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide([MemoryHost.layer, MemoryStore.layer])));
 * ```
 */
export const bestOf = <
  Backend extends Layer.Layer<AgentBackend, unknown, unknown>,
  Tool extends EmbedderTool<unknown, unknown> = never,
  Checks = never,
  Picks = never,
  Events = never,
  Ends = never,
  Before = never,
  On = never,
  Asks = never,
>(
  options: RaceBasics &
    RaceHooks<Session, Checks, Picks, Events, Ends, Before, On, Asks> & {
      readonly backends: Backends<Backend>;
      readonly tools?: ReadonlyArray<Tool> | undefined;
    },
): Effect.Effect<
  Race,
  TurnwiseError,
  | Scope
  | HostServices
  | TranscriptStore
  | Layer.Services<Backend>
  | ToolNeeds<Tool>
  | Needs<Checks | Picks | Events | Ends | Before | On | Asks>
> => bestOfAs(options, (session) => session);
