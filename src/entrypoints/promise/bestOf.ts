import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as ManagedRuntime from "effect/ManagedRuntime";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import { TurnCancelledError } from "../../domain/errors.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Backends, RaceBasics, RaceHooks } from "../../services/changes/bestOf.ts";
import type { Race } from "../../services/changes/race.ts";
import { bestOfAs } from "../../wiring/bestOf.ts";
import { type AgentSession, type Retain, type SessionBackend, toAgentSession } from "./AgentSession.ts";
import type { AgentSessionOptions } from "./sessions.ts";
import { onAbort, Signal } from "./signals.ts";
import { ExtraServices, slotsLayer } from "./slots.ts";
import { StoreInput, storeLayer } from "./stores.ts";

/** What `bestOf` takes. `R` is what its `services` provide. */
export interface BestOfOptions<R = never>
  extends
    RaceBasics,
    RaceHooks<AgentSession, NoInfer<R>>,
    Pick<AgentSessionOptions<R>, "transcriptStore" | "services" | "tools"> {
  readonly backends: Backends<SessionBackend>;
  /** Cancels the race, or closes it once it has ended. */
  readonly signal?: AbortSignal | undefined;
}

/** A race whose attempts have all ended. */
export interface AgentRace extends Race<AgentSession>, AsyncDisposable {
  /** Closes the attempts' sessions, and removes the copies that `keep` does not name. Transcripts stay in the store. */
  close(): Promise<void>;
}

const decodeWiring = decodeOptions(
  Schema.Struct({
    transcriptStore: StoreInput,
    services: Schema.optional(ExtraServices),
    signal: Schema.optional(Signal),
  }),
  "race options",
);

/**
 * Gives one prompt to several backends at once, each in its own copy of the workdir, then checks the attempts and picks a
 * winner. The workdir stays as it is until an attempt is applied. It rejects only if no attempt could begin.
 *
 * @example
 * ```ts
 * import { mkdtempSync } from "node:fs";
 * import { bestOf, createMemoryTranscriptStore } from "turnwise";
 * import { scriptedModelBackend } from "turnwise/testing";
 *
 * const writing = (content: string) =>
 *   scriptedModelBackend([{ tool: { name: "Write", input: { file_path: "sum.txt", content } } }, "Done."], {
 *     allowUnsandboxed: true,
 *   });
 *
 * await using race = await bestOf({
 *   prompt: "Write down 2 + 3",
 *   workdir: mkdtempSync("project-"),
 *   backends: { wrong: writing("6\n"), right: writing("5\n") },
 *   check: { command: "grep -qx 5 sum.txt", allowUnsandboxed: true },
 *   profile: "full",
 *   transcriptStore: createMemoryTranscriptStore(),
 * });
 * await race.winner?.session.apply();
 * console.log(race.winner?.label); // => right
 * ```
 */
export const bestOf = async <R = never>(given: BestOfOptions<R>): Promise<AgentRace> => {
  const { transcriptStore, services, signal, ...options } = { ...given };
  const wiring = Effect.runSync(decodeWiring({ transcriptStore, services, signal }));
  const cancelled = () => new TurnCancelledError({ message: "The race was cancelled.", cause: signal?.reason });
  if (signal?.aborted) throw cancelled();

  const runtime = ManagedRuntime.make(
    Layer.provideMerge(storeLayer(wiring.transcriptStore), slotsLayer(wiring.services)),
  );
  // A fork of an attempt outlives the race.
  let users = 0;
  const retain: Retain = () => {
    users++;
    return async () => (--users === 0 ? runtime.dispose() : undefined);
  };
  const [scope, release] = [Scope.makeUnsafe(), retain()];
  let stopListening = (): void => {};
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closing ??= runtime.runPromise(Scope.close(scope, Exit.void)).finally(() => {
      stopListening();
      return release();
    }));

  try {
    const context = await runtime.context();
    const running = bestOfAs(options, (session) =>
      toAgentSession(session, context, () => Effect.runPromiseWith(context)(session.close), retain),
    );
    const race = await runtime.runPromise(Scope.provide(running, scope), { signal });
    stopListening = onAbort(signal, () => void close());
    return Object.assign(race, { close, [Symbol.asyncDispose]: close });
  } catch (error) {
    await close();
    throw signal?.aborted ? cancelled() : error;
  }
};
