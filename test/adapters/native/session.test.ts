import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { textOf } from "../../../src/domain/model/modelMessage.ts";
import { createFileTranscriptStore } from "../../../src/index.ts";
import { nativeBackend } from "../../../src/wiring/native.ts";
import { scriptedModelBackend } from "../../../src/wiring/scriptedModel.ts";
import { API_KEY } from "../../support/models/providers.ts";
import { openSession, providerSession, scriptedSession, tool } from "../../support/models/sessions.ts";
import { tempDir } from "../../support/temp.ts";

const on = (model: string) => scriptedModelBackend(["Fine"], { model });

function onDisk() {
  const dir = tempDir();
  return { file: join(dir, "s.jsonl"), extras: { sessionId: "s", transcriptStore: createFileTranscriptStore(dir) } };
}

test("a resume refuses another model, and takes another effort", async () => {
  const { resume, send } = await openSession(on("a/one[low]"));
  await expect(resume(on("a/two[low]"))).rejects.toMatchObject({ code: "AGENT_SESSION_MODEL_MISMATCH" });
  const backend = on("a/one[high]");
  await resume(backend);
  await send();
  expect(backend.requests[0]?.effort).toBe("high");
});

test.each([
  ["a/one[low]", "b/two[max]"],
  ["b/two[low]", "b/two[max]"],
  ["a/one[high]", "b/two[high]"],
  ["b/two[max]", "b/two[max]"],
])("after configure, a resume with %s goes on with %s", async (option, current) => {
  const handle = await openSession(on("a/one[low]"));
  await handle.session.configure({ model: "b/two" });
  expect(handle.session.backend.model).toBe("b/two[low]");
  await handle.session.configure({ effort: "max" });
  await handle.resume(on(option));
  expect(handle.session.backend.model).toBe(current);
});

test("settings that cannot be applied change nothing", async () => {
  const { session } = await providerSession("anthropic");
  const before = session.backend.model;
  await expect(session.configure({ mode: "plan", effort: "low" })).rejects.toMatchObject({
    code: "AGENT_SESSION_CAPABILITY_UNSUPPORTED",
    capability: "mode",
  });
  for (const settings of [{ effort: "huge" }, { model: "sonnet" }, { model: "nobody/x" }])
    await expect(session.configure(settings)).rejects.toMatchObject({ code: "AGENT_SESSION_INVALID_OPTIONS" });
  expect(session.backend.model).toBe(before);
});

test("the effort default clears the effort", async () => {
  const { session } = await openSession(on("a/one[low]"));
  await session.configure({ effort: "default" });
  expect(session.backend.model).toBe("a/one");
});

test.each([
  [{ model: "sonnet" }, "model"],
  [{ model: "a/b", maxRound: 1 }, "maxRound: Unknown key"],
  [{ model: "a/b", loopHandlers: { beforeAll() {} } }, "loopHandlers.beforeAll"],
  [
    { model: "a/b", catalogOverrides: [{ provider: "a", baseUrl: `http://me:${API_KEY}@127.0.0.1/v1` }] },
    "catalogOverrides.0.baseUrl",
  ],
  [{ model: "a/b", credentials: { kind: "memory", credentials: { a: API_KEY } } }, "credentials.credentials.a"],
  [{ model: "a/b", credentials: API_KEY }, "credentials"],
  [{ model: "a/b", credentials: { kind: "memroy", credentials: { a: { apiKey: API_KEY } } } }, "credentials"],
])("bad options are refused by name, without quoting a key (%#)", async (options, named) => {
  const error = await openSession(nativeBackend(options as never)).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "AGENT_SESSION_INVALID_OPTIONS", message: expect.stringContaining(named) });
  expect(error.message).not.toContain(API_KEY);
});

test("saving the twentieth turn costs what the second did", async () => {
  const { file, extras } = onDisk();
  const { send } = await scriptedSession(Array(20).fill("x".repeat(2000)), {}, extras);
  const sizes: Array<number> = [];
  while (sizes.length < 20) sizes.push((await send(), statSync(file).size));
  expect(sizes[19]! - sizes[18]!).toBeLessThan((sizes[1]! - sizes[0]!) * 1.05);
});

test("damaged state is reported and left alone, and state of an unknown type is skipped", async () => {
  const { file, extras } = onDisk();
  const handle = await scriptedSession(["One", "Two"], {}, extras);
  await handle.send("First");
  await handle.session.close();
  const saved = readFileSync(file, "utf8");

  const damaged = saved.replace('"role":"user"', '"role":"nobody"');
  writeFileSync(file, damaged);
  await expect(handle.resume()).rejects.toMatchObject({ code: "TRANSCRIPT_CORRUPT" });
  expect(readFileSync(file, "utf8")).toBe(damaged);

  writeFileSync(file, saved.replace('"type":"model"', '"type":"from_the_future"'));
  await handle.resume();
  await handle.send("Second");
  expect(handle.requests[1]?.messages.map(textOf)).toEqual(["First", "One", "Second"]);
});

test("the key reaches no prompt, event or transcript, whoever says it", async () => {
  const { file, extras } = onDisk();
  const leaky = {
    ...extras,
    instructions: `Key ${API_KEY}`,
    tools: [tool("env", () => ({ content: `KEY=${API_KEY}` }))],
  };
  const { server, send } = await providerSession("anthropic", {}, leaky);
  server.script({ tool: { name: "env", input: {} } }, { text: [API_KEY.slice(0, 9), API_KEY.slice(9)] });
  const events = await send(`My key is ${API_KEY}`);
  expect(server.turns()[1]?.toolResult).toBe("KEY=[REDACTED]");
  expect(
    JSON.stringify([events, server.turns().map((request) => request.body)]) + readFileSync(file, "utf8"),
  ).not.toContain(API_KEY);
});
