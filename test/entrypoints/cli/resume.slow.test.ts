import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../../support/temp.ts";
import { AGENT, jsonLines, MODEL, sessionIn, useBin, type User, userOf, write } from "./bin.ts";

const bin = useBin();

const DONE = { text: "Done.", repeat: true };
const RUN = ["run", "--allow-unsandboxed"];
const notesOf = (user: User) => join(user.store, "../backends");

/** Stores a copy of a session under another id. */
function copy(user: User, id: string, to: string) {
  writeFileSync(
    join(user.store, `${to}.jsonl`),
    readFileSync(join(user.store, `${id}.jsonl`), "utf8").replaceAll(id, to),
  );
}

test("--continue takes this directory's latest conversation, on its own model and address but not its profile", async () => {
  const user = await userOf(bin, [DONE]);
  const local = (name: string) => [...RUN, "--model", `local/${name}`, ...user.baseUrl, "--profile", "full", name];
  await user.run(local("older"));
  const id = sessionIn((await user.run(local("latest"))).stderr);
  await user.run(local("elsewhere"), { cwd: tempDir() });
  await user.run(["chat", ...user.agent], { input: "" });

  user.model.script(write("a.txt", "a"), DONE);
  const { stderr } = await user.run([...RUN, "--continue", "More"], { env: { TURNWISE_MODEL: "local/default" } });
  expect(stderr).toMatch(new RegExp(`^session ${id} · local/latest · profile ask\n[^]*only edit was denied`));
  expect(user.model.turns().at(-1)!.body.model).toBe("latest");
});

test("the start of an id resumes an agent with its arguments, variables and model, from any directory", async () => {
  const user = await userOf(bin, [], { "mine.mjs": readFileSync(AGENT) });
  await user.shell("chmod +x mine.mjs");
  const own = [
    "--agent",
    "./mine.mjs",
    "--model",
    "large",
    "--agent-arg=--fast",
    "--agent-env",
    "A",
    "--agent-env",
    "B=2",
  ];
  const start = sessionIn((await user.run([...RUN, ...own, "hello"], { env: { A: "old" } })).stderr).slice(0, 4);
  const again = async (prompt: string) =>
    (await user.run([...RUN, "--resume", start, prompt], { cwd: tempDir(), env: { A: "new" } })).stdout;
  expect(JSON.parse(await again("whoami"))).toEqual({ args: ["--fast"], a: "new", b: "2" });
  expect(await again("which")).toBe("large\n");
  expect((await user.run(["sessions", "show", start])).stdout).toContain("> whoami");
});

test("a secret that was typed is not kept, and a resume asks for it", async () => {
  const user = await userOf(bin);
  const id = sessionIn((await user.run(["run", ...user.agent, "--agent-env", "MY_TOKEN=t0ps3cret-4711", "hi"])).stderr);
  expect(readFileSync(join(notesOf(user), `${id}.json`), "utf8")).not.toContain("t0ps3cret");
  const stderr = expect.stringContaining("Give --agent-env MY_TOKEN again");
  expect(await user.run([...RUN, "--continue", "hi"])).toMatchObject({ code: 2, stderr });
  expect((await user.run([...RUN, "--continue", "--agent-env", "MY_TOKEN", "hi"])).code).toBe(0);
});

test("a transcript from elsewhere names a model, but never a program or an address", async () => {
  const user = await userOf(bin, [DONE]);
  const agent = sessionIn((await user.run(["run", ...user.agent, "hi"])).stderr);
  const native = sessionIn((await user.run([...RUN, "--model", "local/m", ...user.baseUrl, "hi"])).stderr);
  rmSync(notesOf(user), { recursive: true });
  const refused = (pattern: RegExp) => ({ code: 2, stderr: expect.stringMatching(pattern) });
  expect(await user.run([...RUN, "--resume", agent, "hi"])).toMatchObject(refused(/acp:agent\.mjs.*--agent/));
  expect(await user.run([...RUN, "--resume", native, "hi"])).toMatchObject(refused(/"local\/m".*--base-url/));
  expect(await user.run([...RUN, "--resume", native, ...user.baseUrl, "hi"])).toMatchObject({ stdout: "Done.\n" });
});

