// A session outlives its process: reopen it by id, and read on from a cursor.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createAgentSession, createFileTranscriptStore, resumeAgentSession } from "turnwise";
import { scriptedModelBackend } from "turnwise/testing";

const directory = await mkdtemp(join(tmpdir(), "turnwise-"));
const options = {
  backend: scriptedModelBackend(["Noted.", ({ messages }) => `I have ${messages.length} messages to go on.`]),
  profile: "none",
  transcriptStore: createFileTranscriptStore(directory),
} as const;

const first = await createAgentSession(options);
let cursor: string | undefined;
for await (const event of first.send("My name is Ada.")) cursor = event.cursor;
await first.close();

const second = await resumeAgentSession(first.id, options);
console.log(`The last turn was ${second.lastTurn?.status}.`);
for await (const event of second.send("Who am I?")) if (event.type === "turn_end") console.log(event.output);
for await (const event of second.events({ after: cursor })) console.log(`Since the cursor: ${event.type}`);
await second.close();

await rm(directory, { recursive: true });
