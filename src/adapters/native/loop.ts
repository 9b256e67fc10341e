import * as Effect from "effect/Effect";
import { MaxRoundsError, MaxTokensError, RefusalError, RepeatedCallsError } from "../../domain/model/model.ts";
import { type AssistantMessage, callsOf, resultOf, textOf, userText } from "../../domain/model/modelMessage.ts";
import type { ModelReply } from "../../ports/Model.ts";
import { runCalls } from "./calls.ts";
import { toUserMessage } from "./content.ts";
import { noteRefusal, withdrawUnanswered } from "./refusal.ts";
import { type Exchange, Repeats } from "./repeats.ts";
import { toTurnError } from "./request.ts";
import { nextReply } from "./round.ts";
import { type Turn, warn } from "./turn.ts";

const MAX_ROUNDS = 500;
const MAX_REPEATS = 6;

const STOP_REPEATING =
  "[Automatic note, not from the user] You are repeating calls that give the same results as before. Try something different, or stop and say what is in the way. If you go on repeating them, the turn will be ended.";

/** Answers one prompt: asks the model and runs its tools until it has no more calls to make. */
export const runLoop = Effect.fnUntraced(
  function* (given: Omit<Turn, "opening">) {
    const sent = hasBeenTold(given) ? given.prompt.slice(given.digest?.length) : given.prompt;
    const { prompt = sent } = yield* given.runHandler("beforeTurn", { prompt: sent });
    const turn = { ...given, opening: yield* toUserMessage(prompt, given.content, given.scrub) };
    turn.conversation.add(turn.opening);

    yield* Effect.catchTag(runRounds(turn), "ModelError", (error) => {
      noteRefusal(turn, error);
      return Effect.fail(toTurnError(error, turn.model.name));
    });
    return { stopReason: "end_turn" };
  },
  // However the turn ends, steering that was accepted reaches the conversation.
  (effect, turn) =>
    Effect.ensuring(
      effect,
      Effect.sync(() => {
        turn.steering.open = false;
        takeSteering(turn);
      }),
    ),
);

const runRounds = Effect.fnUntraced(function* (turn: Turn) {
  const { conversation, steering, rounds } = turn;
  const maxRounds = turn.options.maxRounds ?? MAX_ROUNDS;
  const repeats = new Repeats((turn.options.maxRepeats ?? MAX_REPEATS) || Infinity);

  for (; steering.open; rounds.current++) {
    if (rounds.current >= maxRounds) {
      const message = `The turn used its ${maxRounds} rounds. Send another prompt to go on, or raise maxRounds.`;
      return yield* new MaxRoundsError({ message, detail: "max_turn_requests" });
    }
    yield* turn.checkBudget;
    if (steering.texts.length > 0) repeats.reset();
    takeSteering(turn);

    // Ask the model. A refused reply is not kept, since a provider would refuse what follows it too.
    const reply = yield* nextReply(turn);
    if (reply.stopReason === "refusal") {
      withdrawUnanswered(turn);
      const message = `${turn.model.name} declined to answer. Reword the prompt, or use another model.`;
      return yield* new RefusalError({ message, detail: "refusal" });
    }
    const answer = toAnswer(turn, reply);
    const calls = callsOf(answer.content);
    conversation.add(answer, reply.contextTokens);

    // A reply that was cut off may hold half a call, or half a plan: run none of it.
    if (reply.stopReason === "max_tokens") {
      for (const call of calls) conversation.add(resultOf(call, "Not run: the reply reached the output limit.", true));
      const message = `${turn.model.name} reached its output limit. Ask it to go on, in smaller steps.`;
      return yield* new MaxTokensError({ message, detail: "max_tokens" });
    }

    // Run its tools, or end the turn unless someone has more to say.
    if (calls.length > 0) {
      yield* checkProgress(turn, repeats, yield* runCalls(turn, calls));
    } else if (steering.texts.length === 0) {
      if (reply.silent && !turn.options.rawReplies)
        warn(turn, "empty_reply", `${turn.model.name} stopped without an answer.`);
      const { followUp } = yield* turn.runHandler("beforeTurnEnd", { text: textOf(answer) });
      if (followUp) steering.texts.push(followUp);
      steering.open = steering.texts.length > 0;
    }
  }
});

/** Whether a turn that failed has left the digest of a hand-off in the conversation, or a summary of it. */
const hasBeenTold = ({ digest, conversation, scrub }: Omit<Turn, "opening">): boolean =>
  digest !== undefined &&
  conversation.messages().some((message) => message.role === "assistant" || textOf(message).includes(scrub(digest)));

const takeSteering = ({ conversation, steering, scrub }: Omit<Turn, "opening">) => {
  for (const text of steering.texts.splice(0)) {
    const message = userText(scrub(text));
    steering.taken.push(message);
    conversation.add(message);
  }
};

/** Warns a model that goes round in circles, and then stops it. */
const checkProgress = Effect.fnUntraced(function* (turn: Turn, repeats: Repeats, round: ReadonlyArray<Exchange>) {
  const verdict = repeats.add(round);
  if (verdict === "fine") return;
  const what = `${turn.model.name} keeps calling ${[...new Set(round.map(([call]) => call.name))].join(", ")} for the same results`;
  if (verdict === "stop")
    return yield* new RepeatedCallsError({ message: `${what}. Tell it what to try instead, or raise maxRepeats.` });
  turn.conversation.add(userText(STOP_REPEATING));
  warn(turn, "repeated_calls", `${what}, and has been told to stop.`);
});

const toAnswer = ({ conversation, model }: Turn, reply: ModelReply): AssistantMessage => ({
  role: "assistant",
  model: model.name,
  content: reply.content.map((part) =>
    part.type === "tool_call" ? { ...part, callId: conversation.claimCallId(part.callId) } : part,
  ),
});
