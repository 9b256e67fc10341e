import * as Effect from "effect/Effect";
import { toRequestMessages } from "../../domain/history.ts";
import type { ModelError } from "../../domain/model.ts";
import { canCompact, compact, shouldCompact } from "./compaction.ts";
import { requestReply } from "./request.ts";
import type { Turn } from "./turn.ts";

const ask = Effect.fnUntraced(function* (turn: Turn) {
  const { conversation, model, toolbox } = turn;
  const stored = { system: toolbox.systemPrompt, messages: conversation.messages() };
  const { system = stored.system, messages = stored.messages } = yield* turn.runHandler("beforeRequest", stored);
  return yield* requestReply(turn, {
    system: turn.scrub(system),
    messages: toRequestMessages(messages, { model: model.name, image: model.image }),
    tools: yield* toolbox.offer(turn),
    effort: model.effort,
    purpose: "turn",
  });
});

const failedWith =
  (...reasons: Array<ModelError["reason"]>) =>
  (error: { readonly _tag: string }): error is ModelError =>
    error._tag === "ModelError" && reasons.includes((error as ModelError).reason);

/** Gets the model's next reply, changing the conversation where the provider would not take it as it is. */
export const nextReply = Effect.fnUntraced(function* (turn: Turn) {
  const warn = (code: string, message: string) => turn.emit({ type: "notice", level: "warning", code, message });

  if (shouldCompact(turn)) {
    // The window is not full yet, so the turn can go on without the summary.
    yield* Effect.catchIf(compact(turn), failedWith("unavailable", "rejected", "overflow"), (error) =>
      Effect.sync(() => warn("compaction_failed", `The conversation was not compacted. ${error.message}`)),
    );
    yield* turn.checkBudget;
  }

  const askAfresh = Effect.catchIf(ask(turn), failedWith("stale_thinking"), (error) => {
    // Newer models bind thinking to the system prompt and tools, which can differ after a resume.
    turn.conversation.record({ type: "thinking_dropped" });
    warn("thinking_dropped", `The provider refused earlier thinking, so it was left out. ${error.message}`);
    return ask(turn);
  });

  return yield* Effect.catchIf(askAfresh, failedWith("overflow"), (error) =>
    canCompact(turn)
      ? compact(turn).pipe(Effect.andThen(turn.checkBudget), Effect.andThen(ask(turn)))
      : Effect.fail(error),
  );
});
