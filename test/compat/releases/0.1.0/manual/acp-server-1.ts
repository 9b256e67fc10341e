import { createFileTranscriptStore, nativeBackend } from "turnwise";
import { serveAcp } from "turnwise/server";

await serveAcp({
  backend: ({ mcpServers }) =>
    nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" }, mcpServers }),
  transcriptStore: createFileTranscriptStore("/var/lib/reviewer"),
  profile: "ask",
  budget: { maxCostUsd: 5 },
});
