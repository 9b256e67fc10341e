import { describe, expect, it, vi } from "vitest";
import {
  createAgentSession,
  createMemoryTranscriptStore,
  deleteAgentSession,
  listAgentSessions,
  readAgentSession,
} from "../../../src/index.ts";
import { storeContract } from "../../../src/testing.ts";
import { collect } from "../../support/events.ts";
import { scriptedOptions, scriptedSession } from "../../support/sessions.ts";
import { fileOrMemory, headerOf, storedSession, withoutSummaries } from "../../support/stores.ts";

const idsOf = ({ sessions }) => sessions.map(({ sessionId }) => sessionId);

describe("a store with only the six methods passes the contract", () => {
  for (const { name, run } of storeContract(() => withoutSummaries(createMemoryTranscriptStore()))) it(name, run);
});

describe.for([...fileOrMemory, ["six methods", () => withoutSummaries(createMemoryTranscriptStore())]])(
  "on the store of %s",
  ([, make]) => {
    it("pages through sessions, the last updated first, whichever of them have a summary", async () => {
      const transcriptStore = make();
      for (const [second, id] of ["e", "d", "c", "b", "a"].entries()) {
        await storedSession(transcriptStore, id, { second, prompt: `Fix ${id}%` });
        if (id === "d") await listAgentSessions({ transcriptStore });
      }
      const first = await listAgentSessions({ transcriptStore, limit: 2 });
      await deleteAgentSession("b", { transcriptStore });
      const second = await listAgentSessions({ transcriptStore, limit: 3, after: first.next });
      expect([idsOf(first), idsOf(second), second.next]).toEqual([["a", "b"], ["c", "d", "e"], undefined]);
      expect(idsOf(await listAgentSessions({ transcriptStore }))).toEqual(["a", "c", "d", "e"]);
      expect(idsOf(await listAgentSessions({ transcriptStore, search: "X D%", limit: 1 }))).toEqual(["d"]);
    });

    it("lists what the log says at every event, and after a rename", async () => {
      const transcriptStore = make();
      const script = [[{ text: "So" }, { usage: { costUsd: 0.25 } }, { tool: { name: "Edit" } }]];
      const session = await scriptedSession(script, { transcriptStore });
      const agree = async () => {
        const { summary } = await readAgentSession(session.id, { transcriptStore });
        expect((await listAgentSessions({ transcriptStore })).sessions).toStrictEqual([summary]);
        return summary;
      };
      await collect(session.send("Fix it"), async (event) => {
        if (!event.answerable) return;
        expect(await agree()).toMatchObject({ title: "Fix it", unfinishedTurnId: event.turnId, costUsd: 0.25 });
        session.answer(event.requestId, { decision: "allow" });
      });
      await session.rename("Fixed");
      expect(await agree()).toMatchObject({ title: "Fixed", turns: 1, unfinishedTurnId: undefined });
      expect((await readAgentSession(session.id, { transcriptStore })).events).toEqual(await collect(session.events()));
    });

    it("names a damaged session, and lists the others", async () => {
      const transcriptStore = make();
      await storedSession(transcriptStore, "good");
      await storedSession(transcriptStore, "bad", { prompt: 7 });
      expect(await listAgentSessions({ transcriptStore })).toMatchObject({
        sessions: [{ sessionId: "good" }],
        unreadable: [{ sessionId: "bad", error: { code: "TRANSCRIPT_CORRUPT" } }],
      });
    });

    it("lists one owner's sessions", async () => {
      const transcriptStore = make();
      for (const owner of ["ada", "bob"])
        await storedSession(transcriptStore, owner, { tenancy: { owner, profile: "read" } });
      await storedSession(transcriptStore, "nobody");
      expect(idsOf(await listAgentSessions({ transcriptStore, owner: "ada" }))).toEqual(["ada"]);
    });

    async function family() {
      const transcriptStore = make();
      const child = (id, sessionId, kind, more = {}) =>
        storedSession(transcriptStore, id, { parent: { sessionId, kind, turnId: "t" }, ...more });
      await storedSession(transcriptStore, "root");
      await child("delegate", "root", "delegate");
      await child("fork", "root", "fork");
      await listAgentSessions({ transcriptStore });
      await child("subagent", "delegate", "subagent");
      await child("damaged", "root", "subagent", { prompt: 7 });
      await child("of-fork", "fork", "delegate");
      await child("later", "root", "from-the-future");
      return { transcriptStore, left: async () => (await transcriptStore.list()).toSorted() };
    }

    it("deletes delegates and subagents with their parent, and nothing else", async () => {
      const { transcriptStore, left } = await family();
      await deleteAgentSession("root", { transcriptStore });
      expect(await left()).toEqual(["fork", "later", "of-fork"]);
    });

    it.for(["root", "subagent"])("deletes nothing while %s is open", async (id) => {
      const { transcriptStore, left } = await family();
      const before = await left();
      const lease = await transcriptStore.lease(id);
      await expect(deleteAgentSession("root", { transcriptStore })).rejects.toMatchObject({
        code: "AGENT_SESSION_BUSY",
      });
      expect(await left()).toEqual(before);
      await lease.release();
      await deleteAgentSession("root", { transcriptStore });
    });
  },
);

