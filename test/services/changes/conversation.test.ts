import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import {
  createAgentSession,
  createFileTranscriptStore,
  createMemoryTranscriptStore,
  deleteAgentSession,
  readAgentSession,
  resumeAgentSession,
} from "../../../src/index.ts";
import { brokenRule, scriptedBackend, scriptedModelBackend } from "../../../src/testing.ts";
import { ofType } from "../../support/events.ts";
import { backendOf, closing, gate } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";

const TALK = { files: false };
const storeOf = ({ transcriptStore }) => ({ transcriptStore });

/** A native session whose model answers each prompt with "re <prompt>". */
async function talking(options = {}) {
  const lastSaid = ({ messages }) => /\w+$/.exec(messages.at(-1).content.at(-1).text)[0];
  const backend = scriptedModelBackend(
    Array(20).fill((request) => `re ${lastSaid(request)}`),
    { price: { input: 3, output: 15 } },
  );
  const all = { backend, profile: "none", transcriptStore: createFileTranscriptStore(tempDir()), ...options };
  const session = await closing(createAgentSession(all));
  /** The prompts that the model is sent with one more. */
  const heard = async (on) => {
    await on.run("next");
    return backend.requests.at(-1).messages.flatMap(({ role, content }) => (role === "user" ? content[0].text : []));
  };
  const reopen = async (on) => (await on.close(), closing(resumeAgentSession(on.id, all)));
  const [one, two, three] = [await session.run("one"), await session.run("two"), await session.run("three")].map(
    ({ turnId }) => turnId,
  );
  return { session, backend, options: all, heard, reopen, one, two, three };
}

/** A backend that cannot branch, and the prompts that it gets. */
const forgetful = () => {
  const prompts = [];
  return { prompts, backend: backendOf(({ prompt }) => Effect.sync(() => prompts.push(prompt))) };
};

describe("rewinding a conversation", () => {
  it("leaves the model nothing of the turns since, now and after a resume", async () => {
    const { session, heard, reopen, two } = await talking();
    expect(await session.rewind(two, TALK)).toMatchObject({ restored: [], skipped: [], exact: true });
    expect(await heard(session)).toEqual(["one", "next"]);
    expect(await heard(await reopen(session))).toEqual(["one", "next", "next"]);
  });

  it("keeps the log and the spend, and takes the turns out of the summary", async () => {
    const { session, options, one, two } = await talking();
    const { spent } = session;
    await session.rewind(two, TALK);
    const { summary, events } = await readAgentSession(session.id, storeOf(options));
    expect(summary).toMatchObject({ turns: 1, lastTurn: { turnId: one }, title: "one", costUsd: spent.costUsd });
    expect([ofType(events, "turn_end").length, brokenRule(events), session.spent]).toEqual([3, undefined, spent]);
    await session.rewind(one, TALK);
    expect([session.title, session.lastTurn]).toEqual([undefined, undefined]);
  });

  it("can itself be undone, and so can that", async () => {
    const { session, heard, one } = await talking();
    const { rewindId } = await session.rewind(one, TALK);
    await session.run("other");
    const redo = await session.rewind(rewindId, TALK);
    expect([session.title, await heard(session)]).toEqual(["one", ["one", "two", "three", "next"]]);
    await session.rewind(redo.rewindId, TALK);
    expect(await heard(session)).toEqual(["other", "next"]);
  });

  it("keeps a name and a model that were chosen since", async () => {
    const { session, reopen, two } = await talking();
    await session.rename("Mine");
    await session.configure({ model: "scripted/other" });
    await session.rewind(two, TALK);
    const again = await reopen(session);
    expect([session.backend.model, again.backend.model, again.title]).toEqual([
      "scripted/other",
      "scripted/other",
      "Mine",
    ]);
  });

  it("changes nothing in a dry run", async () => {
    const { session, heard, one } = await talking();
    expect(await session.rewind(one, { ...TALK, dryRun: true })).toEqual({ restored: [], skipped: [], exact: true });
    expect(await heard(session)).toEqual(["one", "two", "three", "next"]);
  });

  it("starts a backend that cannot branch afresh, from a digest of what remains, once", async () => {
    const { prompts, backend } = forgetful();
    const session = await closing(
      createAgentSession({ backend, profile: "none", transcriptStore: createMemoryTranscriptStore() }),
    );
    await session.run("kept");
    const { turnId } = await session.run("dropped");
    expect((await session.rewind(turnId, TALK)).exact).toBe(false);
    await session.run("next");
    await session.run("later");
    expect(prompts.slice(2)).toEqual([
      expect.stringMatching(/<conversation>\nUser: kept\n<\/conversation>.*next$/s),
      "later",
    ]);
  });

  it("never gives a backend what another saved before a hand-off", async () => {
    const { session, two, three } = await talking();
    const next = scriptedModelBackend(["a", "b"], { model: "scripted/next" });
    await session.handOff(next);
    for (const turnId of [three, two]) {
      expect((await session.rewind(turnId, TALK)).exact).toBe(false);
      await session.run("next");
    }
    expect(session.backend.model).toBe("scripted/next");
    expect(next.requests[1].messages).toHaveLength(1);
    expect(next.requests[1].messages[0].content[0].text).toMatch(/User: one\nAssistant: re one\n<\/conversation>/);
  });

  it("stays where it was if the rewind cannot be stored", async () => {
    const store = createMemoryTranscriptStore();
    let full = false;
    const append = (lease, records, how) =>
      full && records.length > 0 ? Promise.reject(new Error("No space")) : store.append(lease, records, how);
    const { session, heard, reopen, one } = await talking({ transcriptStore: { ...store, append } });
    full = true;
    await expect(session.rewind(one, TALK)).rejects.toMatchObject({ code: "TRANSCRIPT_STORE_FAILED" });
    full = false;
    expect(await heard(session)).toEqual(["one", "two", "three", "next"]);
    expect(await heard(await reopen(session))).toEqual(["one", "two", "three", "next", "next"]);
  });

  it("refuses an unknown turn, a busy session, nothing to do, and files without checkpoints", async () => {
    const { open, step } = gate();
    const backend = scriptedBackend(["Done.", [step]]);
    const session = await closing(
      createAgentSession({ backend, profile: "none", transcriptStore: createMemoryTranscriptStore() }),
    );
    const { turnId } = await session.run("one");
    await expect(session.rewind("nope", TALK)).rejects.toThrow('no turn or rewind "nope"');
    await expect(session.rewind(turnId, { files: false, conversation: false })).rejects.toThrow("nothing to rewind");
    await expect(session.rewind(turnId)).rejects.toMatchObject({ capability: "checkpoints" });
    await expect(session.diff()).rejects.toMatchObject({ capability: "checkpoints" });
    await expect(session.apply()).rejects.toMatchObject({ capability: "isolate" });
    const running = session.run("two");
    await expect(session.rewind(turnId, TALK)).rejects.toMatchObject({ code: "AGENT_SESSION_BUSY" });
    await expect(session.fork()).rejects.toMatchObject({ code: "AGENT_SESSION_BUSY" });
    open();
    await running;
  });
});

