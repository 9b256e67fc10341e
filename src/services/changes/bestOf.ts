import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import * as Struct from "effect/Struct";
import { invoke } from "../../domain/callbacks.ts";
import { IsolateOptions } from "../../domain/changes/checkpoint.ts";
import { type Attempt, CommandOption, Keep, labelsOf } from "../../domain/changes/race.ts";
import { BackendUnavailableError, InvalidOptionsError, messageOf, TurnwiseError } from "../../domain/errors.ts";
import {
  type BeforeToolCall,
  fallback,
  type OnPermissionRequest,
  type PermissionRequest,
  type ToolCall,
} from "../../domain/permissions/permissions.ts";
import type { SessionEvent } from "../../domain/session/events.ts";
import { checkText, type Hooks, SendOptions, SessionOptions } from "../../domain/session/options.ts";
import type { Awaitable, EmbedderTool } from "../../domain/session/tools.ts";
import { callback, decodeOptions } from "../../domain/validation.ts";
import { AgentBackend, type Question } from "../../ports/AgentBackend.ts";
import type { Session } from "../sessions/Session.ts";
import { Sessions } from "../sessions/Sessions.ts";
import { CurrentOverseer, type Overseer } from "../turns/delegation.ts";
import type { Check, Entrant, RunningAttempt } from "./attempt.ts";
import { type PickWinner, type RaceHost, type RaceSetup, runRace, tell } from "./race.ts";

const { optional } = Schema;

/** The options that `bestOf` shares with its step. Their functions see sessions of any type. */
export const raceFields = {
  ...Struct.pick(SessionOptions.fields, ["budget", "checkpoints", "sandbox"]),
  isolate: optional(Schema.Union([Schema.Literal(true), IsolateOptions])),
  check: optional(Schema.Union([CommandOption, callback<Extract<Check<unknown>, Function>>()])),
  pick: optional(callback<PickWinner<unknown>>()),
  onAttempt: optional(callback<(attempt: Attempt<unknown>) => unknown>()),
  keep: optional(Keep),
};

/** A list of backends, or backends by their labels. */
export type Backends<Backend> = ReadonlyArray<Backend> | Readonly<Record<string, Backend>>;

/** What `bestOf` takes besides its backends and functions. The rest of a session's options apply to each attempt. */
export interface RaceBasics extends Omit<SessionOptions, "sessionId" | "isolate" | "tools" | keyof Hooks> {
  readonly prompt: string;
  /** Images and other blocks that follow the prompt. */
  readonly content?: SendOptions["content"];
  /** What each attempt gets a copy of. */
  readonly workdir: string;
  readonly isolate?: true | IsolateOptions | undefined;
  /** Whose copies outlast the race. By default the winner's does, until an attempt has been applied. */
  readonly keep?: Keep | undefined;
}

/** A race's functions, on sessions of type `S`. Each other parameter is what one of them requires. */
export interface RaceHooks<
  S,
  Checks = never,
  Picks = Checks,
  Events = Checks,
  Ends = Checks,
  Before = Checks,
  On = Checks,
  Asks = Checks,
> {
  /** Judges each attempt after its turn. What it writes is taken back. */
  readonly check?: Check<S, Checks> | undefined;
  /** By default, the attempt with the smallest diff of those that completed, changed something and passed. */
  readonly pick?: PickWinner<S, Picks> | undefined;
  /** Gets each attempt's events in order, and is waited for. It answers approvals with `attempt.session.answer`. */
  readonly onEvent?: ((event: SessionEvent, attempt: RunningAttempt<S>) => Awaitable<unknown, Events>) | undefined;
  /** Gets each attempt as soon as it has been checked, or has failed. */
  readonly onAttempt?: ((attempt: Attempt<S>) => Awaitable<unknown, Ends>) | undefined;
  readonly beforeToolCall?:
    | ((call: ToolCall, attempt: RunningAttempt<S>) => ReturnType<BeforeToolCall<Before>>)
    | undefined;
  readonly onPermissionRequest?:
    | ((request: PermissionRequest, attempt: RunningAttempt<S>) => ReturnType<OnPermissionRequest<On>>)
    | undefined;
  /** Answers an agent's question. Without it, a question is declined at once. */
  readonly onQuestion?:
    | ((
        question: Question & { readonly signal: AbortSignal },
        attempt: RunningAttempt<S>,
      ) => Awaitable<string | undefined, Asks>)
    | undefined;
}

type Backend = Layer.Layer<AgentBackend, unknown>;

/** Checked options. What their layers and functions require is in the caller's context. */
interface Options<S> extends RaceBasics, RaceHooks<S> {
  readonly backends: Backends<Backend>;
  readonly tools?: ReadonlyArray<EmbedderTool> | undefined;
}

const Backend = Schema.declare((value): value is Backend => Layer.isLayer(value), {
  expected: "a backend such as nativeBackend({ model }) or acpBackend({ agent })",
});