describe.for(fileOrMemory)("the store of %s", ([, make]) => {
  it("has no log read but the deleted session's, and once that of a session with no summary", async () => {
    const store = make();
    const read = vi.fn(store.read.bind(store));
    const transcriptStore = { ...store, summaries: store.summaries, read };
    const session = await createAgentSession(scriptedOptions(["Hi"], { transcriptStore }));
    await collect(session.send("Go"));
    await session.close();
    await storedSession(store, "old");
    read.mockClear();
    for (let time = 0; time < 3; time++)
      expect((await listAgentSessions({ transcriptStore })).sessions).toHaveLength(2);
    await deleteAgentSession(session.id, { transcriptStore });
    expect(read.mock.calls.map(([id]) => id)).toEqual(["old", session.id]);
  });
});

it("a delete that fails part of the way can be repeated", async () => {
  const store = createMemoryTranscriptStore();
  await store.create(headerOf("a"));
  await store.create(headerOf("b", { parent: { sessionId: "a", kind: "delegate", turnId: "t" } }));
  const real = store.delete.bind(store);
  const remove = vi.fn(real).mockImplementationOnce(real).mockRejectedValueOnce(new Error("Gone away"));
  const options = { transcriptStore: { ...store, summaries: store.summaries, delete: remove } };
  await expect(deleteAgentSession("a", options)).rejects.toMatchObject({ code: "TRANSCRIPT_STORE_FAILED" });
  await deleteAgentSession("a", options);
  expect(await store.list()).toEqual([]);
});

it("sessions that name each other as parent are deleted once", async () => {
  const transcriptStore = createMemoryTranscriptStore();
  for (const [id, sessionId] of ["ab", "ba"]) {
    await transcriptStore.create(headerOf(id, { parent: { sessionId, kind: "delegate", turnId: "t" } }));
  }
  await deleteAgentSession("a", { transcriptStore });
  expect(await transcriptStore.list()).toEqual([]);
});

it("a session is not deleted while the store fails to say whether another is its delegate", async () => {
  const store = withoutSummaries(createMemoryTranscriptStore());
  for (const id of ["a", "b"]) await storedSession(store, id);
  const transcriptStore = { ...store, summaries: store.summaries, read: () => Promise.reject(new Error("Gone away")) };
  await expect(deleteAgentSession("a", { transcriptStore })).rejects.toMatchObject({ code: "TRANSCRIPT_STORE_FAILED" });
  expect(await store.list()).toEqual(["a", "b"]);
});

it("a store's own member named summaries is left alone", async () => {
  const transcriptStore = { ...createMemoryTranscriptStore(), summaries: new Map() };
  await storedSession(transcriptStore, "a");
  expect(idsOf(await listAgentSessions({ transcriptStore }))).toEqual(["a"]);
});

it("a store that cannot save a summary is listed all the same", async () => {
  const store = createMemoryTranscriptStore();
  await storedSession(store, "a");
  const summaries = { ...store.summaries, save: () => Promise.reject(new Error("Read-only")) };
  expect(idsOf(await listAgentSessions({ transcriptStore: { ...store, summaries } }))).toEqual(["a"]);
});

it.for([
  [{ limit: 0 }, "limit"],
  [{ limit: 1.5 }, "limit"],
  [{ after: "2" }, "the `next` of an earlier page"],
  [{ search: "x".repeat(1001) }, "search"],
  [{ serach: "x" }, "serach: Unknown key"],
  [{ transcriptStore: undefined }, "transcriptStore"],
])("a listing refuses bad options (%#)", async ([options, named]) => {
  await expect(listAgentSessions({ transcriptStore: createMemoryTranscriptStore(), ...options })).rejects.toMatchObject(
    {
      code: "AGENT_SESSION_INVALID_OPTIONS",
      message: expect.stringContaining(named),
    },
  );
});

it.for([readAgentSession, deleteAgentSession])("an unknown or malformed id is refused (%#)", async (operation) => {
  const options = { transcriptStore: createMemoryTranscriptStore() };
  await expect(operation("a", options)).rejects.toMatchObject({ code: "AGENT_SESSION_NOT_FOUND" });
  await expect(operation("../a", options)).rejects.toMatchObject({ code: "AGENT_SESSION_INVALID_OPTIONS" });
});

it("a wrapper that spreads a store is sent no summary, which would go past its encryption", async () => {
  const store = createMemoryTranscriptStore();
  const append = (lease, records, options) => (sent.push(options), store.append(lease, records, options));
  const sent: Array<object> = [];
  const transcriptStore = { ...store, append };
  const session = await scriptedSession(["Hello"], { transcriptStore });
  await collect(session.send("Private"));
  expect((await listAgentSessions({ transcriptStore })).sessions).toMatchObject([{ title: "Private" }]);
  expect([JSON.stringify(sent).includes("Private"), await store.summaries!.read(session.id)]).toEqual([
    false,
    undefined,
  ]);
});
