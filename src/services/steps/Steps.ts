import * as Context from "effect/Context";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import type * as Fiber from "effect/Fiber";
import * as Predicate from "effect/Predicate";
import * as Stream from "effect/Stream";
import { attempt, invoke } from "../../domain/callbacks.ts";
import {
  type InvalidAnswerError,
  InvalidOptionsError,
  messageOf,
  SessionClosedError,
  TurnwiseError,
} from "../../domain/errors.ts";
import type { Item } from "../../domain/workflow/items.ts";
import { narrowest } from "../../domain/permissions/profile.ts";
import type { Budget } from "../../domain/spend/spend.ts";
import { CancelledError, StepFailedError } from "../../domain/workflow/stepErrors.ts";
import type { Awaitable } from "../../domain/session/tools.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Question } from "../../ports/AgentBackend.ts";
import type { Caller } from "../turns/delegation.ts";
import type { AnswerResult } from "../../domain/session/requests.ts";
import type {
  AnyStep,
  ContextData,
  Placement,
  Plan,
  Step,
  StepContext,
  StepEvent,
  StepFunction,
  TurnPlan,
} from "./Step.ts";
import { takeBest } from "./bestOf.ts";
import { type FeedOptions, makeFeed } from "./feed.ts";
import { contextOf, ContextOptions, type Frame, frameOf, rootFrame } from "./frame.ts";
import { type AcpSessionInfo, makePool } from "./pool.ts";
import { makeRequests, type PermissionDecision, type PermissionPrompt } from "./requests.ts";
import { type Delegate, type HarnessParts, takeTurn } from "./turn.ts";

/** Runs steps on sessions. Closing its scope ends its runs and closes every session that it holds. */
export class Steps extends Context.Service<
  Steps,
  {
    readonly createContext: <Data = ContextData>(
      options?: ContextOptions<Data>,
    ) => Effect.Effect<StepContext<Data>, InvalidOptionsError>;
    /** Checks the whole step, then runs it. Interrupting it cancels its turns and waits for them. */
    readonly run: <Data, Input, Output>(
      step: Step<Data, Input, Output>,
      input: Input,
      context?: StepContext<Data>,
    ) => Effect.Effect<Output, TurnwiseError>;
    /** Checks the whole step, then runs it in the background. The streams keep its events for a later reader. */
    readonly start: <Data, Input, Output>(
      step: Step<Data, Input, Output>,
      input: Input,
      context?: StepContext<Data>,
    ) => Effect.Effect<Fiber.Fiber<Output, TurnwiseError>, TurnwiseError>;
    /** The runs in progress, or else the next, until none is left. The same holds for the three streams below. */
    readonly events: (options?: FeedOptions) => Stream.Stream<StepEvent>;
    readonly text: (options?: FeedOptions) => Stream.Stream<string>;
    readonly reasoning: (options?: FeedOptions) => Stream.Stream<string>;
    readonly items: (options?: FeedOptions) => Stream.Stream<Item>;
    /** The approvals that wait now, then each new one. */
    readonly permissionRequests: Stream.Stream<PermissionPrompt>;
    readonly resolvePermission: (decision: PermissionDecision) => Effect.Effect<AnswerResult, InvalidAnswerError>;
    readonly acpSessions: Effect.Effect<ReadonlyArray<AcpSessionInfo>>;
    /** Cancels the turn that runs under this key. The agent stays. */
    readonly cancelAcpSession: (key: string) => Effect.Effect<void>;
    readonly closeAcpSessions: Effect.Effect<void>;
  }
>()("turnwise/Steps") {}

/** Answers a question that an agent asks in a step. `undefined` leaves it unanswered. */
export type OnQuestion = (
  question: Question & { readonly stepId: string; readonly signal: AbortSignal },
) => Awaitable<string | undefined>;

/** What steps run with. */
export interface StepsSetup {
  /** Checks a step and all the steps in it. */
  readonly plan: (step: AnyStep) => Effect.Effect<Plan, TurnwiseError>;
  readonly placement: Placement;
  readonly budget: Budget | undefined;
  readonly onQuestion: OnQuestion | undefined;
}

const decodeContext = decodeOptions(ContextOptions, "context options");

const whenAborted = (signal: AbortSignal): Effect.Effect<never, CancelledError> =>
  Effect.callback((resume, done) => {
    const cancel = (): void => resume(new CancelledError({ message: "The run was aborted.", cause: signal.reason }));
    if (signal.aborted) cancel();
    else signal.addEventListener("abort", cancel, { signal: done });
  });

/** Calls a function of the application's. What it runs in the context that it is given stops when this is interrupted. */
const call = <A>(id: string, run: StepFunction<ContextData, unknown, A>, input: unknown, frame: Frame) =>
  Effect.mapError(
    attempt((signal) => run(input, contextOf({ ...frame, signal: AbortSignal.any([frame.signal, signal]) }))),
    (cause) =>
      cause instanceof TurnwiseError
        ? cause
        : new StepFailedError({ message: `Step "${id}" failed: ${messageOf(cause)}`, cause }),
  );

const promptOf = Effect.fnUntraced(function* ({ id, prompt }: TurnPlan, input: unknown, frame: Frame) {
  const given = Predicate.isString(prompt) ? prompt : yield* call(id, prompt, input, frame);
  return given || (Predicate.isString(input) ? input : (JSON.stringify(input) ?? ""));
});

