import { TurnFailedError } from "../errors.ts";

/** Several times the longest output that any model is sold with. */
export const MAX_REPLY_CHARS = 8_000_000;

/** What a model's listener may also have, to bound a reply. Much of one is never shown, such as a call's arguments. */
export interface ReplyMeter {
  /** Counts characters as they arrive. After `false`, the reply must be given up. */
  readonly admit?: (chars: number) => boolean;
}

/** The error of a turn whose model would not stop. */
export const replyTooLarge = (model: string, limit: number): TurnFailedError =>
  new TurnFailedError({
    message: `${model} sent more than ${limit} characters in one reply, which is the limit (maxReplyChars), and was stopped. Send again, or use another model.`,
    detail: "reply_too_large",
  });
