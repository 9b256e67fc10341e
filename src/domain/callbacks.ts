import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Predicate from "effect/Predicate";
import { messageOf, TurnwiseError } from "./errors.ts";
import type { Awaitable } from "./session/tools.ts";
import { cap } from "./text.ts";

/**
 * Calls an application's function, whether it returns a value, a Promise or an Effect. What it throws or rejects with is a
 * failure, and only its Effect can die. The signal aborts when the caller is interrupted.
 */
export const call = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, unknown> =>
  Effect.callback<A, unknown>((resume, signal) => {
    const fail = (error: unknown) => resume(Effect.fail(error));
    try {
      const result = run(signal);
      if (Predicate.isPromiseLike(result))
        (result as PromiseLike<A>).then((value) => resume(Effect.succeed(value)), fail);
      else resume(Effect.isEffect(result) ? (result as Effect.Effect<A, unknown>) : Effect.succeed(result as A));
    } catch (error) {
      fail(error);
    }
  });

/** `call`, where a defect is a failure too. */
export const attempt = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, unknown> =>
  Effect.catchCause(call(run), (cause) => Effect.fail(Cause.squash(cause)));

/** `attempt`, failing with the error's message. */
export const invoke = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, string> =>
  Effect.mapError(attempt(run), messageOf);

const MAX_FIELDS_BYTES = 8192;

// A `cause` is the fault underneath, at any depth, and as little meant for the model as a defect is.
const UNTOLD = new Set(["cause", "stack"]);
const told = (key: string, value: unknown): unknown =>
  UNTOLD.has(key) ? undefined : Predicate.isBigInt(value) ? String(value) : value;
const toJson = Option.liftThrowable((fields: object) => JSON.stringify(fields, told));

/** A failure in words for the model: its tag, its message and its fields. An untagged `Error` has only its message. */
export const describeFailure = (error: unknown): string => {
  if (!Predicate.isObject(error) || error instanceof TurnwiseError) return messageOf(error);
  const { _tag: tag, message, ...fields } = error;
  if (!Predicate.isString(tag) && Predicate.isString(message)) return message;
  const json = Option.getOrUndefined(Option.filter(toJson(fields), (text) => text !== "{}"));
  const head = [tag, message].filter((part) => Predicate.isString(part) && part !== "").join(": ");
  return `${head} ${cap(json ?? "", MAX_FIELDS_BYTES)}`.trim();
};
