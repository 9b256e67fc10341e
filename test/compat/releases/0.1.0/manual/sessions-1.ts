import { acpBackend, createAgentSession, createFileTranscriptStore } from "turnwise";

await using session = await createAgentSession({
  backend: acpBackend({ agent: "claude" }),
  profile: "ask",
  workdir: "/srv/project",
  transcriptStore: createFileTranscriptStore("/srv/sessions"),
});

for await (const event of session.send("Fix the failing test")) {
  if (event.type === "text_delta") process.stdout.write(event.text);
  if (event.type === "approval_requested" && event.answerable) {
    session.answer(event.requestId, { decision: event.kind === "edit" ? "allow" : "deny" });
  }
  if (event.type === "turn_end" && event.error) console.error(event.error.code, event.error.message);
}
