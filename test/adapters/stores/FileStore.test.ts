import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { brokenRule } from "../../../src/domain/session/invariants.ts";
import { AgentBackend } from "../../../src/effect.ts";
import { createAgentSession, createFileTranscriptStore, resumeAgentSession } from "../../../src/index.ts";
import { bundle } from "../../support/bundle.ts";
import { collect, endOf, ofType, typesOf } from "../../support/events.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap } from "../../support/processes.ts";
import { closing, scriptedOptions } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";
import { run, visibleDir } from "../sandbox/confined.ts";

function place() {
  const directory = tempDir();
  const options = scriptedOptions(() => "Héllo", {
    sessionId: "a",
    transcriptStore: createFileTranscriptStore(directory),
  });
  return {
    directory,
    options,
    file: join(directory, "a.jsonl"),
    resume: () => closing(resumeAgentSession("a", options)),
  };
}

/** A closed session with one finished turn. */
async function stored() {
  const where = place();
  const session = await createAgentSession(where.options);
  const events = await collect(session.send("Hi"));
  await session.close();
  return { ...where, events, text: readFileSync(where.file, "utf8") };
}

/** Starts a host of its own, and reads its events up to the first that `until` accepts in its second turn. */
async function host(directory, second, until, limit = "") {
  const program = bundle(new URL("../../fixtures/crashing-host.ts", import.meta.url));
  const child = spawn(
    "sh",
    ["-c", `${limit} exec "$@"`, "sh", process.execPath, program, directory, JSON.stringify(second)],
    { stdio: ["pipe", "pipe", "inherit"] },
  );
  const exited = once(child, "exit");
  const kill = () => (child.kill("SIGKILL"), exited);
  onTestFinished(kill);
  const events = [];
  for await (const line of createInterface(child.stdout)) {
    events.push(JSON.parse(line));
    if (ofType(events, "turn_start").length === 2 && until(events.at(-1))) break;
  }
  return { events, kill, pid: child.pid };
}

describe("the file", () => {
  it("is private JSON Lines, and all that a closed session leaves", async () => {
    const { directory, file, text } = await stored();
    const [header, ...records] = text
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(header).toEqual({
      format: "turnwise",
      version: 1,
      sessionId: "a",
      createdAt: expect.any(String),
      backend: "scripted",
    });
    expect(records.map(({ seq, kind, data }) => `${seq} ${kind} ${data.type}`)).toEqual([
      "1 state session",
      "2 event turn_start",
      "3 event text_delta",
      "4 event turn_end",
    ]);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readdirSync(directory)).toEqual(["a.jsonl"]);
  });

  it.for([
    ["a torn last line", (text) => `${text}{"seq":5,"kind":"ev`],
    ["a last line torn inside a character", (text) => Buffer.from(`${text}{"seq":5,"data":"é`).subarray(0, -1)],
    ["zeros after a power cut", (text) => text + "\0".repeat(100)],
    ["no final line end", (text) => text.trimEnd()],
    ["a byte-order mark and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["blank lines", (text) => `${text}\n\n`],
  ])("opens whole, and takes more turns, with %s", async ([, change]) => {
    const { file, text, events, resume } = await stored();
    writeFileSync(file, change(text));
    const session = await resume();
    expect(
      readFileSync(file, "utf8")
        .trim()
        .split(/[\r\n]+/),
    ).toEqual(text.trim().split("\n"));
    const more = await collect(session.send("More"));
    await session.close();
    expect(await collect((await resume()).events())).toEqual([...events, ...more]);
  });

  it.for([
    ["nothing in it", () => "", "does not start with a header"],
    ["another program's data", () => '{"hello":1}\n', "header is invalid"],
    ["another session's header", (text) => text.replace('"sessionId":"a"', '"sessionId":"b"'), 'names session "b"'],
    ["a damaged line", (text) => text.replace('{"seq":3', "{oops"), "line 4"],
    ["a damaged last line that has its line end", (text) => `${text}{oops\n`, "line 6"],
    ["a missing line", (text) => text.replace(/.*"seq":3.*\n/, ""), "record 3"],
    ["a repeated line", (text) => text.replace(/.*"seq":3.*\n/, "$&$&"), "record 4"],
    ["a malformed event", (text) => text.replace('"status":"completed"', '"status":7'), "record 4"],
    ["another encoding", (text) => Buffer.from(text, "latin1"), "UTF-8"],
  ])("is corrupt, and left alone, with %s", async ([, change, named]) => {
    const { directory, file, text, options, resume } = await stored();
    writeFileSync(file, change(text));
    await expect(resume()).rejects.toMatchObject({
      code: "TRANSCRIPT_CORRUPT",
      message: expect.stringContaining(named),
    });
    await expect(createAgentSession(options)).rejects.toMatchObject({ code: "AGENT_SESSION_EXISTS" });
    expect(readFileSync(file)).toEqual(Buffer.from(change(text)));
    expect(readdirSync(directory)).toEqual(["a.jsonl"]);
  });

  it("is refused, and left alone, in a newer version", async () => {
    const { file, resume } = await stored();
    const newer = '{"format":"turnwise","version":2}\nanything';
    writeFileSync(file, newer);
    await expect(resume()).rejects.toMatchObject({ code: "AGENT_SESSION_SCHEMA_UNSUPPORTED" });
    expect(readFileSync(file, "utf8")).toBe(newer);
  });

  it("keeps records and events of kinds that this release does not know", async () => {
    const { file, resume } = await stored();
    appendFileSync(
      file,
      '{"seq":5,"kind":"bookmark","data":1}\n{"seq":6,"kind":"event","data":{"type":"later","turnId":null}}\n',
    );
    const before = readFileSync(file, "utf8");
    const session = await resume();
    await collect(session.send("More"));
    expect(typesOf(await collect(session.events()))).toContain("later");
    expect(readFileSync(file, "utf8").startsWith(before)).toBe(true);
  });

  it("is never named by an id that leaves the directory", async () => {
    const store = place().options.transcriptStore;
    for (const attempt of [
      store.read("../a"),
      store.lease("../a"),
      store.delete("../a"),
      store.create({ sessionId: "../a" }),
    ]) {
      await expect(attempt).rejects.toMatchObject({ code: "AGENT_SESSION_INVALID_OPTIONS" });
    }
  });
});

