import { acpBackend, createAgentSession, createMemoryTranscriptStore } from "turnwise";

await using session = await createAgentSession({
  backend: acpBackend({ agent: "claude" }),
  profile: "read",
  workdir: process.cwd(),
  transcriptStore: createMemoryTranscriptStore(),
});
for await (const event of session.send("Summarise this repository")) {
  if (event.type === "text_delta") process.stdout.write(event.text);
}
