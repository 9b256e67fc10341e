import * as Effect from "effect/Effect";
import { toRequestMessages } from "../../domain/model/history.ts";
import { ModelError } from "../../domain/model/model.ts";
import type { ModelMessage } from "../../domain/model/modelMessage.ts";
import { canCompact, compact, shouldCompact } from "./compaction.ts";
import { askPlainer } from "./refusal.ts";
import { failedWith, requestReply } from "./request.ts";
import { type Turn, warn } from "./turn.ts";

const ask = Effect.fnUntraced(function* (turn: Turn, history?: ReadonlyArray<ModelMessage>) {
  const { conversation, model, toolbox } = turn;
  const stored = { system: toolbox.systemPrompt, messages: history ?? conversation.messages() };
  const { system = stored.system, messages = stored.messages } = yield* turn.runHandler("beforeRequest", stored);
  return yield* requestReply(turn, {
    system: turn.scrub(system),
    messages: toRequestMessages(messages, { model: model.name, image: model.image }),
    tools: yield* toolbox.offer(turn),
    effort: model.effort,
    purpose: "turn",
  });
});

/** Gets the model's next reply, changing the conversation where the provider would not take it as it is. */
export const nextReply = Effect.fnUntraced(function* (turn: Turn) {
  if (shouldCompact(turn)) {
    // The window is not full yet, so the turn can go on without the summary.
    yield* Effect.catchIf(
      compact(turn),
      failedWith("unavailable", "bad_reply", "rejected", "moderated", "overflow"),
      (error) =>
        Effect.sync(() => {
          turn.compaction.failed = true;
          warn(turn, "compaction_failed", `The conversation was not compacted. ${error.message}`);
        }),
    );
    yield* turn.checkBudget;
  }

  return yield* ask(turn).pipe(
    Effect.catchIf(failedWith("stale_thinking"), (error) => {
      // Newer models bind thinking to the system prompt and tools, which can differ after a resume.
      turn.conversation.record({ type: "thinking_dropped" });
      warn(turn, "thinking_dropped", `The provider refused earlier thinking, so it was left out. ${error.message}`);
      return ask(turn);
    }),
    Effect.catchIf(failedWith("overflow"), (error) =>
      canCompact(turn) ? Effect.andThen(compactAfter(turn, error), ask(turn)) : Effect.fail(error),
    ),
    Effect.catch((error) => askPlainer(turn, error, (messages) => ask(turn, messages))),
  );
});

/** Without a summary, the overflow stands. */
const compactAfter = (turn: Turn, overflow: ModelError) =>
  compact(turn).pipe(
    Effect.catchIf(failedWith("bad_reply"), ({ message }) =>
      Effect.fail(new ModelError({ reason: "overflow", message: `${overflow.message}. ${message}` })),
    ),
    Effect.andThen(turn.checkBudget),
  );
