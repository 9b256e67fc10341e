import { spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import * as Bubblewrap from "../../../src/adapters/sandbox/Bubblewrap.ts";
import { fileSystemArgs, ISOLATION } from "../../../src/adapters/sandbox/bubblewrapArgs.ts";
import { accessTo } from "../../../src/domain/permissions/paths.ts";
import type { AccessPolicy, SandboxOptions } from "../../../src/domain/permissions/sandbox.ts";
import { Sandbox } from "../../../src/ports/Sandbox.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap, hasProgram } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";
import { finish, onHost, policyFor, shell, spawn } from "../node/host.ts";
import { git, repository } from "../node/scenes.ts";
import { run, server, start, succeeding, visibleDir, wrap } from "./confined.ts";

const ready = hasBubblewrap() && hasProgram("curl");
beforeEach((context) => needs(context, ready, "bubblewrap and curl"));
afterEach(() => void vi.unstubAllEnvs());

const check = (workdir: string) =>
  Effect.flatMap(policyFor(workdir), (policy) => Sandbox.use((sandbox) => sandbox.check(policy)));
const inside = (policy: AccessPolicy, script: string) =>
  Sandbox.use((sandbox) => sandbox.wrap(shell(script), policy)).pipe(
    Effect.flatMap(spawn),
    Effect.flatMap(finish),
    Effect.scoped,
  );

test("with the network on, the host's servers are reached by name", async () => {
  const { port } = await server();
  expect((await run(tempDir(), `curl -s http://localhost:${port}`, { network: true })).stdout).toBe("reached");
});

test("a resolver file that links into a private directory is still read, and its neighbours are not", async () => {
  const [etc, runtime] = [visibleDir(), tempDir({ "real.conf": "nameserver", other: "secret" })];
  symlinkSync("real.conf", join(runtime, "stub.conf"));
  symlinkSync(join(runtime, "stub.conf"), join(etc, "resolv.conf"));
  const args = fileSystemArgs(await onHost(policyFor(tempDir(), { profile: "read" })), [], [join(etc, "resolv.conf")]);
  const { stdout } = spawnSync("bwrap", [
    ...ISOLATION,
    ...args,
    "cat",
    join(etc, "resolv.conf"),
    join(runtime, "other"),
  ]);
  expect(String(stdout)).toBe("nameserver");
});

test("for any policy, the sandbox allows what the host allows and no more", async () => {
  const directories = ["a", "a/b", "a/b/c", "a/d", "e"];
  const some = fc.subarray(directories, { maxLength: 2 });
  const roots = [tempDir, visibleDir].map((make) =>
    make(Object.fromEntries(directories.map((name) => [`${name}/file`, "x"]))),
  );
  const property = fc.asyncProperty(fc.constantFrom(...roots), some, some, some, some, async (root, ...lists) => {
    const [writable, readable, hidden, guarded] = lists.map((names) => names.map((name) => join(root, name)));
    const policy = {
      workdir: root,
      writable: writable!,
      readable: readable!,
      hidden: hidden!,
      protected: guarded!,
      network: false,
    };
    const files = directories.map((name) => join(root, name, "file"));
    const script = `for f in ${files.join(" ")}; do if ! grep -q x $f; then echo -; elif touch $f; then echo w; else echo r; fi; done`;
    const expected = { writable: "w", readable: "r", protected: "r", hidden: "-", private: "-" };
    expect((await onHost(inside(policy, script))).stdout.trim().split("\n")).toEqual(
      files.map((file) => expected[accessTo(policy, file)]),
    );
  });
  await fc.assert(property, { seed: 7, numRuns: 15 });
});

test("a link planted at a granted path does not carry the grant elsewhere", async () => {
  const [outside, granted] = [visibleDir(), join(visibleDir(), "out")];
  const policy = await onHost(policyFor(tempDir(), { sandbox: { writable: [granted] } }));
  symlinkSync(outside, granted);
  expect((await onHost(inside(policy, `touch ${granted}/x`))).stderr).toContain("Read-only");
});

test("placeholders of a dead host are cleared, and what the user puts in one is kept", async () => {
  const workdir = tempDir();
  const namespace = statSync("/proc/self/ns/pid").ino;
  mkdirSync(join(workdir, `.codex/.turnwise-${namespace}-${spawnSync("true").pid}-old`), { recursive: true });
  mkdirSync(join(workdir, ".gemini"));
  await onHost(
    Effect.andThen(
      start(workdir, "cat"),
      Effect.sync(() => writeFileSync(join(workdir, ".claude/settings.json"), "{}")),
    ),
  );
  expect(readdirSync(workdir, { recursive: true, encoding: "utf8" }).sort()).toEqual([
    ".claude",
    ".claude/settings.json",
    ".gemini",
  ]);
});

test("a directory that one command locks and the next unlocks keeps its protections", async () => {
  const workdir = repository();
  mkdirSync(join(workdir, "data/logs/secret"), { recursive: true });
  const policy = await onHost(policyFor(workdir, { hidden: [join(workdir, "data/logs")] }));
  for (const [locked, attempt] of [
    ["data", "rmdir data/logs/secret"],
    [".git", "touch .git/config"],
  ] as const) {
    chmodSync(join(workdir, locked), 0);
    // Root sees through the lock. For anyone else the sandbox does not start.
    const outcome = inside(policy, `cd ${workdir}; chmod 700 ${locked}; ${attempt} || echo refused`).pipe(
      Effect.map(({ stdout }) => stdout),
      Effect.catchTag("AGENT_SESSION_SANDBOX_UNAVAILABLE", () => Effect.succeed("refused\n")),
    );
    expect(await onHost(outcome).finally(() => chmodSync(join(workdir, locked), 0o700))).toBe("refused\n");
  }
});

test("below the top of a repository git commits, unless strict, with its hooks and its other files still protected", async () => {
  const root = visibleDir({ "package/a": "" });
  git(root, "init");
  const attempts = ["git status", "git add -A && git commit -m first", "touch ../.git/hooks/pre-commit", "touch ../b"];
  const under = (sandbox: SandboxOptions) => succeeding(join(root, "package"), attempts, { sandbox });
  expect(await under({ strict: true })).toEqual(attempts.slice(0, 1));
  expect(await under({})).toEqual(attempts.slice(0, 2));
  writeFileSync(join(root, "package/a"), "changed");
  expect(await under({ strict: true, writable: ["../.git"] })).toEqual(attempts.slice(0, 2));
  expect(git(root, "ls-files")).toBe("package/a\n");
});

test("a repository can be started where the options open .git", async () => {
  expect((await run(tempDir(), "git init -q", { sandbox: { writable: [".git"] } })).code).toBe(0);
});

test("a program may start a sandbox of its own where the policy says so, and gains no access by it", async () => {
  const [workdir, outside] = [tempDir({ "keys/key": "secret" }), visibleDir()];
  const inner = (line: string) => `bwrap --unshare-user --cap-add ALL --dev-bind / / sh -c '${line}'`;
  const attempts = [
    "touch own",
    `touch ${outside}/x`,
    "umount keys; cat keys/key",
    `mount --bind ${outside} ${outside}; mount -o remount,rw,bind ${outside}; touch ${outside}/y`,
  ];
  const { stdout } = await onHost(
    Effect.gen(function* () {
      const policy = yield* policyFor(workdir, { sandbox: { hidden: ["keys"] } });
      const command = shell(attempts.map(inner).join("\n"), workdir);
      return yield* finish(yield* spawn(yield* (yield* Sandbox).wrap(command, { ...policy, nested: true })));
    }),
  );
  expect([stdout, readdirSync(workdir).sort(), readdirSync(outside)]).toEqual(["", ["keys", "own"], []]);
});

test("a mount can add a name to the root directory, which stays read-only", async () => {
  const mounts = [{ source: tempDir({ file: "" }), target: "/turnwise-test-mount/below", writable: false }];
  const attempts = ["cat /turnwise-test-mount/below/file", "touch /turnwise-test-mount/new", `ls ${tempDir()}`];
  expect(await succeeding(tempDir(), attempts, { mounts })).toEqual(attempts.slice(0, 1));
});

test("a mount of a missing source, or of a file over a directory, is refused by name", async () => {
  const workdir = tempDir({ file: "", "dir/a": "" });
  for (const source of [join(workdir, "missing"), join(workdir, "file")]) {
    const mounts = [{ source, target: join(workdir, "dir"), writable: false }];
    expect((await onHost(Effect.flip(wrap(workdir, ":", { mounts })))).message).toContain(source);
  }
  expect(readdirSync(workdir).sort()).toEqual(["dir", "file"]);
});

test("a missing or broken bubblewrap is named, with the remedy", async () => {
  const bin = tempDir();
  vi.stubEnv("PATH", bin);
  expect((await onHost(Effect.flip(check(tempDir())))).message).toMatch(/no bwrap on PATH.*allowUnsandboxed/);
  writeFileSync(join(bin, "bwrap"), "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1", {
    mode: 0o755,
  });
  expect((await onHost(Effect.flip(check(tempDir())))).message).toMatch(/No permissions to create[^]*user namespaces/);
});

test("bubblewrap is tried on first use, and only then", async () => {
  const bin = tempDir({ log: "" });
  writeFileSync(join(bin, "bwrap"), `#!/bin/sh\necho tried >> ${bin}/log`, { mode: 0o755 });
  vi.stubEnv("PATH", bin);
  await onHost(Effect.void);
  await onHost(Effect.all([check(tempDir()), check(tempDir())]));
  expect(readFileSync(join(bin, "log"), "utf8")).toBe("tried\n");
});

test("by itself it refuses a list of domains, naming the other adapter", async () => {
  const error = await onHost(
    Effect.gen(function* () {
      const bubblewrap = yield* Bubblewrap.make(() => Effect.void);
      return yield* Effect.flip(
        bubblewrap.check(yield* policyFor(tempDir(), { sandbox: { network: ["example.com"] } })),
      );
    }),
  );
  expect(error.message).toContain("@anthropic-ai/sandbox-runtime");
});

const sizes = async (sandbox: SandboxOptions) =>
  (await run(tempDir(), "df -k --output=size /tmp /dev/shm /run | tail -n 3", { sandbox })).stdout
    .trim()
    .split(/\s+/)
    .map(Number);

test("gives each directory in memory a gibibyte, unless the limit is lifted", async () => {
  expect(await sizes({})).toEqual([2 ** 20, 2 ** 20, 2 ** 20]);
  for (const size of await sizes({ tmpBytes: false })) expect(size * 1024).toBeCloseTo(totalmem() / 2, -7);
});

test("leaves no place in memory that takes more than tmpBytes", async () => {
  const write = (bytes: number) => (dir: string) => `head -c ${bytes} /dev/zero > ${dir}/file`;
  const small = [...["/tmp", "/dev/shm", "/run"].map(write(1000)), "echo > /dev/null"];
  const large = ["/tmp", "/dev/shm", "/run", "/dev", ""].map(write(2_000_000));
  expect(await succeeding(tempDir(), [...small, ...large], { sandbox: { tmpBytes: 1_000_000 } })).toEqual(small);
});

test("runs on a bubblewrap that takes no size, unless one is asked for", async () => {
  const real = spawnSync("sh", ["-c", "command -v bwrap"], { encoding: "utf8" }).stdout.trim();
  const bin = visibleDir({ bwrap: `#!/bin/sh\ncase " $* " in *" --size "*) exit 1;; esac\nexec ${real} "$@"\n` });
  chmodSync(join(bin, "bwrap"), 0o755);
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  expect((await run(tempDir(), "echo ran")).stdout).toBe("ran\n");
  await expect(run(tempDir(), ":", { sandbox: { tmpBytes: 1_000_000 } })).rejects.toMatchObject({ detail: "size" });
});
