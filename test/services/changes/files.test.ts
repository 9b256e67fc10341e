import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { describe, expect, it } from "vitest";
import { CheckpointError, Checkpoints, NodeHost } from "../../../src/effect.ts";
import {
  createAgentSession,
  createMemoryTranscriptStore,
  deleteAgentSession,
  listAgentSessions,
  resumeAgentSession,
} from "../../../src/index.ts";
import { scriptedBackend, scriptedModelBackend } from "../../../src/testing.ts";
import { collect, endOf, noticesOf } from "../../support/events.ts";
import { closing, gate } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";

const START = { "a.txt": "a\n", "b.txt": "b\n" };

const filesIn = (dir) =>
  Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), "utf8")]));

/** Writes these files, and deletes those that are `null`. */
const change = (dir, files) => {
  for (const [name, text] of Object.entries(files)) {
    if (text === null) rmSync(join(dir, name));
    else writeFileSync(join(dir, name), text);
  }
};

/** A session whose agent does what `turn` is given. */
async function working({ files = START, ...more } = {}) {
  const prompts = [];
  let steps = [];
  const options = {
    backend: scriptedBackend((prompt) => (prompts.push(prompt), steps)),
    profile: "ask",
    workdir: tempDir(files),
    transcriptStore: createMemoryTranscriptStore(),
    checkpoints: { dir: tempDir() },
    ...more,
  };
  const play = async (on, script, onEvent?) => ((steps = script), collect(on.send("Go"), onEvent));
  const writing = (on, changed) => ({ wait: () => change(on.workdir, changed) });
  const turn = async (on, changed) => endOf(await play(on, [writing(on, changed)]));
  return {
    session: await closing(createAgentSession(options)),
    options,
    source: options.workdir,
    prompts,
    play,
    writing,
    turn,
  };
}

const isolated = (more = {}) => working({ isolate: { dir: tempDir() }, ...more });

/** The real `Checkpoints`, with some operations of its snapshots replaced. */
const faulty = (replace) =>
  Layer.effect(
    Checkpoints,
    Checkpoints.useSync((real) => ({
      ...real,
      open: (request) => Effect.map(real.open(request), (snapshots) => ({ ...snapshots, ...replace(snapshots) })),
    })),
  ).pipe(Layer.provide(NodeHost.layer));

