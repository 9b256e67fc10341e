import * as Effect from "effect/Effect";
import * as Equal from "effect/Equal";
import * as Exit from "effect/Exit";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { InvalidOptionsError, type TurnwiseError } from "../../domain/errors.ts";
import { SessionAgentConflictError, SessionCapabilityConflictError } from "../../domain/workflow/stepErrors.ts";
import type { Concealment } from "../../domain/permissions/stricter.ts";
import type { KeepAlive } from "../../domain/workflow/workflow.ts";
import type { Session } from "../sessions/Session.ts";
import type { TurnPlan } from "./Step.ts";
import type { Frame } from "./frame.ts";

/** An agent that a harness is holding. */
export interface AcpSessionInfo {
  /** Its `session.reuse`, or else the id of its step. */
  readonly key: string;
  readonly agentId: string;
  /** The id by which the agent knows the session, as `session.load` takes it. */
  readonly sessionId: string | undefined;
  readonly mode: string | undefined;
  readonly commands: ReadonlyArray<{ readonly name: string; readonly description: string }>;
  readonly keepAlive: KeepAlive;
}

interface Entry {
  readonly opener: TurnPlan;
  readonly fixed: Readonly<Record<string, unknown>>;
  readonly run: object | undefined;
  readonly concealment: Concealment | undefined;
  readonly lock: Semaphore.Semaphore;
  readonly scope: Scope.Closeable;
  /** Everyone who closes it waits until its processes are gone. */
  readonly close: Effect.Effect<void>;
  keepAlive: KeepAlive;
  closing: boolean;
  session?: Session;
}

/** The sessions of a harness, each kept for as long as its steps ask. */
export interface Pool {
  /** Opens or joins the step's session. Steps that share one take turns. */
  readonly use: <A>(
    plan: TurnPlan,
    frame: Frame,
    body: (session: Session, joined: boolean) => Effect.Effect<A, TurnwiseError>,
  ) => Effect.Effect<A, TurnwiseError>;
  readonly list: () => ReadonlyArray<AcpSessionInfo>;
  readonly cancel: (key: string) => Effect.Effect<void>;
  /** Closes what was kept for this run. */
  readonly endRun: (run: object) => Effect.Effect<void>;
  readonly closeAgents: Effect.Effect<void>;
  readonly closeAll: Effect.Effect<void>;
}

const keyOf = ({ opener }: Entry): string => opener.reuse ?? opener.id;

const conflictOf = (entry: Entry, plan: TurnPlan, fixed: Entry["fixed"]): TurnwiseError | undefined => {
  const differing = Object.keys(fixed).filter((name) => !Equal.equals(fixed[name], entry.fixed[name]));
  const [first] = differing;
  if (first === undefined) return undefined;
  const message = `Step "${plan.id}" reuses the session "${keyOf(entry)}", which step "${entry.opener.id}" opened with another ${differing.join(", ")}. Give both the same, or use another key.`;
  return differing.includes("agent")
    ? new SessionAgentConflictError({ message })
    : new SessionCapabilityConflictError({ message, detail: first });
};

/** Makes an empty pool. */
export const makePool = (): Pool => {
  const entries = new Set<Entry>();

  const add = (plan: TurnPlan, fixed: Entry["fixed"], { run, placement }: Frame): Entry => {
    const scope = Scope.makeUnsafe();
    const closed = Effect.runSync(
      Effect.cached(Effect.map(Scope.close(scope, Exit.void), () => void entries.delete(entry))),
    );
    const close = Effect.uninterruptible(Effect.suspend(() => ((entry.closing = true), closed)));
    const lock = Semaphore.makeUnsafe(1);
    const entry: Entry = {
      opener: plan,
      fixed,
      run,
      concealment: placement.origin?.concealment,
      lock,
      scope,
      close,
      keepAlive: plan.keepAlive,
      closing: false,
    };
    entries.add(entry);
    return entry;
  };

  const live = (): ReadonlyArray<Entry> => [...entries].filter(({ closing }) => !closing);

  // Runs that overlap keep a session each under the same key, since either's end would close a shared one.
  // So do callers that hide different paths, since a running agent's sandbox cannot be narrowed.
  const find = ({ reuse }: TurnPlan, { run, placement }: Frame): Entry | undefined =>
    reuse === undefined
      ? undefined
      : live().find(
          (entry) =>
            entry.opener.reuse === reuse &&
            (entry.keepAlive === "harness" || entry.run === run) &&
            Equal.equals(entry.concealment, placement.origin?.concealment),
        );

  const use: Pool["use"] = (plan, frame, body) =>
    Effect.suspend(() => {
      if (plan.reuse !== undefined && frame.held.includes(plan.reuse)) {
        const message = `Step "${plan.id}" reuses the session "${plan.reuse}", which is waiting for it. Use another key.`;
        return new InvalidOptionsError({ message });
      }
      const fixed = plan.fixed(frame.placement);
      const entry = find(plan, frame) ?? add(plan, fixed, frame);
      const conflict = conflictOf(entry, plan, fixed);
      if (conflict !== undefined) return conflict;
      if (plan.keepAlive === "harness") entry.keepAlive = "harness";

      const turn = Effect.gen(function* () {
        entry.session ??= yield* Scope.provide(entry.opener.open(frame.placement), entry.scope);
        return yield* Effect.tapError(body(entry.session, entry.opener !== plan), ({ code }) =>
          code === "AGENT_SESSION_CLOSED" ? entry.close : Effect.void,
        );
      }).pipe(
        Effect.ensuring(
          Effect.suspend(() => (entry.keepAlive === "step" || !entry.session ? entry.close : Effect.void)),
        ),
      );
      return entry.lock.withPermit(Effect.suspend(() => (entry.closing ? use(plan, frame, body) : turn)));
    });

  const closeWhere = (matches: (entry: Entry) => boolean): Effect.Effect<void> =>
    Effect.suspend(() =>
      Effect.forEach([...entries].filter(matches), ({ close }) => close, { concurrency: "unbounded", discard: true }),
    ).pipe(Effect.uninterruptible);

  return {
    use,
    list: () =>
      live().flatMap((entry) => {
        const { opener, session, keepAlive } = entry;
        if (opener.agentId === undefined || session === undefined) return [];
        const { agentSessionId, mode, commands = [] } = session.backend;
        return [{ key: keyOf(entry), agentId: opener.agentId, sessionId: agentSessionId, mode, commands, keepAlive }];
      }),
    cancel: (key) =>
      Effect.suspend(() =>
        Effect.forEach(live(), (entry) => (keyOf(entry) === key && entry.session?.cancel) || Effect.void, {
          discard: true,
        }),
      ),
    endRun: (run) => closeWhere((entry) => entry.run === run && entry.keepAlive !== "harness"),
    closeAgents: closeWhere(({ opener }) => opener.agentId !== undefined),
    closeAll: closeWhere(() => true),
  };
};