const decode = decodeOptions(
  Schema.Struct({
    ...Struct.omit(SessionOptions.fields, ["sessionId"]),
    ...raceFields,
    prompt: Schema.String,
    content: SendOptions.fields.content,
    workdir: Schema.NonEmptyString,
    backends: Schema.Union([Schema.Array(Backend), Schema.Record(Schema.String, Backend)]).check(
      Schema.makeFilter((given) => Object.keys(given).length > 0 || "A race needs a backend"),
    ),
    onEvent: optional(callback()),
    onQuestion: optional(callback()),
  }),
  "race options",
);

const UNATTENDED = { decision: "deny", reason: "Nobody is there to approve this." } as const;

/** How long a listener gets for the last events of a turn that was cancelled. */
const LAST_EVENTS = "2 seconds";

const build = (layer: Backend) =>
  Layer.build(layer).pipe(
    Effect.map(Context.get(AgentBackend)),
    Effect.catchDefect(Effect.fail),
    Effect.mapError((cause) =>
      cause instanceof TurnwiseError
        ? cause
        : new BackendUnavailableError({ message: `The backend's layer failed. ${messageOf(cause)}`, cause }),
    ),
    Effect.result,
  );

/** Races backends on one prompt. `given` is checked here; its types are those of the entry points. */
export const raceBackends = Effect.fnUntraced(function* <S>(
  given: unknown,
  host: RaceHost & Pick<RaceSetup<S>, "present">,
) {
  const { prompt, content, backends, check, pick, keep, onAttempt, ...rest } = (yield* decode(given)) as Options<S>;
  const { onEvent, onQuestion, beforeToolCall, onPermissionRequest, isolate = true, ...options } = rest;
  yield* checkText(prompt, { content });
  if (fallback(options.profile, options.permissions) === "ask" && !onEvent && !onPermissionRequest) {
    return yield* new InvalidOptionsError({
      message: `Nobody could answer this race's approvals. Give it onPermissionRequest or onEvent, or use profile "full".`,
    });
  }
  const services = yield* Effect.context<Exclude<Layer.Services<typeof Sessions.layer>, AgentBackend>>();

  const open = Effect.fnUntraced(function* (backend: AgentBackend["Service"], attempt: () => RunningAttempt<S>) {
    const layer = Layer.provide(Sessions.layer, [Layer.succeed(AgentBackend, backend), Layer.succeedContext(services)]);
    return yield* Context.get(yield* Layer.build(Layer.fresh(layer)), Sessions).create({
      ...options,
      isolate,
      beforeToolCall: beforeToolCall && ((call) => beforeToolCall(call, attempt())),
      onPermissionRequest: onPermissionRequest && ((request) => onPermissionRequest(request, attempt())),
    });
  });

  const overseerOf = (attempt: RunningAttempt<S>): Overseer => ({
    budget: {},
    checkBudget: Effect.void,
    onUsage: () => {},
    ask: (question) =>
      Effect.scoped(invoke((signal) => onQuestion?.({ ...question, signal }, attempt))).pipe(
        Effect.provideContext(services),
        Effect.catch((message) => Effect.as(Effect.logWarning(`onQuestion failed: ${message}`), undefined)),
      ),
  });

  const hear = (session: Session, attempt: RunningAttempt<S>) => (event: SessionEvent) => {
    if (onEvent) return tell("onEvent", () => onEvent(event, attempt));
    const waits = event.type === "approval_requested" && event.answerable;
    return waits ? Effect.ignore(session.answer(event.requestId, UNATTENDED)) : Effect.void;
  };

  const play: Entrant<S>["play"] = Effect.fnUntraced(function* (session, oversee, attempt) {
    const reserve = session.reserve(prompt, { content });
    const turn = yield* Effect.provideService(reserve, CurrentOverseer, oversee(overseerOf(attempt)));
    const reader = yield* Effect.forkScoped(Stream.runForEach(turn.events, hear(session, attempt)));
    yield* Effect.onInterrupt(Fiber.join(reader), () =>
      Effect.all([turn.cancel, turn.end, Effect.timeoutOption(Fiber.await(reader), LAST_EVENTS)]),
    );
    const error = yield* Effect.match(turn.result, { onFailure: (error) => error, onSuccess: () => undefined });
    return { end: yield* turn.end, error };
  }, Effect.scoped);

  const built = yield* Effect.forEach(Object.values(backends), build);
  const kinds = built.map((result) => (result._tag === "Success" ? result.success.kind : "backend"));
  const labels = Array.isArray(backends) ? labelsOf(kinds) : Object.keys(backends);
  const entrants = built.map((result, at): Entrant<S> => ({
    label: labels[at] ?? "",
    open: (watch, attempt) => Effect.flatMap(Effect.fromResult(result), (backend) => open(watch(backend), attempt)),
    play,
  }));
  return yield* runRace({ ...host, entrants, check, pick, keep, onAttempt, budget: options.budget });
});
