// What must hold however weak the model is. Each rule returns what is wrong, if anything.
import { brokenRule } from "turnwise/testing";

const ofType = (events, type) => events.filter((event) => event.type === type);
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

/** A provider that is busy has said nothing about the request. */
const BUSY = [429, 503, 529];

export const RULES = {
  "the server accepts every request": ({ exchanges, events }) => {
    const refused = exchanges.find(({ status }) => status >= 300 && !BUSY.includes(status));
    if (refused) return `HTTP ${refused.status}: ${JSON.stringify(refused.body.slice(0, 300))}`;
    if (!exchanges.some(({ status }) => status < 300)) return `none was answered. ${events.at(-1).error?.message}`;
  },

  "every call has a result": ({ events }) => brokenRule(events),

  "token counts equal the server's": ({ exchanges, events }) => {
    const usage = ofType(events, "usage");
    const ours = [
      sum(usage, ({ inputTokens, cacheRead = 0, cacheWrite = 0 }) => inputTokens + cacheRead + cacheWrite),
      sum(usage, ({ outputTokens }) => outputTokens),
    ].join(" + ");
    const theirs = [sum(exchanges, ({ prompt }) => prompt), sum(exchanges, ({ reply }) => reply)].join(" + ");
    if (ours !== theirs) return `turnwise counted ${ours}, and the server ${theirs}`;
  },

  "no turn hangs or ends without a reason": ({ events }) => {
    for (const { turnId, status, output, error } of ofType(events, "turn_end")) {
      const explained = ofType(events, "notice").some((notice) => notice.turnId === turnId);
      if (status === "timed_out") return "a turn ran past --timeout";
      if (status === "errored" && !(error?.code && error.message)) return "a turn failed with no error";
      if (status === "completed" && output.trim() === "" && !explained) return "a turn completed with nothing said";
    }
  },
};