describe("with checkpoints", () => {
  it("a turn says what it changed, and git applies its patch", async () => {
    const { session, source, turn } = await working();
    const { turnId, changes } = await turn(session, { "a.txt": "A\nA\n", "b.txt": null, "c.txt": "c\n" });
    expect(changes).toEqual([
      { path: "a.txt", status: "modified", additions: 2, deletions: 1 },
      { path: "b.txt", status: "deleted", additions: 0, deletions: 1 },
      { path: "c.txt", status: "added", additions: 1, deletions: 0 },
    ]);
    const { files, patch } = await session.diff({ turnId });
    const other = tempDir(START);
    execFileSync("git", ["apply"], { cwd: other, input: patch });
    expect([files, filesIn(other)]).toEqual([changes, filesIn(source)]);
  });

  it("the session's diff has its turns, and neither a person's files nor what was rewound", async () => {
    const { session, source, turn } = await working();
    await turn(session, { "a.txt": "A\n" });
    change(source, { "mine.txt": "mine\n" });
    await session.rewind((await turn(session, { "b.txt": "B\n" })).turnId);
    expect((await session.diff()).files.map(({ path }) => path)).toEqual(["a.txt"]);
  });

  it("a rewind restores every turn since, after a resume too, and can be undone", async () => {
    const { session, options, source, turn } = await working();
    const { turnId } = await turn(session, { "a.txt": "1\n", "c.txt": "c\n" });
    await turn(session, { "a.txt": "2\n", "b.txt": null });
    const after = filesIn(source);
    await session.close();
    const again = await closing(resumeAgentSession(session.id, options));
    const planned = await again.rewind(turnId, { dryRun: true });
    expect([planned.restored, filesIn(source)]).toEqual([["a.txt", "b.txt", "c.txt"], after]);
    const { rewindId } = await again.rewind(turnId);
    expect(filesIn(source)).toEqual(START);
    await again.rewind(rewindId);
    expect(filesIn(source)).toEqual(after);
  });

  it("a forced rewind overwrites a person's edit, which undoing it brings back", async () => {
    const { session, source, turn } = await working();
    const { turnId } = await turn(session, { "a.txt": "agent\n", "b.txt": "agent\n" });
    change(source, { "a.txt": "person\n" });
    expect(await session.rewind(turnId, { dryRun: true })).toMatchObject({ restored: ["b.txt"], skipped: ["a.txt"] });
    const { rewindId } = await session.rewind(turnId, { force: true });
    expect(filesIn(source)).toEqual(START);
    await session.rewind(rewindId);
    expect(filesIn(source)["a.txt"]).toBe("person\n");
  });

  it.each(["an approval", "a question", "a hook"])("what a person writes during %s is skipped", async (wait) => {
    const edit = () => change(source, { "b.txt": "person\n" });
    const onPermissionRequest = wait === "a hook" ? () => (edit(), { decision: "allow" }) : undefined;
    const { session, source, play, writing } = await working({ onPermissionRequest });
    const asking = wait === "a question" ? { question: "Which?" } : { tool: { name: "Edit" } };
    const events = await play(
      session,
      [writing(session, { "c.txt": "c\n" }), asking, writing(session, { "a.txt": "A\n" })],
      (event) => {
        if (!event.answerable) return;
        edit();
        session.answer(event.requestId, event.type === "question" ? { text: "That" } : { decision: "allow" });
      },
    );
    expect(await session.rewind(endOf(events).turnId)).toMatchObject({
      restored: ["a.txt", "c.txt"],
      skipped: ["b.txt"],
    });
    expect(filesIn(source)).toEqual({ ...START, "b.txt": "person\n" });
  });

  it("what changed while another session was at work there is skipped", async () => {
    const { session, options, source, play, writing } = await working();
    const other = await closing(
      createAgentSession({
        ...options,
        backend: scriptedBackend([[{ wait: () => change(source, { "b.txt": "other\n" }) }]]),
      }),
    );
    const events = await play(session, [writing(session, { "a.txt": "A\n" }), { wait: () => other.run("Go") }]);
    expect((await session.rewind(endOf(events).turnId)).skipped).toContain("b.txt");
    expect(filesIn(source)["b.txt"]).toBe("other\n");
  });

  it("an agent whose files alone were rewound is told so, once", async () => {
    const { session, prompts, turn } = await working();
    await session.rewind((await turn(session, { "a.txt": "A\n" })).turnId, { conversation: false });
    await turn(session, {});
    await turn(session, {});
    expect(prompts.slice(1)).toEqual(['The user has undone changes to these files: ["a.txt"].\n\nGo', "Go"]);
  });

  it("a rewound turn leaves the record of which files the model has read", async () => {
    const read = { tool: { name: "Read", input: { file_path: "a.txt" } } };
    const write = { tool: { name: "Write", input: { file_path: "a.txt", content: "blind\n" } } };
    const backend = scriptedModelBackend([read, "Read it.", write, "Tried."], { allowUnsandboxed: true });
    const { session, source } = await working({ backend, profile: "full" });
    await session.rewind((await session.run("Read")).turnId);
    await session.run("Write");
    expect(filesIn(source)).toEqual(START);
  });

  it("a cancelled turn can be rewound, and one that never began is no gap", async () => {
    const { session, source, play, writing } = await working();
    const cancel = { wait: () => session.cancel() };
    const { turnId, status } = endOf(
      await play(session, [writing(session, { "a.txt": "A\n" }), cancel, { hang: true }]),
    );
    await expect(session.run("Never", { signal: AbortSignal.abort() })).rejects.toThrow("cancelled");
    await session.rewind(turnId);
    expect([status, filesIn(source)]).toEqual(["cancelled", START]);
  });

  it("a turn that a crash cut short shows its changes, and undoing them takes force", async () => {
    const { session, options, source, play, writing } = await working();
    const [written, release] = [gate(), gate()];
    const running = play(session, [writing(session, { "a.txt": "A\n" }), { wait: written.open }, release.step]);
    await written.opened;
    const { header, records } = await options.transcriptStore.read(session.id);
    release.open();
    await running;
    await session.close();

    const transcriptStore = createMemoryTranscriptStore();
    await transcriptStore.create(header);
    const lease = await transcriptStore.lease(session.id);
    await transcriptStore.append(lease, records, { sync: true });
    await lease.release();
    const again = await closing(resumeAgentSession(session.id, { ...options, transcriptStore }));
    const { turnId, status, changes } = endOf(await collect(again.events()));
    expect([status, changes.length, (await again.rewind(turnId, { dryRun: true })).skipped]).toEqual([
      "interrupted",
      1,
      ["a.txt"],
    ]);
    await again.rewind(turnId, { force: true });
    expect(filesIn(source)).toEqual(START);
  });

  it("a snapshot that fails is a notice, and no rewind passes over its turn unless forced", async () => {
    let broken = false;
    const services = faulty(({ capture }) => ({
      capture: (how) => (broken ? new CheckpointError({ message: "The disk is full." }) : capture(how)),
    }));
    const { session, source, play, writing, turn } = await working({ services });
    const { turnId } = await turn(session, { "a.txt": "A\n" });
    const events = await play(session, [writing(session, { "b.txt": "B\n" }), { wait: () => (broken = true) }]);
    broken = false;
    expect([noticesOf(events), endOf(events).status, endOf(events).changes]).toEqual([
      ["checkpoint_failed"],
      "completed",
      undefined,
    ]);
    await expect(session.rewind(turnId)).rejects.toMatchObject({
      code: "AGENT_SESSION_CHECKPOINT_FAILED",
      detail: "missing",
    });
    await session.rewind(turnId, { force: true });
    expect(filesIn(source)).toEqual({ ...START, "b.txt": "B\n" });
  });

  it("files are put back if the rewind cannot be stored", async () => {
    const store = createMemoryTranscriptStore();
    const append = (lease, records, how) =>
      records.some(({ data }) => data.type === "rewind")
        ? Promise.reject(new Error("No space"))
        : store.append(lease, records, how);
    const { session, source, turn } = await working({ transcriptStore: { ...store, append } });
    const { turnId } = await turn(session, { "a.txt": "A\n" });
    await expect(session.rewind(turnId)).rejects.toThrow("No space");
    expect([filesIn(source)["a.txt"], session.lastTurn.turnId]).toEqual(["A\n", turnId]);
  });

  it("what the backend or the session hides is in no diff", async () => {
    const backend = scriptedModelBackend(
      [() => (change(source, { "a.txt": "key\n", "b.txt": "key\n", "c.txt": "c\n" }), "Done.")],
      {
        sandbox: { hidden: ["a.txt"] },
      },
    );
    const { session, source } = await working({ backend, sandbox: { hidden: ["b.txt"] } });
    expect((await session.run("Go")).changes.map(({ path }) => path)).toEqual(["c.txt"]);
  });

  it("the checkpoints follow a project that has moved", async () => {
    const { session, options, source, turn } = await working();
    const { turnId } = await turn(session, { "a.txt": "A\n", "b.txt": "B\n" });
    await session.close();
    const workdir = join(tempDir(), "renamed");
    renameSync(source, workdir);
    change(workdir, { "b.txt": "person\n" });
    const again = await closing(resumeAgentSession(session.id, { ...options, workdir }));
    expect(await again.rewind(turnId)).toMatchObject({ restored: ["a.txt"], skipped: ["b.txt"] });
    expect(filesIn(workdir)).toEqual({ ...START, "b.txt": "person\n" });
    expect((await listAgentSessions({ transcriptStore: options.transcriptStore })).sessions).toMatchObject([
      { workdir },
    ]);
  });

  it.each([null, true, "a turn"])("a fork refuses %j as its options", async (given) => {
    await expect((await working()).session.fork(given)).rejects.toThrow(/^Invalid fork options\. Expected .*object/);
  });

  it("a fork that is not isolated changes no file", async () => {
    const { session, source, turn } = await working();
    const fork = await closing(session.fork({ before: (await turn(session, { "a.txt": "A\n" })).turnId }));
    expect([fork.workdir, filesIn(source)["a.txt"]]).toEqual([source, "A\n"]);
  });
});

