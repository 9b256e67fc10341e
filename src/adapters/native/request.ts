import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Option from "effect/Option";
import * as Random from "effect/Random";
import * as Result from "effect/Result";
import { costOf, promptTokens } from "../../domain/spend/cost.ts";
import { AuthRequiredError, RateLimitedError, TurnFailedError } from "../../domain/errors.ts";
import type { TokenUsage } from "../../domain/session/events.ts";
import { ModelError, RefusalError } from "../../domain/model/model.ts";
import { isBlankReply } from "../../domain/model/modelMessage.ts";
import { MAX_REPLY_CHARS, type ReplyMeter, replyTooLarge } from "../../domain/model/replySize.ts";
import { limitOf } from "../../domain/validation.ts";
import type { ModelListener, ModelRequest } from "../../ports/Model.ts";
import { endChatSpan, startChatSpan } from "./span.ts";
import { type Turn, warn } from "./turn.ts";

/** The longest that one request waits between its attempts, in all. */
const MAX_WAIT_MS = 60_000;
const MAX_ATTEMPTS = 8;
/** An outage costs nothing to wait out. An attempt that was paid for, or that stalled for minutes, is made less often. */
const MAX_COSTLY_ATTEMPTS = 3;
const IDLE_TIMEOUT_MS = 300_000;

/** Reports what a request used. A reply without a count was not free, so it is `unpriced`. */
const reportUsage = (
  { emit, model, rounds }: Turn,
  request: ModelRequest,
  usage: TokenUsage | undefined,
  charged: number | undefined,
) => {
  const tokens = usage ?? { inputTokens: 0, outputTokens: 0 };
  const measuresContext = usage !== undefined && request.purpose === "turn";
  emit({
    type: "usage",
    round: rounds.current,
    ...tokens,
    ...(charged === undefined ? costOf(tokens, usage && model.price) : { costUsd: charged, costSource: "reported" }),
    ...(measuresContext && { contextUsed: promptTokens(usage) + usage.outputTokens }),
    ...(measuresContext && model.contextWindow && { contextSize: model.contextWindow }),
  });
};

/** Picks out a model's failures by their reason. */
export const failedWith =
  (...reasons: Array<ModelError["reason"]>) =>
  (error: { readonly _tag: string }): error is ModelError =>
    error instanceof ModelError && reasons.includes(error.reason);

/** One attempt: streams its deltas, holds it to the idle deadline and the size limit, and reports its tokens however it ends. */
const attempt = Effect.fnUntraced(function* (turn: Turn, request: ModelRequest, onCostly: () => void) {
  const { emit, model, conversation } = turn;
  const clock = yield* Clock.Clock;
  const round = turn.rounds.current;
  const idleMs = turn.options.streamIdleTimeoutMs ?? IDLE_TIMEOUT_MS;
  const maxChars = limitOf(turn.options.maxReplyChars, MAX_REPLY_CHARS);
  let size = 0;
  let heardAt = clock.currentTimeMillisUnsafe();
  let usage: TokenUsage | undefined;
  let charged: number | undefined;
  let said = "";
  let generated = false;
  // An aborted stream can still hold parts, which must not land in the next attempt.
  let shown = request.purpose === "turn";

  const alive = () => void (heardAt = clock.currentTimeMillisUnsafe());
  const listener: ModelListener & ReplyMeter = {
    alive,
    admit: (chars) => (size += chars) <= maxChars,
    text: (text) => {
      alive();
      generated = true;
      if (!shown || text === "") return;
      said += text;
      emit({ type: "text_delta", round, text });
    },
    thinking: (text) => {
      alive();
      generated = true;
      if (shown && text !== "") emit({ type: "thinking_delta", round, text });
    },
    usage: (tokens, costUsd) => {
      alive();
      [usage, charged] = [tokens, costUsd];
    },
    warn: (message) => {
      if (!model.warned.has(message)) warn(turn, "model_warning", message);
      model.warned.add(message);
    },
    notice: (code, message) => warn(turn, code, message),
  };

  const stalled = Effect.gen(function* () {
    for (let left = idleMs; left > 0; left = heardAt + idleMs - clock.currentTimeMillisUnsafe())
      yield* Effect.sleep(left);
    onCostly();
    return yield* new ModelError({ reason: "unavailable", message: `The model sent nothing for ${idleMs} ms` });
  });

  const span = yield* startChatSpan(turn);
  const generating = Effect.withParentSpan(model.generate(request, listener), span, { captureStackTrace: false });
  const reply = yield* Effect.onExit(Effect.raceFirst(generating, stalled), (exit) => {
    shown = false;
    const answered = Exit.isSuccess(exit) || Option.exists(Exit.findErrorOption(exit), failedWith("bad_reply"));
    if (usage || generated || answered) {
      reportUsage(turn, request, usage, charged);
      onCostly();
    }
    // The person has read what came before they cancelled, so the model should know that it said it.
    if (Exit.hasInterrupts(exit) && said !== "")
      conversation.add({ role: "assistant", model: model.name, content: [{ type: "text", text: turn.scrub(said) }] });
    return endChatSpan(span, exit, usage);
  }).pipe(Effect.mapError((error) => (size > maxChars ? replyTooLarge(model.name, maxChars) : error)));
  const silent = isBlankReply(reply.content) && !/\S/.test(said);
  return { ...reply, silent, contextTokens: usage && promptTokens(usage) + usage.outputTokens };
});

