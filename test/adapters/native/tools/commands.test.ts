import * as fs from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import * as Effect from "effect/Effect";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import type { CommandInterceptor } from "../../../../src/adapters/native/tools/options.ts";
import { endOf, ofType } from "../../../support/events.ts";
import { needs } from "../../../support/needs.ts";
import { hasBubblewrap, hasProgram, pidsWith, uniqueSeconds } from "../../../support/processes.ts";
import { tempDir } from "../../../support/temp.ts";
import { repository, setEnv, withTools } from "./harness.ts";

// Flagged because its program is computed, and harmless if it runs.
const FLAGGED = "$(echo touch) ran";

describe("Bash", () => {
  it("returns both streams in order, without colours, and the exit status", async () => {
    const { bash } = await withTools();
    expect(await bash("echo 1; echo 2 >&2; printf '\\033[31m3\\033[0m\\n'; cat; exit 4")).toMatchObject({
      content: "1\n2\n3\n[exit 4]",
      isError: true,
    });
  });

  it("keeps the start and the end of a flood", async () => {
    const { bash } = await withTools();
    const { content } = await bash("echo first; yes é | head -c 30000000; echo last");
    expect(content).toMatch(/^first\né\n[é\n]+\[\d+ characters omitted\][é\n]+last$/);
    expect(content.length).toBeLessThan(30_100);
  });

  it("shows a progress display as it ends, so that it crowds nothing out", async () => {
    const { bash } = await withTools();
    const progress = (name: string) => `printf '\\r\\033[K${name} %s' $(seq 20000); echo`;
    expect((await bash(`${progress("fetch")}; echo warning; ${progress("build")}`)).content).toBe(
      "fetch 20000\nwarning\nbuild 20000",
    );
  });

  it("shows every line that was drawn, with rawOutput", async () => {
    const { bash } = await withTools({ native: { rawOutput: true } });
    expect((await bash("printf '1\\r2'")).content).toBe("1\n2");
  });

  it("is over when its process exits, and leaves nothing running", async () => {
    const seconds = uniqueSeconds();
    const { bash } = await withTools();
    expect((await bash(`sleep ${seconds} & echo started`)).content).toBe("started");
    expect(pidsWith(seconds)).toEqual([]);
  });

  it("is killed at its deadline, and by a cancel", async () => {
    const seconds = uniqueSeconds();
    const { call, bash, session, at } = await withTools();
    expect((await call("Bash", { command: `sleep ${seconds}`, timeout_ms: 50 })).content).toContain(
      "Timed out after 50 ms",
    );
    const running = bash(`touch started; sleep ${seconds}`);
    await vi.waitUntil(() => fs.existsSync(at("started")), { timeout: 20_000, interval: 5 });
    session.cancel();
    expect(endOf((await running).events).status).toBe("cancelled");
    expect(pidsWith(seconds)).toEqual([]);
  });

  it("gets no credential from the host's environment, and keeps files in TMPDIR until the session closes", async () => {
    setEnv("ANTHROPIC_API_KEY", "hunter2-a");
    setEnv("INNOCENT_NAME", "hunter2-b");
    setEnv("HTTPS_PROXY", "http://user:hunter2-c@127.0.0.1:9");
    const { bash, session } = await withTools({ native: { sandbox: { network: true } } });
    const { content } = await bash('env; echo kept > "$TMPDIR/note"');
    expect(content).toContain("PATH=");
    expect(content).not.toContain("hunter2");
    expect((await bash('cat "$TMPDIR/note"')).content).toBe("kept");
    await session.close();
    expect(fs.existsSync(/^TMPDIR=(.+)$/m.exec(content)![1]!)).toBe(false);
  });

  it("has the command for its title, so that rules match it", async () => {
    const { bash } = await withTools({ permissions: { allow: [{ title: /^echo / }] } });
    expect((await bash("echo hi")).content).toBe("hi");
    expect((await bash("echo hi; touch x")).content).toContain("Permission denied");
  });

  it.each([
    ["full", undefined, { asked: 0, ran: false }],
    ["full", "escalate", { asked: 1, ran: true }],
    ["full", "raw", { asked: 0, ran: true }],
    ["ask", "gated", { asked: 1, ran: true }],
    ["ask", "raw", { asked: 1, ran: true }],
  ] as const)("treats a flagged command under %s and %s as %j", async (profile, bashApproval, expected) => {
    const { bash, at } = await withTools({ profile, native: { bashApproval } });
    const { asked, events } = await bash(FLAGGED);
    expect({ asked: asked.length, ran: fs.existsSync(at("ran")) }).toEqual(expected);
    const warned = ofType(events, "notice").some(({ code }) => code === "command_flagged");
    expect(warned).toBe(expected.asked === 1 && bashApproval !== "raw");
  });
});

