import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import * as Effect from "effect/Effect";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { loadRuntimePackage } from "../../../src/adapters/sandbox/runtimePackage.ts";
import { seatbeltCommand } from "../../../src/adapters/sandbox/seatbelt.ts";
import type { AccessPolicy } from "../../../src/domain/permissions/sandbox.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap, hasProgram } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";
import { finish, lines, onHost, spawn } from "../node/host.ts";
import { server, start, succeeding, wrap } from "./confined.ts";

const allowing = (...network: Array<string>) => ({ sandbox: { network } });

describe("a list of domains", () => {
  const ready = hasBubblewrap() && ["socat", "curl"].every(hasProgram);
  beforeEach((context) => {
    needs(context, ready, "bubblewrap, socat and curl");
    for (const name of ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]) vi.stubEnv(name, undefined);
  });
  afterEach(() => void vi.unstubAllEnvs());

  test("opens the listed name and port, by request and by tunnel, and nothing else", async () => {
    const [listed, other] = [await server(), await server()];
    const ways = (address: string) =>
      ["", "--proxytunnel"].map((flag) => `curl -sf --noproxy '' ${flag} http://${address}`);
    const allowed = ways(`localhost:${listed.port}`);
    const attempts = [...allowed, ...ways(`localhost:${other.port}`), ...ways(`127.0.0.1:${other.port}`)];
    expect(await succeeding(tempDir(), attempts, allowing(`localhost:${listed.port}`))).toEqual(allowed);
    expect(other.connections).toBe(0);
  });

  test("opens a listed loopback port to a program that knows no proxy", async () => {
    const [listed, other] = [await server(), await server()];
    const direct = (port: number) => `curl -sf --noproxy '*' http://127.0.0.1:${port}`;
    const attempts = [direct(listed.port), direct(other.port)];
    expect(await succeeding(tempDir(), attempts, allowing(`127.0.0.1:${listed.port}`))).toEqual([direct(listed.port)]);
  });

  test("is a session's own, while another with a different list runs", async () => {
    const [mine, theirs] = [await server(), await server()];
    const fetchBoth = `cat; for p in ${mine.port} ${theirs.port}; do curl -sf --noproxy '' http://127.0.0.1:$p || printf refused; done`;
    const outputs = await onHost(
      Effect.gen(function* () {
        const children = yield* Effect.forEach([mine, theirs], ({ port }) =>
          start(tempDir(), fetchBoth, allowing(`localhost:${port}`)),
        );
        for (const child of children) child.closeInput();
        return yield* Effect.forEach(children, (child) => Effect.map(finish(child), ({ stdout }) => stdout));
      }),
    );
    expect(outputs).toEqual(["reachedrefused", "refusedreached"]);
  });

  test("leaves no socket and no signal listener, even with a tunnel open", async () => {
    const { port } = await server();
    const listeners = () => ["SIGINT", "SIGTERM"].map((name) => process.listenerCount(name));
    const before = listeners();
    const script = `{ printf 'GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n'; cat; } | socat - TCP4:127.0.0.1:${port}`;
    const socket = await onHost(
      Effect.gen(function* () {
        const command = yield* wrap(tempDir(), script, allowing(`127.0.0.1:${port}`));
        expect(yield* lines(yield* spawn(command), 1)).toEqual(["HTTP/1.1 200 OK"]);
        expect(listeners()).toEqual(before);
        return /UNIX-CONNECT:(\S+)\/proxy/.exec(command.args.join(" "))![1]!;
      }),
    );
    expect(existsSync(socket)).toBe(false);
  });

  test.for(["*", "https://example.com", "*.com"])("refuses the entry %s", async (entry) => {
    expect((await onHost(Effect.flip(wrap(tempDir(), ":", allowing(entry))))).message).toContain(
      `cannot allow "${entry}"`,
    );
  });

  test("says what to install when the package is missing", async () => {
    const path = "@anthropic-ai/sandbox-runtime/dist/sandbox/http-proxy.js";
    vi.doMock(path, () => Promise.reject(new Error("not installed")));
    const error = await onHost(Effect.flip(wrap(tempDir(), ":", allowing("example.com")))).finally(() =>
      vi.doUnmock(path),
    );
    expect(error.message).toContain("npm install @anthropic-ai/sandbox-runtime");
  });
});

