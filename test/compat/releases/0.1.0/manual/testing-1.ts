import assert from "node:assert/strict";
import { createAgentSession, createMemoryTranscriptStore } from "turnwise";
import { scriptedBackend } from "turnwise/testing";

let deleted = false;
await using session = await createAgentSession({
  backend: scriptedBackend([
    [{ tool: { name: "Delete", kind: "delete", run: () => void (deleted = true) } }, { text: "Done." }],
  ]),
  profile: "full",
  permissions: { deny: [{ kind: "delete" }] },
  workdir: process.cwd(),
  transcriptStore: createMemoryTranscriptStore(),
});
for await (const event of session.send("Clean up")) if (event.type === "turn_end") assert.equal(event.output, "Done.");
assert.equal(deleted, false);
