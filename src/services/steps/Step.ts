import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Attempt, Candidate } from "../../domain/changes/race.ts";
import type { TurnwiseError } from "../../domain/errors.ts";
import type { SessionEvent, TurnStatus } from "../../domain/session/events.ts";
import type { Item } from "../../domain/workflow/items.ts";
import type { SendOptions, SessionOptions, Settings } from "../../domain/session/options.ts";
import type { Profile } from "../../domain/permissions/profile.ts";
import type { Spend } from "../../domain/spend/spend.ts";
import type { KeepAlive } from "../../domain/workflow/workflow.ts";
import type { Awaitable } from "../../domain/session/tools.ts";
import type { AgentBackend, StepNotes } from "../../ports/AgentBackend.ts";
import type { RaceHost, RaceSetup } from "../changes/race.ts";
import type { Origin } from "../turns/delegation.ts";
import type { Session } from "../sessions/Session.ts";

/** The `data` of a context, unless a program names its own type. */
export type ContextData = Readonly<Record<string, unknown>>;

/** How the latest step that took a turn came out. */
export interface StepMeta extends Spend {
  readonly stepId: string;
  readonly status: TurnStatus;
  readonly stopReason: string | undefined;
  /** The session in the harness's store. */
  readonly sessionId: string;
  /** The id by which an ACP agent knows the session, as `session.load` takes it. */
  readonly agentSessionId: string | undefined;
}

/** What the steps of one conversation share. It can serve any number of runs. */
export interface StepContext<Data = ContextData> {
  readonly threadId: string;
  readonly data: Data;
  /** What was said and done so far. A fresh session is told of it. */
  readonly itemLog: { readonly items: ReadonlyArray<Item>; append(item: Item): void };
  readonly lastStepMeta: StepMeta | undefined;
  /** The spend of all its steps, delegates included. */
  readonly spent: Spend;
  readonly signal: AbortSignal;
  /** Cancels its running steps, and fails later ones. */
  abort(reason?: unknown): void;
}

declare const types: unique symbol;

/** Work that takes an `Input` and gives an `Output`. It is plain data, and nothing happens until a harness runs it. */
export interface Step<Data = ContextData, Input = unknown, Output = unknown> {
  readonly kind: "acp-agent" | "call-model" | "sequence" | "parallel" | "run" | "best-of";
  readonly id: string;
  readonly [types]?: (input: Input, data: Data) => Output;
}

/** A step of any type. */
export type AnyStep = Step<never, never>;

/** A function of a step's input. */
export type StepFunction<Data, Input, Output> = (input: Input, context: StepContext<Data>) => Awaitable<Output>;

/** A session event, and the step in which it happened. */
export type StepEvent = SessionEvent & { readonly stepId: string };

/** Where, and within what, a step's session opens. */
export interface Placement {
  readonly workdir: string;
  readonly ceiling: Profile;
  /** More paths for the sandbox to hide. */
  readonly hidden: ReadonlyArray<string>;
  /** Present for a delegate. */
  readonly origin?: Origin | undefined;
}

/** A checked step that takes one turn of a session. */
export interface TurnPlan {
  readonly kind: "turn";
  readonly id: string;
  /** Absent on the native backend. */
  readonly agentId: string | undefined;
  readonly prompt: string | StepFunction<ContextData, unknown, string>;
  readonly send: SendOptions;
  readonly settings: Settings;
  /** Its mode, if nothing of its own or of the harness needs the agent to ask. */
  readonly trustedMode: string | undefined;
  readonly emit: boolean;
  readonly keepAlive: KeepAlive;
  readonly reuse: string | undefined;
  /** Whether the agent starts with a history of its own. */
  readonly loads: boolean;
  /** The options that last as long as a session. A step that joins one must agree on each key that it has here. */
  readonly fixed: (placement: Placement) => Readonly<Record<string, unknown>>;
  readonly open: (placement: Placement, racing?: RacingSession) => Effect.Effect<Session, TurnwiseError, Scope.Scope>;
}

/** What a race adds to the session of one of its steps. */
export interface RacingSession {
  readonly options: Pick<SessionOptions, "isolate" | "checkpoints" | "sandbox" | "budget">;
  readonly watch: (backend: AgentBackend["Service"]) => AgentBackend["Service"];
}

/** The session of an attempt of `step.bestOf`. `workdir` is its copy, which goes when the step ends. */
export type StepSession = Pick<Session, "id" | "workdir">;

/** What `step.bestOf` gives. */
export interface BestOfResult<Output = string> {
  /** What the winning step returned. It is `undefined` if `pick` chose one that failed. */
  readonly output: Output;
  /** The paths that changed in the workdir. */
  readonly applied: ReadonlyArray<string>;
  /** What the winner changed that is protected, ignored or too large, and so was not applied. */
  readonly skipped: ReadonlyArray<string>;
  readonly winner: Candidate<StepSession>;
  readonly attempts: ReadonlyArray<Attempt<StepSession>>;
  readonly spent: Spend;
}

/** A checked `step.bestOf`. */
export interface RacePlan extends Pick<RaceSetup<StepSession>, "check" | "pick" | "onAttempt" | "budget" | "keep"> {
  readonly kind: "best-of";
  readonly id: string;
  readonly steps: ReadonlyArray<TurnPlan>;
  readonly session: RacingSession["options"];
  readonly host: Effect.Effect<RaceHost>;
}

/** The notes of each session that a step has opened. */
export const notesOf = new WeakMap<Session, StepNotes>();

/** The mode that a step is trusted with here. A delegate has none, since its caller decides its calls too. */
export const trustedModeOf = (plan: Pick<TurnPlan, "trustedMode">, { origin }: Placement): string | undefined =>
  origin === undefined ? plan.trustedMode : undefined;

/** A checked step. */
export type Plan =
  | TurnPlan
  | RacePlan
  | { readonly kind: "run"; readonly id: string; readonly execute: StepFunction<ContextData, unknown, unknown> }
  | { readonly kind: "sequence"; readonly steps: ReadonlyArray<Plan> }
  | { readonly kind: "parallel"; readonly steps: ReadonlyArray<Plan>; readonly concurrency: number | "unbounded" };
