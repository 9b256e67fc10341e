import { createAgentSession, createMemoryTranscriptStore, nativeBackend } from "turnwise";
import { acpAgentTool, codex } from "turnwise/steps";

await using planner = await createAgentSession({
  backend: nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" } }),
  profile: "ask",
  workdir: "/srv/project",
  transcriptStore: createMemoryTranscriptStore(),
  tools: [acpAgentTool({ agent: codex() })],
});
