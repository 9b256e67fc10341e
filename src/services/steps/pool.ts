import type * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Equal from "effect/Equal";
import * as Semaphore from "effect/Semaphore";
import { InvalidOptionsError, type TurnwiseError } from "../../domain/errors.ts";
import { SessionAgentConflictError, SessionCapabilityConflictError } from "../../domain/workflow/stepErrors.ts";
import type { Concealment } from "../../domain/permissions/stricter.ts";
import type { KeepAlive } from "../../domain/workflow/workflow.ts";
import { type Entry, makeRegistry } from "../sessions/registry.ts";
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

/** Which steps may join a session, and how long it is kept. */
interface Terms {
  readonly opener: TurnPlan;
  readonly fixed: Readonly<Record<string, unknown>>;
  readonly run: object | undefined;
  readonly concealment: Concealment | undefined;
  readonly lock: Semaphore.Semaphore;
  keepAlive: KeepAlive;
}

type Kept = Entry<Session, TurnwiseError, Terms>;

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

const keyOf = ({ opener }: Terms): string => opener.reuse ?? opener.id;

const conflictOf = (terms: Terms, plan: TurnPlan, fixed: Terms["fixed"]): TurnwiseError | undefined => {
  const differing = Object.keys(fixed).filter((name) => !Equal.equals(fixed[name], terms.fixed[name]));
  const [first] = differing;
  if (first === undefined) return undefined;
  const message = `Step "${plan.id}" reuses the session "${keyOf(terms)}", which step "${terms.opener.id}" opened with another ${differing.join(", ")}. Give both the same, or use another key.`;
  return differing.includes("agent")
    ? new SessionAgentConflictError({ message })
    : new SessionCapabilityConflictError({ message, detail: first });
};

/** Makes an empty pool. */
export const makePool = (): Pool => {
  const registry = makeRegistry<Session, TurnwiseError, Terms>();
  const live = (): ReadonlyArray<Kept> => registry.entries().filter((entry) => !entry.isClosing());
  let openings = 0;

  // Runs that overlap keep a session each under the same key, since either's end would close a shared one.
  // So do callers that hide different paths, since a running agent's sandbox cannot be narrowed.
  const find = ({ reuse }: TurnPlan, { run, placement }: Frame): Kept | undefined =>
    reuse === undefined
      ? undefined
      : live().find(
          ({ info }) =>
            info.opener.reuse === reuse &&
            (info.keepAlive === "harness" || info.run === run) &&
            Equal.equals(info.concealment, placement.origin?.concealment),
        );

  const use: Pool["use"] = (plan, frame, body) => {
    if (plan.reuse !== undefined && frame.held.includes(plan.reuse)) {
      const message = `Step "${plan.id}" reuses the session "${plan.reuse}", which is waiting for it. Use another key.`;
      return new InvalidOptionsError({ message });
    }
    const { run, placement } = frame;
    const terms: Terms = {
      opener: plan,
      fixed: plan.fixed(placement),
      run,
      concealment: placement.origin?.concealment,
      lock: Semaphore.makeUnsafe(1),
      keepAlive: plan.keepAlive,
    };
    const open = Effect.suspend(() => plan.open(placement));
    const id = () => find(plan, frame)?.id ?? `${keyOf(terms)}#${++openings}`;

    const join = (entry: Kept) => {
      const { info } = entry;
      const conflict = conflictOf(info, plan, terms.fixed);
      if (conflict) return Effect.fail(conflict);
      if (plan.keepAlive === "harness") info.keepAlive = "harness";
      const turn = entry.opened.pipe(
        Effect.flatMap((session) => body(session, info.opener !== plan)),
        Effect.tapError(({ code }) => (code === "AGENT_SESSION_CLOSED" ? entry.close : Effect.void)),
        Effect.ensuring(
          Effect.suspend(() => (info.keepAlive === "step" || !entry.current() ? entry.close : Effect.void)),
        ),
      );
      // A step hears why its own opening failed. One that came to join it tries for itself.
      const isLate = () => entry.isClosing() && info !== terms;
      return info.lock.withPermit(Effect.suspend(() => (isLate() ? use(plan, frame, body) : turn)));
    };
    return Effect.contextWith((context: Context.Context<never>) =>
      registry.use(() => ({ id: id(), info: terms, open, context }), join),
    );
  };

  return {
    use,
    list: () =>
      live().flatMap(({ info, current }) => {
        const { opener, keepAlive } = info;
        const session = current();
        if (opener.agentId === undefined || session === undefined) return [];
        const { agentSessionId, mode, commands = [] } = session.backend;
        return [{ key: keyOf(info), agentId: opener.agentId, sessionId: agentSessionId, mode, commands, keepAlive }];
      }),
    cancel: (key) =>
      Effect.suspend(() =>
        Effect.forEach(live(), ({ info, current }) => (keyOf(info) === key && current()?.cancel) || Effect.void, {
          discard: true,
        }),
      ),
    endRun: (run) => registry.closeAll(({ info }) => info.run === run && info.keepAlive !== "harness"),
    closeAgents: registry.closeAll(({ info }) => info.opener.agentId !== undefined),
    closeAll: registry.closeAll(),
  };
};