describe("the sandbox", () => {
  it("holds what enforcement claims, for Bash and RunCommand alike", async (context) => {
    needs(context, hasBubblewrap(), "bubblewrap");
    const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await new Promise((resolve) => server.once("listening", resolve));
    const get = `${process.execPath} -e 'fetch("http://127.0.0.1:${(server.address() as AddressInfo).port}").then((r) => r.text()).then(console.log)'`;
    const outside = tempDir();
    const { workdir } = repository({ "keys/k": "hunter2" });
    const attempts = [`touch ${outside}/x`, "touch .git/hooks/pre-commit", "echo >> .git/config", "cat keys/k", get];
    const { session, bash, call } = await withTools({
      workdir,
      native: {
        bashApproval: "raw",
        sandbox: { readable: [outside], hidden: ["keys"] },
        hostPorts: { runDeclaredCommand: (name) => name },
      },
    });
    expect(session.backend.enforcement).toEqual({ writes: "os", approvals: "host", network: "os" });
    for (const attempt of attempts) expect((await bash(attempt)).isError, attempt).toBe(true);
    expect((await call("RunCommand", { name: attempts[0] })).content).toContain("Read-only file system");

    const online = await withTools({ native: { sandbox: { network: true } } });
    expect(online.session.backend.enforcement.network).toBe("none");
    expect((await online.bash(get)).content).toBe("reached");
  });

  it("lets ordinary work succeed", async (context) => {
    needs(context, hasBubblewrap() && hasProgram("make"), "bubblewrap and make");
    const { workdir, git } = repository({ Makefile: `out:\n\t${process.execPath} -p 6*7 > out\n` });
    const { bash } = await withTools({ workdir });
    expect(
      (await bash("make -s && git add -A && git -c user.name=T -c user.email=t@example.com commit -qm Build")).isError,
    ).toBe(false);
    expect(git("show", "--format=", "--name-only")).toBe("out");
  });
});

describe("env", () => {
  it("is set over the allowlist and the defaults, for Bash and RunCommand, and undefined removes", async () => {
    setEnv("TZ", "UTC");
    const command = 'echo "$CI $TERM ${TZ-none} ${NO_COLOR-none} $npm_config_cache"';
    const env = { CI: "1", TERM: "xterm", TZ: undefined, NO_COLOR: undefined, npm_config_cache: "/cache" };
    const { bash, call } = await withTools({ native: { env, hostPorts: { runDeclaredCommand: { show: command } } } });
    expect((await bash(command)).content).toBe("1 xterm none none /cache");
    expect((await call("RunCommand", { name: "show" })).content).toBe("1 xterm none none /cache");
  });

  it("reaches a command whole, and its secrets reach neither the model nor the events", async () => {
    const env = { NPM_TOKEN: "npm_4f9XkQ27bZr81", DATABASE_URL: "postgres://app:tr0ub4dor-3@db/app" };
    const { bash, at } = await withTools({ native: { env } });
    const { content, events } = await bash('echo "$NPM_TOKEN $DATABASE_URL" | tee seen');
    expect(fs.readFileSync(at("seen"), "utf8")).toBe(`${env.NPM_TOKEN} ${env.DATABASE_URL}\n`);
    expect(content).toBe("[REDACTED] [REDACTED]");
    expect(JSON.stringify(events)).not.toMatch(/4f9XkQ|tr0ub4dor/);
  });

  it("gives the git tools an author, and nothing that redirects them", async () => {
    const { workdir, git } = repository({ a: "1" });
    const env = { GIT_AUTHOR_NAME: "Build Bot", GIT_DIR: "/nowhere" };
    const hostPorts = { protectedPaths: { gitIgnorePatterns: [".env"] } };
    const { call, at } = await withTools({ workdir, native: { env, hostPorts } });
    fs.writeFileSync(at("a"), "2");
    await call("GitCommit", { message: "Second", paths: ["a"] });
    expect(git("log", "-1", "--format=%an: %s")).toBe("Build Bot: Second");
  });

  it("hides the secret stores of the HOME that it gives", async () => {
    const home = tempDir({ ".ssh/id_ed25519": "private", notes: "public" });
    const { call } = await withTools({ native: { env: { HOME: home }, sandbox: { readable: [home] } } });
    expect((await call("Read", { file_path: `${home}/notes` })).content).toContain("public");
    expect((await call("Read", { file_path: `${home}/.ssh/id_ed25519` })).isError).toBe(true);
  });

  it.each([
    [{ TMPDIR: "/srv" }, "TMPDIR cannot be changed"],
    [{ "A=b": "c" }, "A name cannot be empty"],
    [{ A: "b\0" }, "A holds a NUL character"],
  ])("refuses %j", async (env, message) => {
    await expect(withTools({ native: { env } })).rejects.toThrow(message);
  });
});

