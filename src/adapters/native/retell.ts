import type { ModelMessage } from "../../domain/model/modelMessage.ts";
import { head, tail } from "../../domain/text.ts";

/** Characters kept of each tool call and of each older result, from the most to the least. The agent can read a file again. */
const DETAILS = [2000, 400, 80];

/** `text`, or its start and its end if it is longer than `limit`. */
export const abridge = (text: string, limit: number): string =>
  text.length <= limit ? text : `${head(text, limit * 0.3)}\n[… left out …]\n${tail(text, Math.floor(limit * 0.7))}`;

const render = (messages: ReadonlyArray<ModelMessage>, detail: number, newest: number): string => {
  const lastReply = messages.findLastIndex((message) => message.role === "assistant");
  const entries = messages.flatMap((message, index) => {
    if (message.role === "tool")
      return `[${message.name} ${message.isError ? "failed" : "returned"}] ${abridge(message.content, index > lastReply ? newest : detail)}`;
    return message.content.flatMap((part) => {
      if (part.type === "thinking") return [];
      if (part.type === "tool_call")
        return `[assistant called ${part.name}] ${abridge(JSON.stringify(part.input), detail)}`;
      return `[${message.role}] ${part.type === "text" ? part.text : "(an image)"}`;
    });
  });
  return entries.join("\n\n");
};

/**
 * A conversation as about `room` characters of plain text, which needs no tools declared. The tools' words give way before
 * anyone's own do. The agent has yet to see the newest results, so those are kept longest.
 */
export const retell = (messages: ReadonlyArray<ModelMessage>, room: number): string => {
  let text = "";
  for (const [index, detail] of DETAILS.entries()) {
    text = render(messages, detail, room / 2 ** index);
    if (text.length <= room) break;
  }
  return abridge(text, room);
};