/** Asks the model, and asks again after a fault that may pass. */
export const requestReply = Effect.fnUntraced(function* (turn: Turn, request: ModelRequest) {
  const { maxAttempts, baseDelayMs = 500, maxWaitMs = MAX_WAIT_MS } = turn.options.retry ?? {};
  const reset = (next: number) => {
    if (request.purpose === "turn") turn.emit({ type: "stream_reset", round: turn.rounds.current, attempt: next });
  };
  for (let attempts = 1, costly = 0, left = maxWaitMs; ; attempts++) {
    const before = costly;
    const result = yield* Effect.result(attempt(turn, request, () => (costly = before + 1)));
    if (Result.isSuccess(result)) return result.success;

    const error = result.failure;
    if (!failedWith("unavailable", "rate_limited", "bad_reply")(error)) {
      // The loop asks again after these too, and what has streamed is no part of that answer.
      if (costly > before && failedWith("overflow", "stale_thinking")(error)) reset(attempts + 1);
      return yield* error;
    }
    const backoff = Math.ceil(baseDelayMs * 2 ** (attempts - 1) * (1 - (yield* Random.next) / 4));
    // A wait of 20 ms is when one more token is free, and would use up every attempt at once.
    const wait = Math.max(error.retryAfterMs ?? 1, Math.min(backoff, left));
    const spent = attempts >= (maxAttempts ?? MAX_ATTEMPTS) || costly >= (maxAttempts ?? MAX_COSTLY_ATTEMPTS);
    if (spent || wait > left) return yield* error;
    left -= wait;

    reset(attempts + 1);
    yield* turn.checkBudget;
    const code = error.reason === "rate_limited" ? "rate_limited" : "retrying";
    warn(
      turn,
      code,
      `Attempt ${attempts} of ${maxAttempts ?? MAX_ATTEMPTS} failed; trying again in ${wait} ms. ${error.message}`,
    );
    yield* Effect.sleep(wait);
  }
});

/** The error that ends a turn, once a model's failure is final. */
export const toTurnError = ({ reason, message: said, retryAfterMs }: ModelError, model: string) => {
  const message = (what: string, remedy: string) => `${model} ${what}. ${remedy} (${said})`;
  const failed = (detail: string, what: string, remedy: string) =>
    new TurnFailedError({ message: message(what, remedy), detail, retryAfterMs });
  switch (reason) {
    case "auth":
      return new AuthRequiredError({ message: message("refused the API key", "Check the credentials.") });
    case "rate_limited":
      return new RateLimitedError({ message: message("is rate limited", "Send again later."), retryAfterMs });
    case "quota":
      return new RateLimitedError({
        message: message("has no quota left", "Check the account's billing."),
        detail: "quota",
      });
    case "unavailable":
      return failed("model_unavailable", "did not answer", "Send again later.");
    case "bad_reply":
      return failed("bad_reply", "gave no usable reply", "Send again, or use another model.");
    case "moderated":
      return new RefusalError({
        message: message("was stopped by its provider's filter", "Reword the prompt, or use another model."),
        detail: "refusal",
      });
    case "overflow":
      return failed(
        "context_overflow",
        "cannot fit the conversation in its context window",
        "Send less, allow compaction, or use a larger model.",
      );
    case "stale_thinking":
    case "rejected":
      return failed("request_rejected", "refused the request", "Check its name and address, the prompt and the tools.");
  }
};