describe("RunCommand", () => {
  it("fails closed without a runner", async () => {
    const { call } = await withTools({ profile: "ask" });
    expect(await call("RunCommand", { name: "test" })).toMatchObject({
      content: "exit 1: no declared-command runner is configured for this session",
      isError: true,
      asked: [],
    });
  });

  it.each([
    ["a table", { test: ["echo", "$HOME; ok"] }],
    ["a function", (name: string) => (name === "test" ? ["echo", "$HOME; ok"] : undefined)],
    ["a Promise", async (name: string) => (name === "test" ? ["echo", "$HOME; ok"] : undefined)],
    ["an Effect", (name: string) => Effect.succeed(name === "test" ? ["echo", "$HOME; ok"] : undefined)],
  ])("runs only what %s declares, after showing it", async (_, runDeclaredCommand) => {
    const { call } = await withTools({ profile: "ask", native: { hostPorts: { runDeclaredCommand } } });
    expect(await call("RunCommand", { name: "test" })).toMatchObject({
      content: "$HOME; ok",
      asked: [{ command: "echo '$HOME; ok'" }],
    });
    expect((await call("RunCommand", { name: "constructor" })).content).toContain("declares no command");
  });
});

describe("commandInterceptor", () => {
  const intercepted = (intercept: CommandInterceptor["intercept"], profile: "ask" | "full" = "ask") =>
    withTools({
      profile,
      native: {
        hostPorts: { commandInterceptor: { binary: "echo", intercept }, runDeclaredCommand: { test: ["true", "x"] } },
      },
    });
  const prefix: CommandInterceptor["intercept"] = async (line) =>
    typeof line === "string" ? `echo ${line}` : ["echo", ...line];

  it("rewrites before the approval", async () => {
    const { bash, call } = await intercepted(prefix);
    expect(await bash("true x")).toMatchObject({ content: "true x", asked: [{ title: "echo true x" }] });
    expect(await call("RunCommand", { name: "test" })).toMatchObject({
      content: "true x",
      asked: [{ command: "echo true x" }],
    });
  });

  it("does not hide a command from the safety check", async () => {
    const { bash } = await intercepted(prefix, "full");
    expect((await bash(FLAGGED)).content).toContain("safety check refused");
  });

  it.each<[string, CommandInterceptor["intercept"]]>([
    ["throws", () => Promise.reject(new Error("Broken"))],
    ["adds a command", (line) => (typeof line === "string" ? `echo ${line}; echo more` : ["echo", ...line, "more"])],
    ["changes its argument in place", (line) => void (Array.isArray(line) ? line : []).unshift("echo")],
  ])("leaves the command alone when it %s", async (_, intercept) => {
    const { bash, call } = await intercepted(intercept);
    expect((await bash("true x")).asked).toMatchObject([{ command: "true x" }]);
    expect((await call("RunCommand", { name: "test" })).asked).toMatchObject([{ command: "true x" }]);
  });
});
