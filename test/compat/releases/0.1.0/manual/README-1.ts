import { createAgentSession, createFileTranscriptStore } from "turnwise";
import { scriptedModelBackend } from "turnwise/testing";

const write = { name: "Write", input: { file_path: "NOTES.md", content: "Noted.\n" } };
const backend = scriptedModelBackend([{ tool: write }, "I wrote it."], { allowUnsandboxed: true });

const transcriptStore = createFileTranscriptStore(".sessions");
const session = await createAgentSession({ backend, transcriptStore, profile: "ask", workdir: process.cwd() });
for await (const event of session.send("Start a notes file.")) {
  if (event.type === "approval_requested") session.answer(event.requestId, { decision: "allow" });
  if (event.type === "turn_end") console.log(event.error?.message ?? event.output);
}
await session.close();
