import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { located, type StoredEvent } from "../../domain/session/cursor.ts";
import type { SessionEvent } from "../../domain/session/events.ts";
import type { AgentBackend } from "../../ports/AgentBackend.ts";
import type { OpenLog } from "../transcripts/Transcripts.ts";

/** What a server adds to one opening of a session. */
export interface Hosting {
  /** Takes the place of the backend that `Sessions` was built with. */
  readonly backend?: AgentBackend["Service"] | undefined;
  /**
   * Makes the function that is given events as soon as the store has them. Its scope closes after the session's last
   * write, and before its lease is released.
   */
  readonly onStored?: Effect.Effect<(events: ReadonlyArray<SessionEvent>) => void, never, Scope.Scope> | undefined;
}

/** A leased log that tells its host what it stores. */
export const watched = (log: OpenLog, { onStored }: Hosting = {}): Effect.Effect<OpenLog, never, Scope.Scope> =>
  onStored === undefined
    ? Effect.succeed(log)
    : Effect.map(onStored, (tell) => ({
        ...log,
        store: (records, ...rest) =>
          Effect.map(log.store(records, ...rest), () =>
            tell(records.flatMap(({ seq, kind, data }) => (kind === "event" ? located(data as StoredEvent, seq) : []))),
          ),
      }));