// Only the command is built here. Nothing has run it: that takes a Mac.
describe("the command for macOS", () => {
  const policy: AccessPolicy = {
    workdir: "/Users/me/app[1]",
    writable: ["/Users/me/app[1]"],
    readable: ["/Users/me/app[1]"],
    hidden: ["/Users/me/.ssh", "/Users/me/app[1]/logs"],
    protected: ["/Users/me/app[1]/.claude"],
    network: ["example.com"],
  };

  async function build(network: AccessPolicy["network"], more?: Partial<AccessPolicy>) {
    const command = {
      command: "echo",
      args: ["it's $HOME"],
      cwd: "/",
      env: { TOKEN: "s3cret", PATH: "/evil", BASH_ENV: "/evil/rc" },
    };
    const proxy = Array.isArray(network) ? { port: 4000, password: "pa55word" } : undefined;
    const extras = { temp: "/private/tmp/own", sharedTemp: "/private/var/folders/T", proxy };
    const built = seatbeltCommand(
      await Effect.runPromise(loadRuntimePackage),
      command,
      { ...policy, network, ...more },
      extras,
    );
    const words = spawnSync("sh", ["-c", built.args[1]!.replace("exec", "printf '%s\\0'")], {
      encoding: "utf8",
    }).stdout.split("\0");
    const rules = words[words.indexOf("-p") + 1]!.split(/\n(?=\()/);
    return {
      built,
      inner: words.at(-2)!,
      rules: (start: string) => rules.filter((rule) => rule.startsWith(start)).join("\n"),
    };
  }

  test("states the policy's paths literally", async () => {
    const { rules } = await build(false);
    expect(rules("(allow file-write*")).toContain('(subpath "/Users/me/app[1]")');
    expect(rules("(deny file-read*")).toMatch(/\/Users\/me\/\.ssh[^]*\/private\/tmp/);
    expect(rules("(deny file-write*")).toMatch(/claude/);
    expect(rules("(deny file-write*")).toMatch(/logs/);
  });

  test("opens all of the network, none, or the proxy's port", async () => {
    expect((await build(true)).rules("(allow network")).toContain("(allow network*)");
    expect((await build(false)).rules("(allow network")).not.toMatch(/network\*|localhost/);
    expect((await build(["example.com"])).rules("(allow network")).toContain('"localhost:4000"');
  });

  test("gives a program that signs in the keychain and a loopback port to listen on, and no more", async () => {
    const hidden = [...policy.hidden, "/Users/me/Library/Keychains"];
    const [plain, { rules }] = [await build(false, { hidden }), await build(false, { hidden, signsIn: true })];
    expect(plain.rules("(deny file-read*")).toContain("Keychains");
    expect(plain.rules("(allow network")).not.toContain("localhost");
    expect(rules("(deny file-read*")).toContain(".ssh");
    expect(rules("(deny")).not.toContain("Keychains");
    expect(rules("(allow file-write*")).toContain('(subpath "/Users/me/Library/Keychains")');
    expect(rules("(allow mach-lookup")).toContain("com.apple.SecurityServer");
    expect(rules("(allow network-bind")).toContain('network-inbound (local ip "localhost:*")');
    expect(rules("(allow network")).not.toMatch(/network\*|remote ip/);
  });

  test("keeps secrets off the command line, and the agent's start-up variables off the outer shell", async () => {
    const { built, inner } = await build(["example.com"]);
    expect(built.args.join(" ")).not.toMatch(/s3cret|pa55word/);
    expect(built.env).toMatchObject({
      TOKEN: "s3cret",
      PATH: "/usr/bin:/bin",
      HTTPS_PROXY: "http://turnwise:pa55word@127.0.0.1:4000",
    });
    expect(built.env).not.toHaveProperty("BASH_ENV");
    expect(inner).toContain("'PATH=/evil'");
  });
});
