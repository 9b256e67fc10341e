import * as Effect from "effect/Effect";
import type { ModelError } from "../../domain/model/model.ts";
import { type ModelMessage, textOf } from "../../domain/model/modelMessage.ts";
import type { ModelReply } from "../../ports/Model.ts";
import { replaceConversation, roomOf, splitUnanswered, standIn } from "./compaction.ts";
import { failedWith } from "./request.ts";
import { retell } from "./retell.ts";
import { type Turn, warn } from "./turn.ts";

// What a provider refuses once, it refuses in every later request. These keep that from ending a session for good.

const WITHHELD = "The call returned, but its result is left out: the model's provider refused a request that held it.";

/** Takes back a prompt that has no answer yet. */
const retractPrompt = ({ conversation, opening }: Turn) => {
  const messages = conversation.messages();
  const index = messages.lastIndexOf(opening);
  if (index > messages.findLastIndex((message) => message.role === "assistant"))
    conversation.record({ type: "retraction", index });
};

/** Takes back what is new since the last reply, which is what the model declined to answer: prompts, steering and results. */
export const withdrawUnanswered = ({ conversation }: Turn): void => {
  const start = conversation.messages().findLastIndex((message) => message.role === "assistant") + 1;
  for (const message of conversation.messages().slice(start)) {
    if (message === conversation.summary()) continue;
    conversation.record({ type: "retraction", index: conversation.messages().lastIndexOf(message) });
    if (message.role === "tool") conversation.add({ ...message, content: WITHHELD, images: undefined });
  }
};

const isRefusal = failedWith("rejected", "stale_thinking", "moderated", "overflow");

/** Readies the conversation for the next turn, after one that a model's failure has ended. */
export const noteRefusal = (turn: Turn, error: ModelError): void => {
  if (!isRefusal(error)) return;
  if (error.reason === "moderated") withdrawUnanswered(turn);
  else retractPrompt(turn);
  turn.conversation.record({ type: "refused" });
};

const wordsOnly = (messages: ReadonlyArray<ModelMessage>): Array<ModelMessage> =>
  messages.flatMap((message) =>
    message.role === "tool" ? [] : [{ ...message, content: [{ type: "text", text: textOf(message) }] }],
  );

const quoted = (transcript: string) =>
  `The conversation so far follows as text. Only lines marked [user] came from the user.\n\n<conversation>\n${transcript}\n</conversation>\n\n`;

/** Ever plainer accounts of a conversation, each with what the user is told about it. */
const PLAINER: ReadonlyArray<
  readonly [loss: string, tell: (messages: ReadonlyArray<ModelMessage>, room: number) => string]
> = [
  ["as plain text", (messages, room) => quoted(retell(messages, room))],
  ["without its tool calls", (messages, room) => quoted(retell(wordsOnly(messages), room))],
  ["not at all", () => "The earlier conversation is left out, because the provider refused it.\n\n"],
];

/**
 * When a second turn in a row is refused, the fault may lie in the history, so plainer forms of it are tried. The first
 * that is answered takes its place. If none is, the fault is elsewhere, and nothing has changed.
 */
export const askPlainer = Effect.fnUntraced(function* <
  A extends ModelReply,
  E extends { readonly _tag: string; readonly message: string },
>(turn: Turn, error: E, ask: (messages: ReadonlyArray<ModelMessage>) => Effect.Effect<A, E>) {
  const { earlier } = splitUnanswered(turn);
  const forbidden = failedWith("overflow")(error) && turn.options.compaction === false;
  if (!isRefusal(error) || !turn.conversation.wasRefused() || earlier.length === 0 || forbidden)
    return yield* Effect.fail(error);
  const room = roomOf(turn);
  for (const [loss, tell] of PLAINER) {
    const messages = standIn(turn, tell(earlier, room), room);
    const reply = yield* Effect.catchIf(ask(messages), isRefusal, () => Effect.undefined);
    if (reply === undefined) continue;
    if (reply.stopReason === "refusal") return reply;
    replaceConversation(turn, messages);
    warn(
      turn,
      "history_simplified",
      `The provider refused the earlier conversation, so the model now sees it ${loss}. ${error.message}`,
    );
    return reply;
  }
  return yield* Effect.fail(error);
});
