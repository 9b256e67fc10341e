import { readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { acpBackend, createFileTranscriptStore, deleteAgentSession } from "../../../src/index.ts";
import { acpAgentTool } from "../../../src/steps.ts";
import { scriptedModelBackend } from "../../../src/testing.ts";
import { CHILD, childSession, play } from "../../adapters/acp/childAgent.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";

it("deleting a session removes the private state of each agent that it had, and of its delegates, and no other", async (context) => {
  needs(context, hasBubblewrap(), "bubblewrap");
  const [stateDir, transcriptStore] = [tempDir(), createFileTranscriptStore(tempDir())];
  const directories = () => readdirSync(`${stateDir}/sessions`);
  const other = await childSession({ allowUnsandboxed: false, stateDir }, { transcriptStore });
  await play(other, "shell true");
  const before = directories();

  const agent = { agent: CHILD, stateDir, env: { HOME: tempDir() } };
  const delegating = scriptedModelBackend([{ tool: { name: "helper", input: { prompt: "shell true" } } }, "Done"]);
  const tools = [acpAgentTool({ ...agent, name: "helper", approval: "never" })];
  const session = await childSession({}, { backend: delegating, transcriptStore, tools });
  await play(session, "Delegate");
  await session.close();
  const twice = await childSession({ allowUnsandboxed: false, stateDir }, { transcriptStore });
  await play(twice, "shell true");
  await twice.handOff(acpBackend(agent));
  await play(twice, "shell true");
  await twice.close();
  expect(directories()).toHaveLength(4);

  await deleteAgentSession(session.id, { transcriptStore });
  expect(directories()).toHaveLength(3);
  await deleteAgentSession(twice.id, { transcriptStore });
  expect(directories()).toEqual(before);
});