test("a start that is ambiguous, short or of a chosen id finds nothing, and delete takes only a whole id", async () => {
  const user = await userOf(bin);
  const id = sessionIn((await user.run(["run", ...user.agent, "hi"])).stderr);
  for (const to of ["job-10", ...[1, 2].map((n) => `abcd000${n}-0000-4000-8000-000000000000`)]) copy(user, id, to);
  const stderr = expect.stringMatching(/2 sessions start with "abcd0".*abcd0001.*abcd0002/);
  expect(await user.run([...RUN, "--resume", "abcd0", "hi"])).toMatchObject({ code: 2, stderr });
  for (const args of [
    ["show", "job-1"],
    ["show", id.slice(0, 3)],
    ["delete", id.slice(0, 8)],
  ]) {
    expect((await user.run(["sessions", ...args])).stderr).toMatch(/^AGENT_SESSION_NOT_FOUND/);
  }
  await user.run(["sessions", "delete", id]);
  expect(readdirSync(notesOf(user))).toEqual([]);
});

test("a resume on another backend, model or directory is told which flag to leave out", async () => {
  const user = await userOf(bin, [DONE]);
  await user.run(["run", ...user.native, "hi"]);
  const said = async (...flags: Array<string>) => (await user.run([...RUN, ...flags, "hi"])).stderr;
  expect(await said("--continue", "--agent", AGENT)).toMatch(
    /BACKEND_MISMATCH.*Leave out --agent and --model.*\/agent/,
  );
  expect(await said("--continue", "--model", "local/m", ...user.baseUrl)).toMatch(
    /MODEL_MISMATCH.*Leave out --model.*\/model/,
  );
  const id = sessionIn(await said("--agent", AGENT));
  expect(await said("--resume", id, "--workdir", tempDir())).toMatch(/Leave out --workdir\.\n$/);
});

test("a resume that names its model again keeps the session's address", async () => {
  const user = await userOf(bin, [DONE]);
  await user.run(["run", ...user.native, "one"]);
  user.configure({ baseUrls: { anthropic: `${user.model.url}/elsewhere` } });
  expect(await user.run([...RUN, "--continue", "--model", MODEL, "two"])).toMatchObject({ code: 0 });
  expect(user.model.turns().map(({ path }) => path.includes("elsewhere"))).toEqual([false, false]);
});

test("a note that cannot be written costs only a warning", async () => {
  const user = await userOf(bin);
  const env = { XDG_STATE_HOME: tempDir({ turnwise: "a file" }) };
  const stderr = expect.stringContaining("will need its flags again");
  expect(await user.run(["run", ...user.agent, "--store", tempDir(), "hi"], { env })).toMatchObject({
    code: 0,
    stderr,
  });
});

test("a session resumes and is listed on what /model and /agent last chose", async () => {
  const user = await userOf(bin, [DONE]);
  const chat = (input: string, ...flags: Array<string>) =>
    user.run(["chat", "--allow-unsandboxed", ...flags], { input });
  const listed = async () => jsonLines((await user.run(["sessions", "list", "--json"])).stdout)[0];
  await chat("one\n/model anthropic/claude-haiku-4-5[low]\n", "--model", MODEL, ...user.baseUrl);
  expect(await listed()).toMatchObject({ backend: "native", model: "anthropic/claude-haiku-4-5[low]" });
  await chat(`two\n/agent ${AGENT} large\n`, "--continue");
  expect(await listed()).toMatchObject({ backend: "acp:agent.mjs" });
  expect((await chat(`which\n/agent native ${MODEL}\nthree\n`, "--continue")).stdout).toBe("large\nDone.\n");
  expect(user.model.turns().map(({ body }) => body.model)).toEqual([
    "claude-sonnet-4-6",
    "claude-haiku-4-5",
    "claude-sonnet-4-6",
  ]);
});
