import * as Cause from "effect/Cause";
import * as Clock from "effect/Clock";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import { invoke } from "../../domain/callbacks.ts";
import type { Diff } from "../../domain/changes/checkpoint.ts";
import { type Attempt, type CheckCommand, CheckReply, type CheckResult, linesOf } from "../../domain/changes/race.ts";
import { messageOf, TurnFailedError, TurnwiseError } from "../../domain/errors.ts";
import type { SandboxOptions } from "../../domain/permissions/sandbox.ts";
import type { TurnEnd } from "../../domain/session/result.ts";
import type { Awaitable } from "../../domain/session/tools.ts";
import { NO_SPEND } from "../../domain/spend/spend.ts";
import type { AgentBackend, BackendContext } from "../../ports/AgentBackend.ts";
import type { Session } from "../sessions/Session.ts";
import type { Overseer } from "../turns/delegation.ts";

/** An attempt that is under way. */
export interface RunningAttempt<S> {
  readonly label: string;
  readonly session: S;
}

/** An attempt whose turn has ended, as a `check` function sees it. */
export interface UncheckedAttempt<S> extends RunningAttempt<S> {
  readonly end: TurnEnd;
  readonly diff: Diff;
  /** Aborts when the race is cancelled. */
  readonly signal: AbortSignal;
}

/** A shell command, or a function of the attempt. One that throws has failed. */
export type Check<S, R = never> = string | CheckCommand | ((attempt: UncheckedAttempt<S>) => Awaitable<CheckReply, R>);

/** What an attempt's backend was opened with, and the limits that it holds. */
export interface Confines {
  readonly context: BackendContext;
  readonly sandbox: SandboxOptions | undefined;
}

/** Sets a command up in an attempt's sandbox, and gives the effect that runs it. */
export type PrepareCommand = (
  check: CheckCommand,
  confines: Confines,
) => Effect.Effect<Effect.Effect<CheckResult, TurnwiseError>, TurnwiseError, Scope.Scope>;

/** How a turn came out. */
export interface Played {
  readonly end: TurnEnd;
  readonly error: TurnwiseError | undefined;
}

/** One of those that race: a backend with a prompt, or a step. */
export interface Entrant<S> {
  readonly label: string;
  /** Opens an isolated session, on the backend as `watch` gives it back. */
  readonly open: (
    watch: (backend: AgentBackend["Service"]) => AgentBackend["Service"],
    attempt: () => RunningAttempt<S>,
  ) => Effect.Effect<Session, TurnwiseError, Scope.Scope>;
  /** Takes its turn, under the overseer that `oversee` makes of its own. Interrupting it cancels the turn. */
  readonly play: (
    session: Session,
    oversee: (own: Overseer) => Overseer,
    attempt: RunningAttempt<S>,
  ) => Effect.Effect<Played, TurnwiseError>;
}

/** What an attempt gets from its race. */
export interface Course<S> {
  readonly check: Check<S> | undefined;
  readonly prepareCommand: PrepareCommand;
  /** Takes in a session that has opened, and gives it as the caller is to see it. */
  readonly admit: (session: Session) => S;
  readonly oversee: (session: Session) => (own: Overseer) => Overseer;
  /** Why the race stopped this session's turn, if it did. */
  readonly stopped: (session: Session) => TurnwiseError | undefined;
}

const isCheckReply = Schema.is(CheckReply);

const resultOf = (reply: unknown): CheckResult => {
  if (!isCheckReply(reply)) return { passed: false, output: "check returned neither a boolean nor { passed }." };
  return Predicate.isBoolean(reply) ? { passed: reply, output: "" } : { ...reply, output: reply.output ?? "" };
};

const errorOf = (label: string, thrown: unknown): TurnwiseError =>
  thrown instanceof TurnwiseError
    ? thrown
    : new TurnFailedError({ message: `Attempt "${label}" failed. ${messageOf(thrown)}`, cause: thrown });

/** Runs a check and takes back what it wrote, even if it is interrupted: the copy may be kept. */
const leavingNoTrace = Effect.fnUntraced(function* (
  session: Session,
  check: Effect.Effect<CheckResult, TurnwiseError>,
) {
  const stop = yield* Deferred.make<undefined>();
  return yield* Effect.acquireUseRelease(
    Effect.forkChild(session.tentatively(Effect.raceFirst(Deferred.await(stop), check))),
    Fiber.join,
    (fiber) => Effect.andThen(Deferred.succeed(stop, undefined), Fiber.await(fiber)),
  );
});

/** Opens, plays and checks one attempt. Whatever goes wrong is its `error`, and no other attempt's concern. */
export const runAttempt = Effect.fnUntraced(function* <S>({ label, open, play }: Entrant<S>, course: Course<S>) {
  const { check } = course;
  let confines!: Confines;
  let running!: RunningAttempt<S>;
  let attempt: Attempt<S> = {
    label,
    session: undefined,
    end: undefined,
    diff: undefined,
    check: undefined,
    error: undefined,
    lines: 0,
    spent: NO_SPEND,
    durationMs: 0,
  };

  const watch = (backend: AgentBackend["Service"]): AgentBackend["Service"] => ({
    ...backend,
    kind: backend.kind,
    open: (context) =>
      Effect.map(backend.open(context), (opened) => ((confines = { context, sandbox: opened.sandbox }), opened)),
  });

  const prepareCheck = Effect.fnUntraced(function* (given: Check<S>) {
    if (!Predicate.isFunction(given)) {
      const run = yield* course.prepareCommand(Predicate.isString(given) ? { command: given } : given, confines);
      return () => run;
    }
    return (end: TurnEnd, diff: Diff) =>
      Effect.match(Effect.scoped(invoke((signal) => given({ ...running, end, diff, signal }))), {
        onSuccess: resultOf,
        onFailure: (message) => ({ passed: false, output: `check failed: ${message}` }),
      });
  });

  const go = Effect.gen(function* () {
    const session = yield* open(watch, () => running);
    running = { label, session: course.admit(session) };
    attempt = { ...attempt, ...running };
    // Before the turn, so that a check which cannot run costs nothing.
    const judge = check === undefined ? undefined : yield* prepareCheck(check);

    const started = yield* Clock.currentTimeMillis;
    const { end, error } = yield* play(session, course.oversee(session), running);
    const durationMs = (yield* Clock.currentTimeMillis) - started;
    const cause = end.status === "cancelled" ? (course.stopped(session) ?? error) : error;
    attempt = { ...attempt, end, error: cause, spent: session.spent, durationMs };

    const diff = yield* session.diff();
    const lines = linesOf(diff);
    if (judge === undefined || (error !== undefined && diff.files.length === 0)) return { ...attempt, diff, lines };
    // If what the check wrote cannot be taken back, the attempt has no diff, and so cannot win.
    return { ...attempt, diff, lines, check: yield* leavingNoTrace(session, judge(end, diff)) };
  });

  return yield* Effect.catchCause(go, (cause) =>
    Effect.succeed<Attempt<S>>({ ...attempt, error: errorOf(label, Cause.squash(cause)) }),
  );
});
