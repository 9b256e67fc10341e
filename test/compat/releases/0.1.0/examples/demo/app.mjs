// The application. It does not know which backend it runs on.
import { createAgentSession, createMemoryTranscriptStore } from "turnwise";

/** An agent's text must not drive the terminal. */
export const print = (text) => process.stdout.write(text.replaceAll(/[^\P{Cc}\n\t]/gu, ""));

export async function fixTypo({ backend, workdir, decide }) {
  const session = await createAgentSession({
    backend,
    workdir,
    profile: "ask",
    transcriptStore: createMemoryTranscriptStore(),
  });
  print(`Writes are held by: ${session.backend.enforcement.writes}\n`);
  try {
    for await (const event of session.send("Fix the typo in greet.js.")) {
      switch (event.type) {
        case "text_delta":
          print(event.text);
          break;
        case "tool_call":
          print(`→ ${event.name}\n`);
          break;
        case "approval_requested":
          if (!event.answerable) break;
          print(`? ${event.title}\n${event.diff ?? event.command ?? ""}\n`);
          session.answer(event.requestId, { decision: await decide() });
          break;
        case "question":
          if (event.answerable) session.answer(event.requestId, { text: "Use your judgement." });
          break;
        case "approval_resolved":
          print(`  ${event.decision}, by ${event.decidedBy}\n`);
          break;
        case "turn_end":
          if (event.error) throw new Error(event.error.message);
          print(
            `\nTurn ${event.status}, ${event.costSource === "unpriced" ? "unpriced" : `$${event.costUsd.toFixed(4)}`}.\n`,
          );
      }
    }
  } finally {
    await session.close();
  }
}
