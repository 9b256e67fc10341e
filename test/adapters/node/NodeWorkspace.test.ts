import { chmodSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { afterEach, describe, expect, test, vi } from "vitest";
import { type PolicyRequest, Workspace } from "../../../src/ports/Workspace.ts";
import type { NodeHostOptions } from "../../../src/wiring/host.ts";
import { tempDir } from "../../support/temp.ts";
import { onHost, policyFor } from "./host.ts";
import { git, repository } from "./scenes.ts";

afterEach(() => void vi.unstubAllEnvs());

/** Resolves paths under one policy: to the real path, or to the reason for the refusal. */
async function resolver(workdir: string, request?: Partial<PolicyRequest>, options?: NodeHostOptions) {
  const [workspace, policy] = await onHost(
    Effect.all([Workspace.useSync((service) => service), policyFor(workdir, request)]),
    options,
  );
  const resolve = (access: "read" | "write") => (path: string) =>
    Effect.runSync(
      Effect.match(workspace.resolve(policy, path, access), {
        onSuccess: (found) => found.path,
        onFailure: (error) => error.detail,
      }),
    );
  return { policy, read: resolve("read"), write: resolve("write") };
}

const open = (workdir?: string) => Workspace.use((workspace) => workspace.open(workdir));

describe("open", () => {
  test("gives a directory's real path, and refuses a file or a missing one", async () => {
    const root = tempDir({ "real/file": "" });
    symlinkSync("real", join(root, "link"));
    expect(await onHost(open(join(root, "link")))).toBe(join(root, "real"));
    for (const bad of [join(root, "real/file"), join(root, "missing"), "a\0"]) {
      expect((await onHost(Effect.flip(open(bad)))).code).toBe("AGENT_SESSION_INVALID_OPTIONS");
    }
  });

  test("makes a directory that goes with the scope, read-only parts included", async () => {
    const path = await onHost(
      Effect.tap(open(), (made) =>
        Effect.sync(() => {
          mkdirSync(join(made, "cache/module"), { recursive: true });
          chmodSync(join(made, "cache"), 0o500);
        }),
      ),
    );
    expect(existsSync(path)).toBe(false);
  });
});

describe("resolve", () => {
  test("follows links as a write would: dangling ones, missing tails, and .. after a link", async () => {
    const outside = tempDir({ "deep/file": "" });
    const workdir = tempDir({ "src/a": "" });
    symlinkSync("src/new", join(workdir, "dangling"));
    symlinkSync("/usr/no-such-file", join(workdir, "dangling-out"));
    symlinkSync(join(outside, "deep"), join(workdir, "out"));
    symlinkSync("loop", join(workdir, "loop"));
    const { read, write } = await resolver(workdir);
    expect(write("dangling/x/y")).toBe(join(workdir, "src/new/x/y"));
    expect(write("dangling-out")).toBe("readable");
    expect(read("dangling-out")).toBe("/usr/no-such-file");
    expect([write("out/../x"), write("missing/../out/file"), write("../x")]).toEqual(["private", "private", "private"]);
    expect([read("loop"), read("a\0b"), read("a/".repeat(100_000))]).toEqual(["invalid", "invalid", "invalid"]);
  });

  test("says whether a path is in the workdir", async () => {
    const { policy } = await resolver(tempDir());
    const inside = (path: string) =>
      Workspace.use((workspace) => Effect.map(workspace.resolve(policy, path, "read"), (found) => found.inside));
    expect(await onHost(Effect.all([inside("a"), inside("/usr")]))).toEqual([true, false]);
  });

  test("shows nothing of the host that a sandbox would not", async () => {
    const workdir = tempDir();
    symlinkSync("/proc/self/environ", join(workdir, "env"));
    const { read } = await resolver(workdir, { sandbox: { readable: ["/proc"] } });
    for (const path of [
      "env",
      "/proc/self/environ",
      "/proc/self/cwd",
      "/proc/self/root/etc",
      "/dev/stdin",
      "/dev/zero",
      "/run/x",
      "/tmp/x",
    ]) {
      expect(read(path), path).toBe("private");
    }
  });
});

describe("a policy", () => {
  test.for(["none", "read"] as const)("under %s writes nothing and refuses `writable`", async (profile) => {
    const workdir = tempDir();
    const { read, write } = await resolver(workdir, { profile, sandbox: { writable: [] } });
    expect([read("a"), write("a")]).toEqual([join(workdir, "a"), "readable"]);
    const error = await onHost(Effect.flip(policyFor(workdir, { profile, sandbox: { writable: ["out"] } })));
    expect(error.message).toContain("sandbox.writable");
  });

  test("hides the secret stores of both homes, where they are linked or moved to, and the host's credentials", async () => {
    const root = tempDir({ "dotfiles/ssh/id": "", "host/notes": "" });
    symlinkSync("../dotfiles/ssh", join(root, "host/.ssh"));
    vi.stubEnv("HOME", join(root, "host"));
    vi.stubEnv("XDG_CONFIG_HOME", join(root, "xdg"));
    vi.stubEnv("GNUPGHOME", join(root, "gpg"));
    const { read } = await resolver(root, { home: join(root, "agent") }, { hidden: join(root, "credentials") });
    const secrets = [
      "host/.ssh/id",
      "dotfiles/ssh/id",
      "host/.config/gh/hosts.yml",
      "xdg/gh/hosts.yml",
      "gpg/key",
      "agent/.aws/credentials",
      "credentials/key",
    ];
    expect(secrets.filter((path) => read(path) !== "hidden")).toEqual([]);
    expect(read("host/notes")).toBe(join(root, "host/notes"));
  });

  test("lets the options lift a default by naming it, but not by naming its parent", async () => {
    const home = tempDir();
    vi.stubEnv("HOME", home);
    const workdir = tempDir();
    const { read, write } = await resolver(workdir, {
      sandbox: { readable: ["~", "~/.npmrc"], writable: [".claude"], hidden: [".env"] },
    });
    expect([read(join(home, ".npmrc")), read(join(home, ".ssh/id")), read(".env")]).toEqual([
      join(home, ".npmrc"),
      "hidden",
      "hidden",
    ]);
    expect(write(".claude/a")).toBe(join(workdir, ".claude/a"));
  });

  test("keeps transcripts inside the workdir hidden, and refuses a workdir that is their directory", async () => {
    const workdir = tempDir();
    const { read, write } = await resolver(workdir, { hidden: [join(workdir, "logs")] });
    expect([read("logs/a.jsonl"), write("logs/b.jsonl")]).toEqual(["hidden", "hidden"]);
    expect((await onHost(Effect.flip(policyFor(workdir, { hidden: [workdir] })))).message).toContain(
      "a directory of their own",
    );
  });

  test("protects what would configure a later run", async () => {
    const workdir = repository({ "tools/hooks/pre-commit": "", "team.gitconfig": "" });
    git(workdir, "config", "core.hooksPath", "tools/hooks");
    git(workdir, "config", "include.path", "../team.gitconfig");
    git(workdir, "-c", "protocol.file.allow=always", "submodule", "add", repository(), "libs/dep");
    const { read, write } = await resolver(workdir, { protected: ["state"] });
    const paths = [
      ".git/hooks/pre-commit .git/config .git/commondir tools/hooks/pre-commit team.gitconfig state/a",
      "libs/dep/.git .git/modules/libs/dep/config .git/modules/libs/dep/hooks/a",
      ".agents/skills/a .claude/settings.json .codex/a .gemini/a .qwen/a .pi/a .opencode/a opencode.json opencode.jsonc .mcp.json",
    ].flatMap((line) => line.split(" "));
    expect(paths.filter((path) => write(path) !== "protected" || read(path) !== join(workdir, path))).toEqual([]);
    expect(write("libs/dep/a.txt")).toBe(join(workdir, "libs/dep/a.txt"));
  });

  test("opens the repository around a package, but not one of the home directory or behind a link", async () => {
    const root = repository({ "packages/a/file": "" });
    const workdir = join(root, "packages/a");
    const { read, write } = await resolver(workdir);
    expect([read("../b"), write("../b"), write("../../.git/index"), write("../../.git/config")]).toEqual([
      join(root, "packages/b"),
      "readable",
      join(root, ".git/index"),
      "protected",
    ]);

    const impostor = tempDir({ "a/file": "" });
    symlinkSync(join(root, ".git"), join(impostor, ".git"));
    expect((await resolver(join(impostor, "a"))).write("../.git/index")).toBe("private");
    vi.stubEnv("HOME", root);
    expect((await resolver(workdir)).policy.writable).toEqual([workdir]);
  });

  test("opens the repository of a worktree or submodule, but not one that a `.git` file merely names", async () => {
    const main = repository();
    const worktree = join(tempDir(), "tree");
    git(main, "worktree", "add", worktree);
    git(main, "-c", "protocol.file.allow=always", "submodule", "add", repository(), "dep");
    expect((await resolver(worktree)).policy.writable).toEqual([worktree, join(main, ".git")]);
    expect((await resolver(join(main, "dep"))).policy.writable).toContain(join(main, ".git/modules/dep"));

    const impostor = tempDir();
    for (const target of [".git", ".git/worktrees/tree", ".git/modules/dep"]) {
      writeFileSync(join(impostor, ".git"), `gitdir: ${join(main, target)}\n`);
      expect((await resolver(impostor)).policy.writable).toEqual([impostor]);
    }
  });
});
