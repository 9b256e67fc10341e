import { createAgentSession, createMemoryTranscriptStore, nativeBackend } from "turnwise";

await using session = await createAgentSession({
  backend: nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" } }),
  profile: "ask",
  workdir: "/srv/project",
  transcriptStore: createMemoryTranscriptStore(),
  permissions: {
    deny: [{ kind: "delete" }],
    allow: [{ kind: "edit" }, { kind: "execute", title: /^npm test$/ }],
  },
  beforeToolCall: ({ paths = [] }) =>
    paths.some((path) => path.endsWith(".lock"))
      ? { decision: "deny", reason: "Lock files are generated." }
      : undefined,
});
