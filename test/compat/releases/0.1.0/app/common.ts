import { mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AgentSession, EmbedderTool, SessionEvent } from "turnwise";

/** A later release may add types, which a program ignores, and may give more or fewer notices. */
const KNOWN = new Set(
  `turn_start text_delta thinking_delta stream_reset tool_call tool_result approval_requested approval_resolved question
  question_resolved usage plan compaction steer handoff client_activity agent_update turn_end`.split(/\s+/),
);
export const isKnown = ({ type }: { type: string }) => KNOWN.has(type);

/** Whoever runs a program gives it a TMPDIR, and removes that. */
export const scratch = () => realpathSync(mkdtempSync(join(tmpdir(), "scratch-")));

export const clock: EmbedderTool = {
  name: "clock",
  description: "Tells the time",
  inputSchema: { type: "object" },
  approval: "never",
  run: async () => ({ content: "noon" }),
};

export async function all<A>(items: AsyncIterable<A>) {
  const found: Array<A> = [];
  for await (const item of items) found.push(item);
  return found;
}

/** Runs a turn, allowing each call and taking each question's first choice. */
export async function agree(session: AgentSession, prompt: string) {
  const events: Array<SessionEvent> = [];
  for await (const event of session.send(prompt)) {
    events.push(event);
    if (event.type === "approval_requested") session.answer(event.requestId, { decision: "allow" });
    if (event.type === "question") session.answer(event.requestId, { text: event.choices?.[0] ?? "Yes" });
  }
  return events.filter(isKnown);
}

const VARYING = /^(at|\w+At|cursor|\w*[sS]essionId|\w*[tT]urnId|requestId|callId|message|workdir)$/;

/** Keeps only the type of what differs from run to run, and of messages for people. */
export const steady = (value: unknown): unknown =>
  JSON.parse(JSON.stringify(value, (key, one) => (VARYING.test(key) && typeof one === "string" ? "a string" : one)));

/** Prints what a program saw, by the name of each behaviour. */
export const report = (seen: Record<string, unknown>) => console.log(JSON.stringify(seen));