describe("an isolated session", () => {
  it("leaves its source alone until apply, which merges and then brings only what is new", async () => {
    const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n7\n${last}\n`;
    const { session, source, turn } = await isolated({ files: { "a.txt": lines(1, 8) } });
    await turn(session, { "a.txt": lines("agent", 8) });
    change(source, { "a.txt": lines(1, "person") });
    expect(await session.apply({ dryRun: true })).toEqual({ applied: ["a.txt"], conflicts: [], skipped: [] });
    expect(filesIn(source)).toEqual({ "a.txt": lines(1, "person") });
    await session.apply();
    expect(filesIn(source)).toEqual({ "a.txt": lines("agent", "person") });

    change(source, { "a.txt": "rewritten\n" });
    await turn(session, { "new.txt": "new\n" });
    expect(await session.apply()).toEqual({ applied: ["new.txt"], conflicts: [], skipped: [] });
    expect((await session.diff()).files).toHaveLength(2);
  });

  it("applies nothing if one file conflicts", async () => {
    const { session, source, turn } = await isolated();
    await turn(session, { "a.txt": "agent\n", "b.txt": "agent\n" });
    change(source, { "a.txt": "person\n" });
    expect(await session.apply()).toEqual({ applied: [], conflicts: ["a.txt"], skipped: [] });
    expect(filesIn(source)).toEqual({ ...START, "a.txt": "person\n" });
  });

  it("resumes in its copy, whatever the options say, and only for its own source", async () => {
    const { session, options, source, turn } = await isolated();
    await turn(session, { "a.txt": "A\n" });
    await session.close();
    await expect(resumeAgentSession(session.id, { ...options, workdir: tempDir() })).rejects.toThrow(
      `a copy of ${source}`,
    );
    const again = await closing(resumeAgentSession(session.id, { ...options, isolate: undefined }));
    expect([again.workdir, (await again.apply()).applied]).toEqual([session.workdir, ["a.txt"]]);
  });

  it("applies to a source that has moved", async () => {
    const { session, options, source, turn } = await isolated();
    await turn(session, { "a.txt": "A\n" });
    await session.close();
    const workdir = join(tempDir(), "renamed");
    renameSync(source, workdir);
    const nowhere = { ...options, profile: "none", workdir: undefined };
    await expect(resumeAgentSession(session.id, nowhere)).rejects.toThrow("a copy of");
    await (await closing(resumeAgentSession(session.id, { ...options, workdir }))).apply();
    expect(filesIn(workdir)).toEqual({ ...START, "a.txt": "A\n" });
  });

  it("takes an apply back with a rewind and another apply", async () => {
    const { session, source, turn } = await isolated();
    const { turnId } = await turn(session, { "a.txt": null, "new.txt": "new\n" });
    await session.apply();
    await session.rewind(turnId);
    await session.apply();
    expect(filesIn(source)).toEqual(START);
  });

  it("cannot be made of a session that was not", async () => {
    const { session, options } = await working();
    await session.close();
    await expect(resumeAgentSession(session.id, { ...options, isolate: true })).rejects.toThrow(
      "was not created isolated",
    );
  });

  it("sees what is hidden neither in its copy nor in its source", async () => {
    const read = (name) => () => ({ tool: { name: "Read", input: { file_path: join(source, name) } } });
    const backend = scriptedModelBackend([read("a.txt"), read("b.txt"), read("c.txt"), "Done."], {
      sandbox: { hidden: ["a.txt"] },
    });
    // Not under /tmp, which an agent could not see anyway.
    const workdir = tempDir({ "a.txt": "SECRET", "b.txt": "SECRET", "c.txt": "plain" }, "/var/tmp");
    const { session, source } = await isolated({ backend, workdir, profile: "full", sandbox: { hidden: ["b.txt"] } });
    await session.run("Go");
    expect(Object.keys(filesIn(session.workdir))).toEqual(["c.txt"]);
    expect(JSON.stringify(backend.requests.at(-1))).toMatch(/plain/);
    expect(JSON.stringify(backend.requests.at(-1))).not.toMatch(/SECRET/);
  });

  it("forks into a copy of the files as they were, which outlives it", async () => {
    const { session, options, source, turn } = await isolated();
    const first = await turn(session, { "a.txt": "1\n" });
    const fork = await closing(
      session.fork({ before: (await turn(session, { "a.txt": "2\n", "c.txt": "c\n" })).turnId }),
    );
    expect([filesIn(session.workdir)["a.txt"], filesIn(fork.workdir)]).toEqual(["2\n", { ...START, "a.txt": "1\n" }]);

    await session.close();
    await deleteAgentSession(session.id, { transcriptStore: options.transcriptStore });
    expect(existsSync(session.workdir)).toBe(false);
    expect((await fork.diff({ turnId: first.turnId })).files).toEqual(first.changes);
    await fork.apply();
    expect(filesIn(source)).toEqual({ ...START, "a.txt": "1\n" });
  });

  it("can be a fork of one that is not, and then applies only its own work", async () => {
    const { session, source, prompts, turn } = await working();
    const { turnId } = await turn(session, { "a.txt": "A\n" });
    const fork = await closing(session.fork({ before: turnId, isolate: { dir: tempDir() } }));
    expect(filesIn(fork.workdir)).toEqual(START);
    await turn(fork, { "b.txt": "B\n" });
    await fork.apply();
    expect(filesIn(source)).toEqual({ "a.txt": "A\n", "b.txt": "B\n" });
    expect(prompts.at(-1)).toContain("a copy of the project");
  });

  it("leaves no copy and no snapshots when it is deleted, or fails to open", async () => {
    const { session, options, turn } = await isolated();
    const kept = () =>
      [options.checkpoints, options.isolate].flatMap(({ dir }) => readdirSync(dir, { recursive: true }));
    await turn(session, { "a.txt": "A\n" });
    await session.close();
    expect(kept().length).toBeGreaterThan(5);
    await deleteAgentSession(session.id, { transcriptStore: options.transcriptStore });
    const unpriced = { backend: scriptedModelBackend([]), budget: { maxCostUsd: 1 } };
    await expect(createAgentSession({ ...options, ...unpriced })).rejects.toMatchObject({ capability: "cost" });
    expect(kept()).toEqual(["claims"]);
  });
});
