import { appendFileSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import {
  createAgentSession,
  createFileTranscriptStore,
  deleteAgentSession,
  listAgentSessions,
  readAgentSession,
} from "../../../src/index.ts";
import { collect } from "../../support/events.ts";
import { scriptedOptions } from "../../support/sessions.ts";
import { headerOf, storedSession, turnStart } from "../../support/stores.ts";
import { tempDir } from "../../support/temp.ts";

function place() {
  const directory = tempDir();
  const options = { transcriptStore: createFileTranscriptStore(directory) };
  const listed = async () => (await listAgentSessions(options)).sessions;
  return { directory, options, listed, store: options.transcriptStore, file: join(directory, "a.jsonl") };
}

async function afterOneTurn() {
  const where = place();
  const session = await createAgentSession(
    scriptedOptions([[{ usage: { costUsd: 1 } }]], { ...where.options, sessionId: "a" }),
  );
  await collect(session.send("Sécret"));
  await session.close();
  return where;
}

it("lists what the log says, wherever a crash cut the file", async () => {
  const { file, options, listed } = await afterOneTurn();
  const bytes = readFileSync(file);
  const lineEnds = [...bytes.keys()].filter((index) => bytes[index] === 0x0a).slice(1);
  for (const length of lineEnds.flatMap((end) => [end - 100, end - 1, end, end + 1])) {
    writeFileSync(file, bytes.subarray(0, length));
    expect(await listed()).toEqual([(await readAgentSession("a", options)).summary]);
  }
});

it("sees what is appended with no summary, as version 0.1.0 does it, before and after a listing", async () => {
  const { file, store, listed } = await afterOneTurn();
  const { length } = (await store.read("a")).records;
  for (const more of [1, 2]) {
    appendFileSync(file, `${JSON.stringify(turnStart("a", length + more))}\n`);
    expect(await listed()).toMatchObject([{ turns: 1 + more }]);
    expect(await store.summaries.read("a")).toMatchObject({ turns: 1 + more });
  }
});

it("sees an edit further up the file", async () => {
  const { file, listed } = await afterOneTurn();
  writeFileSync(file, readFileSync(file, "utf8").replace('"prompt":"Sécret"', '"prompt":"Redacted"'));
  expect(await listed()).toMatchObject([{ title: "Redacted" }]);
});

it("does not list a copy of a file as a second session", async () => {
  const { directory, file, options } = await afterOneTurn();
  cpSync(file, join(directory, "b.jsonl"));
  expect(await listAgentSessions(options)).toMatchObject({
    sessions: [{ sessionId: "a" }],
    unreadable: [{ sessionId: "b" }],
  });
});

it("summarizes the logs of version 0.1.0 without changing them", async () => {
  const { directory, store, options, listed } = place();
  cpSync(new URL("../../compat/releases/0.1.0/stored/files", import.meta.url), directory, { recursive: true });
  const ids = await store.list();
  const logs = () => ids.map((id) => readFileSync(join(directory, `${id}.jsonl`), "utf8"));
  const before = logs();
  const first = await listed();
  expect(first).toHaveLength(9);
  expect((await store.summaries.list({})).missing).toEqual([]);
  for (const summary of await listed())
    expect(summary).toStrictEqual((await readAgentSession(summary.sessionId, options)).summary);
  expect(logs()).toEqual(before);
});

it("keeps a note private, makes a damaged one again, and drops it with its log", async () => {
  const { directory, file, store, options, listed } = place();
  const notes = join(directory, ".summaries");
  for (const id of ["a", "b"]) await storedSession(store, id);
  const before = await listed();
  expect(statSync(join(notes, "a.json")).mode & 0o777).toBe(0o600);
  writeFileSync(join(notes, "a.json"), "{");
  expect(await listed()).toEqual(before);
  await deleteAgentSession("b", options);
  expect(readdirSync(notes)).toEqual(["a.json"]);
  rmSync(file);
  await listed();
  expect(readdirSync(notes)).toEqual([]);
});

it("deletes a session beside files that cannot be read", async () => {
  const { directory, store, options } = await afterOneTurn();
  mkdirSync(join(directory, "folder.jsonl"));
  writeFileSync(join(directory, "damaged.jsonl"), "?\n");
  await deleteAgentSession("a", options);
  expect((await store.list()).toSorted()).toEqual(["damaged", "folder"]);
});

it("reads a header of any length alone", async () => {
  const { file, store } = place();
  const header = headerOf("a", { tenancy: { owner: "é}\n".repeat(10_000), profile: "read" } });
  await store.create(header);
  appendFileSync(file, "{oops\n".repeat(10_000));
  expect(await store.read("a", { from: 2 ** 31 - 1 })).toEqual({ header, records: [] });
});
