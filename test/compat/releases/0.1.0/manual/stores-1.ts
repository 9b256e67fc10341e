import { createAgentSession, nativeBackend } from "turnwise";
import { createPostgresTranscriptStore } from "turnwise/sql";

declare const databaseUrl: string;

await using store = createPostgresTranscriptStore(databaseUrl);
await using session = await createAgentSession({
  backend: nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" } }),
  profile: "read",
  workdir: process.cwd(),
  transcriptStore: store,
});