/** Makes the service, and the way for a session that is no step to delegate through it. */
export const makeSteps = Effect.fnUntraced(function* (setup: StepsSetup) {
  const feed = makeFeed();
  const pool = makePool();
  const requests = yield* makeRequests;
  const closing = new AbortController();
  const running = new Set<Deferred.Deferred<void>>();
  yield* Effect.addFinalizer(() =>
    Effect.gen(function* () {
      closing.abort();
      yield* Effect.forEach([...running], Deferred.await, { discard: true });
      yield* pool.closeAll;
      feed.close();
    }),
  );

  const execute = Effect.fnUntraced(function* (
    plan: Plan,
    input: unknown,
    frame: Frame,
    caller?: Caller,
  ): Effect.fn.Return<unknown, TurnwiseError> {
    switch (plan.kind) {
      case "run":
        return yield* call(plan.id, plan.execute, input, frame);
      case "sequence":
        return yield* Effect.reduce(
          plan.steps,
          () => input,
          (value, step) => execute(step, value, frame),
        );
      case "parallel": {
        const start = frame.items.length;
        const branches = plan.steps.map((step) => ({ step, items: [...frame.items] }));
        const merge = (): void =>
          branches.forEach(({ items }) => items.slice(start).forEach((item) => frame.items.push(item)));
        return yield* Effect.forEach(branches, ({ step, items }) => execute(step, input, { ...frame, items }), {
          concurrency: plan.concurrency,
        }).pipe(Effect.ensuring(Effect.sync(merge)));
      }
      case "best-of":
        return yield* takeBest(harness, plan, frame, (turn) => promptOf(turn, input, frame));
      case "turn":
        return yield* takeTurn(harness, plan, { prompt: yield* promptOf(plan, input, frame), frame, caller });
    }
  });

  const delegateIn =
    (frame: Frame): Delegate =>
    (step, input, caller, parent) => {
      const { profile, workdir, hidden } = caller.session;
      const origin = { parent, concealment: caller.session.concealment() };
      const placement = { workdir, hidden, origin, ceiling: narrowest(frame.placement.ceiling, profile) };
      return Effect.flatMap(setup.plan(step), (plan) => execute(plan, input, { ...frame, placement }, caller));
    };

  const ask: HarnessParts["ask"] = (stepId) => (question) =>
    invoke((signal) => setup.onQuestion?.({ ...question, stepId, signal })).pipe(
      Effect.catch((message) => Effect.as(Effect.logWarning(`onQuestion failed: ${message}`), undefined)),
    );
  const harness: HarnessParts = { pool, feed, requests, ask, delegateIn, seen: new Map() };
  const newFrame = (options: ContextOptions<unknown>): Frame => rootFrame(options, setup);

  /** Checks a run, and returns it ready to go. A run in the context that a `step.run` was given is part of that run. */
  const prepare = Effect.fnUntraced(function* (
    step: AnyStep,
    input: unknown,
    context: StepContext<unknown> | undefined,
  ) {
    const frame = context === undefined ? newFrame({}) : frameOf(context);
    if (frame === undefined)
      return yield* new InvalidOptionsError({ message: "A context must come from createContext()." });
    const plan = yield* setup.plan(step);
    if (closing.signal.aborted) return yield* new SessionClosedError({ message: "The harness is closed." });
    const run = frame.run ?? new AbortController();
    const stopped = Effect.raceAllFirst([frame.signal, run.signal, closing.signal].map(whenAborted));
    const over = Deferred.makeUnsafe<void>();
    // What a function started and did not wait for ends with the root.
    const endRoot = Effect.andThen(
      Effect.sync(() => run.abort()),
      pool.endRun(run),
    );
    return (detached: boolean) =>
      Effect.acquireUseRelease(
        Effect.sync(() => (running.add(over), feed.begin(detached))),
        () => Effect.raceFirst(stopped, execute(plan, input, { ...frame, run })),
        Effect.fnUntraced(function* (endFeed) {
          if (frame.run === undefined) yield* endRoot;
          endFeed();
          running.delete(over);
          yield* Deferred.succeed(over, undefined);
        }),
      );
  });

  const deltas = (type: "text_delta" | "thinking_delta") => (options?: FeedOptions) =>
    Stream.flattenIterable(
      Stream.map(feed.read(type, options), ({ event }) => (event.type === type ? [event.text] : [])),
    );

  // A step's type is a promise about its output that the builders keep; the interpreter sees only `unknown`.
  const steps = Steps.of({
    createContext: (options = {}) => Effect.map(decodeContext(options), (checked) => contextOf(newFrame(checked))),
    run: (step, input, context) => Effect.flatMap(prepare(step, input, context), (go) => go(false)) as never,
    start: (step, input, context) =>
      Effect.flatMap(prepare(step, input, context), (go) =>
        Effect.forkDetach(go(true), { startImmediately: true }),
      ) as never,
    events: (options) => Stream.map(feed.read("events", options), ({ event }) => event),
    text: deltas("text_delta"),
    reasoning: deltas("thinking_delta"),
    items: (options) => Stream.flattenIterable(Stream.map(feed.read("items", options), ({ items }) => items)),
    permissionRequests: requests.prompts,
    resolvePermission: requests.resolve,
    acpSessions: Effect.sync(pool.list),
    cancelAcpSession: pool.cancel,
    closeAcpSessions: pool.closeAgents,
  });
  const delegate: Delegate = (...given) => delegateIn({ ...newFrame({}), run: closing })(...given);
  return { steps, delegate };
});