describe("a host that is killed mid-turn", () => {
  it("frees the session at once, with finished turns intact and all that was open closed", async () => {
    const { directory, resume } = place();
    const { events, kill, pid } = await host(
      directory,
      [{ text: "So far" }, { usage: { costUsd: 0.25 } }, { tool: { name: "Edit" } }],
      (event) => event.answerable,
    );
    await expect(resume()).rejects.toMatchObject({
      code: "AGENT_SESSION_BUSY",
      message: expect.stringContaining(`process ${pid}`),
    });
    await kill();

    const session = await resume();
    expect(session.lastTurn).toEqual({ turnId: events.at(-1).turnId, status: "interrupted" });
    const log = await collect(session.events());
    expect(log.slice(0, events.length)).toEqual(events);
    expect(log.slice(events.length)).toMatchObject([
      { type: "approval_resolved", decision: "deny", decidedBy: "cancelled" },
      { type: "tool_result", isError: true },
      { type: "turn_end", status: "interrupted", output: "So far", costUsd: 0.25 },
    ]);
    expect(endOf(await collect(session.send("Again"))).status).toBe("completed");
    expect(brokenRule(await collect(session.events()))).toBeUndefined();
  });

  it("answers a cursor into the text that it lost with stream_reset", async () => {
    const { directory, resume } = place();
    const { events, kill } = await host(directory, [{ text: "Lost" }, { hang: true }], (event) => event.text);
    await kill();
    const session = await resume();
    const rest = await collect(session.events({ after: events.at(-1).cursor }));
    expect(rest).toMatchObject([
      { type: "stream_reset", round: 0, turnId: events.at(-1).turnId },
      { type: "turn_end", output: "" },
    ]);
    expect(await collect(session.events({ after: rest[0].cursor }))).toEqual(rest.slice(1));
  });
});

it("a write that runs out of room is reported, and loses no finished turn", async () => {
  const { directory, file, resume } = place();
  const { events, kill } = await host(
    directory,
    [{ text: "x".repeat(20_000) }],
    (event) => event.type === "turn_end",
    "ulimit -f 16;",
  );
  await kill();
  expect(endOf(events).error).toMatchObject({ code: "TRANSCRIPT_STORE_FAILED", detail: "EFBIG" });
  expect(readFileSync(file, "utf8").endsWith("}\n")).toBe(true);
  expect(ofType(await collect((await resume()).events()), "turn_end").map((end) => end.status)).toEqual([
    "completed",
    "interrupted",
  ]);
});

describe("a lease", () => {
  const plant = (directory, name) => {
    mkdirSync(join(directory, "a.lease"));
    writeFileSync(join(directory, "a.lease", name), "");
  };

  it("that was taken away stops its holder from appending", async () => {
    const { directory, file, text, resume } = await stored();
    const session = await resume();
    rmSync(join(directory, "a.lease"), { recursive: true });
    expect(endOf(await collect(session.send("More"))).error.code).toBe("TRANSCRIPT_LEASE_LOST");
    await session.close();
    expect(readFileSync(file, "utf8")).toBe(text);
  });

  it("of a process whose pid has been reused is free", async (context) => {
    needs(context, process.platform === "linux", "Linux");
    const { directory, resume } = await stored();
    plant(directory, `0,${process.pid},earlier-1,${encodeURIComponent(hostname())}`);
    expect((await resume()).id).toBe("a");
  });

  it("of another host holds, and the error says how to clear it", async () => {
    const { directory, resume } = await stored();
    plant(directory, "0,999999999,,elsewhere");
    await expect(resume()).rejects.toThrow(
      `on elsewhere (if that process is gone, remove ${join(directory, "a.lease")})`,
    );
  });
});

it("hides a directory that did not exist yet from the first sandboxed agent", async (context) => {
  needs(context, hasBubblewrap(), "bubblewrap");
  const directory = join(visibleDir(), "not", "yet");
  const workdir = tempDir();
  // As with an ACP agent, the sandbox is laid out when the backend opens, which is before the transcript is created.
  let agent!: ReturnType<typeof run>;
  const backend = Layer.succeed(AgentBackend, {
    kind: "custom",
    open: ({ hidden }) =>
      Effect.promise(async () => {
        const script = `touch started; until [ -e go ]; do sleep 0.02; done; echo looked; cat "$DIR"/*`;
        agent = run(workdir, script, { hidden, env: { DIR: directory } });
        await vi.waitUntil(() => existsSync(join(workdir, "started")), { timeout: 15_000 });
        return { status: () => ({ capabilities: {} }) };
      }),
  });
  await closing(
    createAgentSession(scriptedOptions([], { backend, transcriptStore: createFileTranscriptStore(directory) })),
  );
  expect(readdirSync(directory)).toContainEqual(expect.stringMatching(/\.jsonl$/));
  writeFileSync(join(workdir, "go"), "");
  expect((await agent).stdout).toBe("looked\n");
});
