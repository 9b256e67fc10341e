import { execSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Effect, Layer } from "effect";
import { afterEach, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { Sandbox, SandboxUnavailableError } from "../../../src/effect.ts";
import {
  bestOf,
  type BestOfOptions,
  createFileTranscriptStore,
  deleteAgentSession,
  resumeAgentSession,
} from "../../../src/index.ts";
import { scriptedBackend, scriptedModelBackend } from "../../../src/testing.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap, pidsWith, uniqueSeconds } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";

beforeEach((context) => needs(context, hasBubblewrap(), "bubblewrap"));
afterEach(() => void vi.unstubAllEnvs());

const running = (command: string, options = {}) =>
  scriptedModelBackend([{ tool: { name: "Bash", input: { command } } }, "Done."], options);

const COMMIT = "git -c user.name=A -c user.email=a@example.com commit -qam";
const sh = (cwd: string, command: string) => execSync(command, { cwd, env: { PATH: process.env.PATH } }).toString();

/** Not under /tmp, which a sandbox would hide whatever the policy says. */
function rig(files: Record<string, string> = {}) {
  const workdir = tempDir({ "sum.txt": "6\n", ...files }, "/var/tmp");
  const [copies, snapshots, transcripts] = [1, 2, 3].map(() => tempDir({}, "/var/tmp")) as [string, string, string];
  const session = {
    workdir,
    profile: "full",
    transcriptStore: createFileTranscriptStore(transcripts),
    isolate: { dir: copies },
    checkpoints: { dir: snapshots },
  } as const;
  const race = async (options: Partial<BestOfOptions>) => {
    const ended = await bestOf({ ...session, prompt: "Fix", backends: [running("echo 5 > sum.txt")], ...options });
    onTestFinished(() => ended.close());
    return ended;
  };
  const checked = async (options: Partial<BestOfOptions>) =>
    (await race({ keep: "none", ...options })).attempts[0]!.check;
  return { race, checked, session, workdir, copies, transcripts };
}

it("checks each copy by a command, whose own files are not applied", async () => {
  const { race, workdir, copies } = rig();
  const ended = await race({
    backends: { wrong: running("echo 7 > sum.txt"), right: running("echo 5 > sum.txt") },
    check: "mkdir coverage; cat sum.txt | tee coverage/seen; grep -qx 5 sum.txt && echo checked >> sum.txt",
  });
  expect(ended.attempts.map(({ check }) => check)).toEqual([
    { passed: false, output: "7\n[exit 1]" },
    { passed: true, output: "5" },
  ]);
  expect(await ended.winner?.session.apply()).toEqual({ applied: ["sum.txt"], conflicts: [], skipped: [] });
  expect([readdirSync(workdir), readFileSync(join(workdir, "sum.txt"), "utf8")]).toEqual([["sum.txt"], "5\n"]);
  await ended[Symbol.asyncDispose]();
  expect(readdirSync(copies)).toEqual([]);
});

it("lets an attempt commit in the copy of a linked worktree, and not in its repository", async () => {
  const { checked, workdir: main } = rig();
  const workdir = join(tempDir({}, "/var/tmp"), "linked");
  sh(main, `git init -q && git add . && ${COMMIT} First && git worktree add -q ${workdir}`);
  const backends = [running(`echo 5 > sum.txt && ${COMMIT} Second`)];
  expect((await checked({ workdir, backends, check: "git log --format=%s" }))?.output).toBe("Second\nFirst");
  expect(sh(main, "git log --all --format=%s")).toBe("First\n");
});

it("shows a package's attempt the rest of its copied repository, read-only", async () => {
  const { checked, workdir: top } = rig({ "packages/app/a.txt": "a\n" });
  sh(top, `git init -q && git add . && ${COMMIT} First`);
  const backends = [running(`echo b > a.txt && ${COMMIT} Second`)];
  const check = "test ! -w ../../sum.txt && cat ../../sum.txt && git log --format=%s";
  expect((await checked({ workdir: join(top, "packages/app"), backends, check }))?.output).toBe("6\nSecond\nFirst");
  expect(sh(top, "git log --all --format=%s")).toBe("First\n");
});

it("keeps a check from the source, the other copies, what is hidden and the host's keys", async () => {
  vi.stubEnv("OPENAI_API_KEY", "a-key-of-the-host");
  const { checked, workdir, copies, transcripts } = rig({ ".env": "SECRET=1\n" });
  const outside = tempDir({ key: "SECRET=2\n" }, "/var/tmp");
  const command = `exec 2>/dev/null; touch ${workdir}/new; cat .env ${workdir}/.env ${outside}/key; ls ${transcripts}
    ls ${copies} | wc -l; echo "[$OPENAI_API_KEY] [$GIVEN]"`;
  const backends = [1, 2].map(() => running("echo 5 > sum.txt", { sandbox: { hidden: [outside] } }));
  const result = await checked({ backends, sandbox: { hidden: [".env"] }, check: { command, env: { GIVEN: "yes" } } });
  expect(result).toEqual({ passed: true, output: "1\n[] [yes]" });
  expect(existsSync(join(workdir, "new"))).toBe(false);
});

it("gives a check the network only if the session's sandbox says so", async () => {
  const server = createServer((_request, response) => response.end());
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  const check = `: < /dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port}`;
  const { checked } = rig();
  const online = () => [running("true", { sandbox: { network: true } })];
  expect((await checked({ check, backends: online() }))?.passed).toBe(false);
  expect((await checked({ check, backends: online(), sandbox: { network: true } }))?.passed).toBe(true);
});

it("bounds a check's output and time", async () => {
  const { checked } = rig();
  expect((await checked({ check: "seq 1000000" }))?.output).toMatch(/^1\n[^]{1,31000}\n1000000$/);
  const seconds = uniqueSeconds();
  const late = await checked({ check: { command: `sleep ${seconds}`, timeoutMs: 200 } });
  expect([late, pidsWith(seconds)]).toEqual([{ passed: false, output: expect.stringContaining("Timed out") }, []]);
});

it("spends nothing where a check has no sandbox, unless it may run without", async () => {
  const missing = () => new SandboxUnavailableError({ message: "None works here." });
  const services = Layer.succeed(Sandbox, { check: () => Effect.fail(missing()), wrap: missing });
  const { checked, copies } = rig();
  const backend = running("echo 5 > sum.txt", { allowUnsandboxed: true });
  await expect(checked({ services, backends: [backend], check: "true" })).rejects.toThrow("allowUnsandboxed");
  expect([backend.requests, readdirSync(copies)]).toEqual([[], []]);
  const check = { command: "grep -x 5 sum.txt", allowUnsandboxed: true };
  expect(await checked({ services, backends: [backend], check })).toEqual({ passed: true, output: "5" });
});

it("stops every attempt at its signal, and leaves no process or copy", async () => {
  const { race, copies } = rig();
  const [controller, inTurn, inCheck] = [new AbortController(), uniqueSeconds(), uniqueSeconds()];
  const backends = [running(`sleep ${inTurn}`), running("echo 5 > sum.txt")];
  const racing = race({ backends, check: `sleep ${inCheck}`, signal: controller.signal });
  await vi.waitUntil(() => pidsWith(inTurn).length > 0 && pidsWith(inCheck).length > 0, { timeout: 60_000 });
  controller.abort();
  await expect(racing).rejects.toMatchObject({ code: "AGENT_SESSION_TURN_CANCELLED" });
  expect([pidsWith(inTurn), pidsWith(inCheck), readdirSync(copies)]).toEqual([[], [], []]);
});

it("leaves an unapplied winner to be resumed and applied, and then deleted", async () => {
  const { race, session, workdir, copies } = rig();
  const ended = await race({});
  await ended.close();
  const { id } = ended.winner!.session;
  const again = await resumeAgentSession(id, { ...session, backend: scriptedModelBackend([]) });
  await again.apply();
  await again.close();
  await deleteAgentSession(id, { transcriptStore: session.transcriptStore });
  expect([readFileSync(join(workdir, "sum.txt"), "utf8"), readdirSync(copies)]).toEqual(["5\n", []]);
});

it("lets a fork of an attempt outlive the race", async () => {
  const { race, workdir } = rig();
  const ended = await race({ keep: "none" });
  await using fork = await ended.winner!.session.fork({ backend: running("echo more >> sum.txt") });
  await ended.close();
  await fork.run("Go on");
  await fork.apply();
  expect(readFileSync(join(workdir, "sum.txt"), "utf8")).toBe("5\nmore\n");
});

it("lets one attempt's session close while the others stay open", async () => {
  const { race } = rig();
  const { attempts } = await race({ backends: [1, 2].map(() => scriptedBackend(["One.", "Two."])), keep: "none" });
  await attempts[0]!.session!.close();
  expect((await attempts[1]!.session!.run("Again")).answer).toBe("Two.");
});