describe("a fork", () => {
  it("goes on from before a turn, while its parent goes on from the end", async () => {
    const { session, heard, reopen, two } = await talking();
    const fork = await closing(session.fork({ before: two, sessionId: "branch" }));
    expect([fork.id, await heard(fork)]).toEqual(["branch", ["one", "next"]]);
    expect(await heard(session)).toEqual(["one", "two", "three", "next"]);
    expect(await heard(await reopen(fork))).toEqual(["one", "next", "next"]);
  });

  it("has the history and none of the spend, and outlives its parent", async () => {
    const { session, options, heard, three } = await talking();
    const fork = await closing(session.fork());
    await session.close();
    await deleteAgentSession(session.id, storeOf(options));
    const { summary, events } = await readAgentSession(fork.id, storeOf(options));
    expect(summary).toMatchObject({
      turns: 3,
      costUsd: 0,
      parent: { sessionId: session.id, kind: "fork", turnId: three },
    });
    expect(events.at(-1)).toMatchObject({ type: "fork", from: session.id, exact: true });
    expect(new Set(events.map(({ sessionId }) => sessionId))).toEqual(new Set([fork.id]));
    expect(await heard(fork)).toEqual(["one", "two", "three", "next"]);
  });

  it("can rewind a turn that it inherited, and be forked", async () => {
    const { session, heard, two, three } = await talking();
    await session.rewind(three, TALK);
    const fork = await closing(session.fork());
    expect(await heard(await closing(fork.fork()))).toEqual(["one", "two", "next"]);
    await fork.rewind(two, TALK);
    expect(await heard(fork)).toEqual(["one", "next"]);
  });

  it("on another backend starts from a digest, and resumes there", async () => {
    const { session, options, three } = await talking();
    const { prompts, backend } = forgetful();
    const fork = await session.fork({ before: three, backend });
    await fork.close();
    await (await closing(resumeAgentSession(fork.id, { ...options, backend }))).run("next");
    expect(prompts[0]).toMatch(/User: two\nAssistant: re two\n<\/conversation>/);
    expect(session.backend.kind).toBe("native");
  });

  it("from before a hand-off runs on the backend that the session has now", async () => {
    const { session, options, two } = await talking();
    const { prompts, backend } = forgetful();
    await session.handOff(backend);
    const fork = await closing(session.fork({ before: two }));
    await session.close();
    await fork.run("next");
    expect(prompts[0]).toMatch(/User: one\nAssistant: re one\n<\/conversation>/);
    expect((await readAgentSession(fork.id, storeOf(options))).summary.backend).toBe("custom");
  });

  it("leaves nothing behind if its id is taken", async () => {
    const { session, options } = await talking();
    await expect(session.fork({ sessionId: session.id })).rejects.toMatchObject({ code: "AGENT_SESSION_EXISTS" });
    expect(await options.transcriptStore.list()).toEqual([session.id]);
    await session.run("still");
  });

  it("that a crash cut short is refused, since it would take over its parent's agent", async () => {
    const store = createMemoryTranscriptStore();
    const { session, options } = await talking({ transcriptStore: store });
    const fork = await session.fork();
    await fork.close();
    const read = async (id, from) => {
      const { header, records } = await store.read(id, from);
      return { header, records: records.slice(0, -1) };
    };
    await expect(resumeAgentSession(fork.id, { ...options, transcriptStore: { ...store, read } })).rejects.toThrow(
      "cut short",
    );
  });
});
