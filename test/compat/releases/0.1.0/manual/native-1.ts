import { createAgentSession, createFileTranscriptStore, nativeBackend } from "turnwise";

await using session = await createAgentSession({
  backend: nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" } }),
  profile: "full",
  workdir: "/srv/project",
  transcriptStore: createFileTranscriptStore("/srv/sessions"),
});

for await (const event of session.send("Fix the failing test")) {
  if (event.type === "text_delta") process.stdout.write(event.text);
  if (event.type === "turn_end") console.log(event.status, event.costUsd, event.costSource);
}
