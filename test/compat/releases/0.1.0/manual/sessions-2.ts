import { acpBackend, createFileTranscriptStore, resumeAgentSession } from "turnwise";

declare const id: string;

await using session = await resumeAgentSession(id, {
  backend: acpBackend({ agent: "claude" }),
  profile: "ask",
  workdir: "/srv/project",
  transcriptStore: createFileTranscriptStore("/srv/sessions"),
});
if (session.lastTurn?.status === "interrupted") console.log("The host died during the last turn.");
