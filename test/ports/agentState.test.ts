import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { beforeEach, expect, it } from "vitest";
import { type AcpBackendOptions, createMemoryTranscriptStore, type TranscriptRecord } from "../../src/index.ts";
import { releaseAgentState } from "../../src/ports/agentState.ts";
import { childSession, play } from "../adapters/acp/childAgent.ts";
import { needs } from "../support/needs.ts";
import { hasBubblewrap } from "../support/processes.ts";
import { tempDir } from "../support/temp.ts";

beforeEach((context) => needs(context, hasBubblewrap(), "bubblewrap"));

const release = (sessionId: string, records: ReadonlyArray<TranscriptRecord>) =>
  FileSystem.use((fs) => releaseAgentState(fs, sessionId, records)).pipe(
    Effect.provide(NodeFileSystem.layer),
    Effect.runPromise,
  );

const naming = (claim: string) => [{ seq: 1, kind: "state", data: { type: "backend", value: { claim } } }];

/** A closed session whose sandboxed agent has run a command. */
async function used(stateDir: string, command = "touch ~/history", backend: Partial<AcpBackendOptions> = {}) {
  const transcriptStore = createMemoryTranscriptStore();
  const session = await childSession({ allowUnsandboxed: false, stateDir, ...backend }, { transcriptStore });
  await play(session, `shell ${command}`);
  await session.close();
  const { records } = await transcriptStore.read(session.id);
  const claim = /"claim":"(.*?)"/.exec(JSON.stringify(records))?.[1] ?? "";
  return { id: session.id, records, claim, directory: dirname(dirname(claim)) };
}

it("removes a session's directory and its index entry, and follows no link that the agent left", async () => {
  const [stateDir, elsewhere] = [tempDir(), tempDir({ kept: "" })];
  const { id, records } = await used(stateDir, `ln -s ${elsewhere} ~/link`);
  expect(readdirSync(stateDir, { recursive: true }).join()).toContain("home/link");
  await release(id, records);
  await release(id, records);
  expect(readdirSync(stateDir, { recursive: true }).map(String).toSorted()).toEqual(["index", "sessions"]);
  expect(readdirSync(elsewhere)).toEqual(["kept"]);
});

it("keeps a directory until the last session that loaded its history goes", async () => {
  const stateDir = tempDir();
  const first = await used(stateDir);
  const second = await used(stateDir, "true", { load: "session-1" });
  await release(first.id, first.records);
  expect(existsSync(join(first.directory, "home/history"))).toBe(true);
  await release(second.id, second.records);
  expect(existsSync(first.directory)).toBe(false);
});

it("keeps the directory of a session from before claims, when one that loaded its history goes", async () => {
  const stateDir = tempDir();
  const first = await used(stateDir);
  rmSync(dirname(first.claim), { recursive: true });
  const second = await used(stateDir, "true", { load: "session-1" });
  await release(second.id, second.records);
  expect(existsSync(join(first.directory, "home/history"))).toBe(true);
});

it("removes nothing on a log's word alone", async () => {
  const stateDir = tempDir();
  const { id, claim, directory } = await used(stateDir);
  const uuid = crypto.randomUUID();
  const other = tempDir({ [`sessions/${uuid}/work`]: "" });
  symlinkSync(stateDir, join(other, "link"));
  await release("another-session", naming(claim));
  const paths = [
    other,
    directory,
    `${other}/sessions/${uuid}/claims/${uuid}`,
    claim.replace(stateDir, `${other}/link`),
  ];
  for (const path of paths) await release(id, naming(path));
  expect([join(directory, "home/history"), `${other}/sessions/${uuid}/work`].map(existsSync)).toEqual([true, true]);
});
