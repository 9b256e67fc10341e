import * as fs from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { beforeEach, describe, expect, it, vi } from "vitest";
import type { SandboxOptions } from "../../../../src/domain/permissions/sandbox.ts";
import { needs } from "../../../support/needs.ts";
import { hasBubblewrap, hasProgram } from "../../../support/processes.ts";
import { tempDir } from "../../../support/temp.ts";
import { finish, lines, onHost } from "../../node/host.ts";
import { start, visibleDir } from "../../sandbox/confined.ts";
import { repository, setEnv, withTools } from "./harness.ts";

beforeEach((context) => needs(context, hasBubblewrap() && hasProgram("socat"), "bubblewrap and socat"));

const AS_USER = "git -c user.name=T -c user.email=t@example.com";

async function inSandbox(workdir: string, sandbox?: SandboxOptions) {
  const tools = await withTools({ workdir, native: { sandbox, bashApproval: "raw", allowUnsandboxed: false } });
  /** What a command prints, which must succeed. */
  const output = async (command: string) => {
    const { content, isError } = await tools.bash(
      `set -e; shopt -s expand_aliases; alias git='${AS_USER}'\n${command}`,
    );
    expect(isError, content).toBe(false);
    return content;
  };
  const failure = async (command: string) => {
    const { content, isError } = await tools.bash(command);
    expect(isError, content).toBe(true);
    return content;
  };
  return { ...tools, output, failure };
}

const names = (directory: string) =>
  fs
    .readdirSync(directory)
    .map((name) => name.replace(/(?<=\.rejected)-\w+$/, ""))
    .sort();
const read = (...path: Array<string>) => fs.readFileSync(join(...path), "utf8");
const until = (name: string) => `until [ -e ${name} ]; do sleep 0.01; done`;
const appeared = (path: string) => vi.waitUntil(() => fs.existsSync(path), { timeout: 20_000, interval: 5 });

describe.for([false, ["unused.example"]])("with the network %j", (network) => {
  it("a command sees only what is there, and can remove all of it", async () => {
    const workdir = tempDir();
    const { output } = await inSandbox(workdir, { network });
    expect(await output("ls -A; touch a.json; echo *.json; find . -mindepth 1 -delete")).toBe("a.json");
    expect(names(workdir)).toEqual([]);
  });

  it("new configuration is set aside, and the model is told", async () => {
    const workdir = tempDir();
    const { failure } = await inSandbox(workdir, { network });
    const told = await failure("mkdir a .pi; echo x > a/SKILL.md; mv a .agents; echo {} > .mcp.json; ln -s . .claude");
    expect(told).toMatch(/\.agents is protected and cannot be created, so it was renamed to \.agents\.rejected-/);
    expect(names(workdir)).toEqual([".agents.rejected", ".claude.rejected", ".mcp.json.rejected"]);
  });
});

describe("protected paths", () => {
  it("are taken back while the command still runs, which is killed if it insists", async () => {
    const workdir = tempDir();
    const { failure } = await inSandbox(workdir);
    expect(await failure("echo x > .mcp.json; while [ -e .mcp.json ]; do sleep 0.01; done; echo gone")).toMatch(
      /^gone/,
    );
    expect(await failure("while :; do echo x > .mcp.json; sleep 0.01; done")).toContain("[Killed by SIGKILL]");
    expect(names(workdir)).not.toContain(".mcp.json");
  });

  it("are taken back from a directory that the command has locked", async () => {
    const workdir = tempDir();
    await (await inSandbox(workdir)).failure("echo x > .mcp.json; chmod 0 .");
    expect(names(workdir)).toEqual([".mcp.json.rejected"]);
  });

  it("leave alone what the user makes between two commands, and what the application writes at any time", async () => {
    const workdir = tempDir();
    const { bash, at } = await withTools({
      workdir,
      native: { hostPorts: { protectedPaths: { projectStateDir: ".app" } } },
    });
    const running = bash(`touch up; ${until(".app/state")}`);
    await appeared(at("up"));
    fs.writeFileSync(at(".app/state"), "");
    expect((await running).isError).toBe(false);
    fs.writeFileSync(at(".mcp.json"), "mine");
    expect((await bash("echo x > .mcp.json")).content).toMatch(/Read-only file system\n\[The sandbox allows/);
    expect([read(at(".mcp.json")), names(at(".app"))]).toEqual(["mine", ["state"]]);
  });

  it("stay missing for an agent whose placeholder a command of another session removes", async () => {
    const workdir = tempDir();
    const { bash, at } = await inSandbox(workdir);
    const running = bash(`touch up; ${until("go")}; rm -rf .claude`);
    await appeared(at("up"));
    await onHost(
      Effect.gen(function* () {
        const agent = yield* start(workdir, "echo up; cat; mkdir a && touch a/settings.json && mv a .claude");
        yield* lines(agent, 1);
        fs.writeFileSync(at("go"), "");
        yield* Effect.promise(() => running);
        agent.closeInput();
        expect((yield* finish(agent)).code).toBe(0);
      }),
    );
    expect(names(workdir)).toEqual([".claude.rejected", "go", "up"]);
  });

  it("cannot be made at all under strict", async () => {
    const workdir = tempDir();
    const { failure } = await inSandbox(workdir, { strict: true });
    for (const command of ["touch .agents/x", "git init"]) expect(await failure(command)).toContain("Read-only");
    expect(names(workdir)).toEqual([]);
  });
});

describe("git", () => {
  it("starts a repository, whose configuration and hooks are protected from then on", async () => {
    const workdir = tempDir({ a: "" });
    const { output, failure } = await inSandbox(workdir);
    await output("git init -qb main; git config user.name Me; git remote add origin https://example.com/a.git");
    expect(await output("git add a; git commit -qm First; git log --format=%s; git remote")).toBe("First\norigin");
    const config = read(workdir, ".git/config");
    for (const command of ["git config core.pager x", "touch .git/hooks/pre-commit", "mv .git old"])
      expect(await failure(command)).toContain("The sandbox allows");
    expect(read(workdir, ".git/config")).toBe(config);
  });

  it("keeps a new repository's commits, and nothing in it that runs a program", async () => {
    const workdir = tempDir();
    const { failure, output } = await inSandbox(workdir);
    const told = await failure(`git init -q new; cd new; ${AS_USER} commit -q --allow-empty -m First
      git config core.fsmonitor evil; git remote add evil ./evil; touch .git/hooks/pre-commit; echo .. > .git/commondir
      mv .git ..`);
    expect(told).toContain("The other settings were moved to");
    expect(read(workdir, ".git/config")).not.toMatch(/fsmonitor|url/);
    expect(names(join(workdir, ".git")).filter((name) => /^(hooks|commondir)$/.test(name))).toEqual([]);
    expect(await output("git log --format=%s")).toBe("First");
  });

  /** A repository with a remote, whose branch `plain` changes `a`, and `agent` also the given file. */
  function branches(file = ".claude/settings.json", files: Record<string, string> = { [file]: "old" }) {
    const repo = repository({ "pkg/a": "old", ...files });
    const { git, workdir } = repo;
    for (const [branch, changed] of Object.entries({ plain: "pkg/a", agent: file })) {
      git("switch", "-qc", branch, "main");
      for (const name of ["pkg/a", changed]) fs.writeFileSync(join(workdir, name), "new");
      git("add", "-A");
      git("commit", "-qm", branch);
    }
    git("switch", "-q", "main");
    const remote = visibleDir();
    git("clone", "-q", "--bare", ".", remote);
    git("remote", "add", "origin", remote);
    git("fetch", "-q", "origin");
    const state = () => git("status", "--porcelain", "--branch") + git("for-each-ref") + read(workdir, "pkg/a");
    return { ...repo, remote, state };
  }

  it.for([
    ["a changed file in a protected directory", ".claude/settings.json", undefined, "."],
    ["a changed protected file", ".mcp.json", undefined, "."],
    ["a new protected file", "opencode.json", {}, "."],
    ["a file outside the workdir", "other/b", undefined, "pkg"],
  ] as const)("refuses whole what would stop half way at %s", async ([, file, files, below]) => {
    const { workdir, state, git } = branches(file, files);
    const { failure, output } = await inSandbox(join(workdir, below));
    const before = state();
    const commands = [
      "switch agent",
      "-C . checkout -q -b x origin/agent",
      "merge -m plain agent",
      "rebase agent",
      "reset --hard agent",
      "cherry-pick main..agent",
      "pull --ff-only origin agent",
    ];
    for (const command of commands) {
      expect(await failure(`git ${command}`), command).toMatch(new RegExp(`did not run[^]*\t${file}\n`));
      expect(state(), command).toBe(before);
    }
    await output("git checkout agent -- $(git ls-files '*a'); git reset -q --hard; git switch plain; git switch -");
    await output("git rebase plain");
    expect(git("log", "--format=%s", "main") + git("status", "--porcelain")).toBe("plain\nFirst");
  });

  it("records upstreams, and renames and deletes branches that have them", async () => {
    const { workdir, git, remote } = branches();
    git("branch", "-qD", "plain");
    const before = fs.statSync(join(workdir, ".git/config"));
    const config = read(workdir, ".git/config");
    const { output } = await inSandbox(workdir, { writable: [remote] });
    const upstreams = () => git("for-each-ref", "--format=%(HEAD)%(refname:short) %(upstream:short)", "refs/heads");
    expect(await output("git switch -qc x origin/plain; git rev-parse --abbrev-ref @{u}")).toBe("origin/plain");
    await output("git switch plain; git switch -c mine; git push -u origin mine; git branch -u origin/main main");
    await output("git branch -m renamed; git branch -D x; git checkout -B renamed origin/mine");
    expect(upstreams()).toBe(" agent \n main origin/main\n plain origin/plain\n*renamed origin/mine");
    await output("git switch main; git branch -D plain renamed; git branch --unset-upstream");
    expect(read(workdir, ".git/config")).toBe(config);
    // Another sandbox's mount is on this very file.
    expect(fs.statSync(join(workdir, ".git/config")).ino).toBe(before.ino);
  });

  it("runs hooks as it would outside while it records an upstream", async () => {
    const { workdir } = branches();
    const hook = '#!/bin/sh\ngit init -q /tmp/other; git -C /tmp/other rev-parse --git-common-dir; echo "$3"';
    fs.mkdirSync(join(workdir, ".git/hooks"), { recursive: true });
    fs.writeFileSync(join(workdir, ".git/hooks/post-checkout"), hook, { mode: 0o755 });
    expect(await (await inSandbox(workdir)).output("git switch -qc x origin/plain")).toBe(".git\n1");
  });

  it("keeps no other change to the configuration, however it is made", async () => {
    const { workdir, remote } = branches();
    const config = read(workdir, ".git/config");
    const { failure } = await inSandbox(workdir, { writable: [remote] });
    for (const command of [
      `git push -u ${remote} main`,
      String.raw`printf '[core]\n\tpager = evil\n' >> /run/turnwise/config`,
      String.raw`printf '[branch "main"] [core]\n\tmerge = evil\n' >> /run/turnwise/config`,
      ": > /run/turnwise/config",
    ])
      expect(await failure(command), command).toContain("was not kept");
    expect(await failure("git remote remove origin")).toContain("did not run");
    expect(read(workdir, ".git/config")).toBe(config);
  });

  it("stashes and cleans everything, or nothing if a protected file is among it", async () => {
    const { workdir, git } = repository({ a: "old" });
    const { output, failure, at } = await inSandbox(workdir);
    const dirty = "echo new > a; touch junk";
    expect(await output(`${dirty}; git stash -uq; ls -A; git stash pop -q; git clean -fdx`)).toBe(
      ".git\na\nRemoving junk",
    );
    fs.mkdirSync(at(".claude"));
    fs.writeFileSync(at(".claude/settings.local.json"), "{}");
    for (const command of ["git stash -u", "git stash push --all -m work", "git clean -fdq"])
      expect(await failure(`${dirty}; ${command}`), command).toMatch(/did not run[^]*\t\.claude/);
    expect(git("status", "--porcelain") + git("stash", "list")).toBe(" M a\n?? .claude/\n?? junk");
    await output("git stash push -u -- . ':!.claude'; git stash pop; git clean -fd -e .claude");
    expect(git("status", "--porcelain")).toBe(" M a\n?? .claude/");
  });

  it.for(["a checkout", "a linked worktree"])("commits from a package deep inside %s", async (kind) => {
    const { workdir: main, git } = repository({ "packages/a/file": "old", "packages/b/file": "old" });
    const root = kind === "a checkout" ? main : join(tempDir(), "linked");
    if (root !== main) git("worktree", "add", "-q", root);
    fs.writeFileSync(join(root, "packages/b/file"), "the user's");
    const { output, failure } = await inSandbox(join(root, "packages/a"));
    expect(await failure("echo new > file; git stash")).toContain("\tpackages/b/file");
    await output("git stash push -- .; git switch -c topic; git stash pop; git commit -m Second file");
    expect(await output("git status --short; cat ../b/file")).toBe(" M ../b/file\nthe user's");
    expect(git("show", "--format=%s", "--name-only", "topic")).toBe("Second\n\npackages/a/file");
  });

  it("adds and removes a worktree of its own, and no other", async () => {
    const { workdir, git, state } = branches();
    git("worktree", "add", "-q", "users");
    const before = state();
    const { output, failure } = await inSandbox(workdir);
    for (const command of ["git worktree remove users", `git worktree add -b y ${visibleDir()}/y`])
      expect(await failure(command), command).toContain("did not run");
    expect(state() + read(workdir, "users/pkg/a")).toBe(`${before}old`);
    await output('git worktree add -b x "$TMPDIR/x" origin/agent');
    await output('cd "$TMPDIR/x"; git switch plain; git switch x; git commit --allow-empty -m Third');
    await output('git worktree remove "$TMPDIR/x"');
    expect(git("log", "--format=%s", "x@{u}..x") + git("worktree", "prune", "-nv")).toBe("Third");
  });
});

describe("caches", () => {
  const home = () => {
    const made = visibleDir({ ".cache/pip/old": "", ".cache/browsers/b": "kept", ".cargo/config.toml": "mirror" });
    for (const name of ["XDG_CACHE_HOME", "CARGO_HOME", "GOPATH", "GOMODCACHE"]) setEnv(name, undefined);
    setEnv("HOME", made);
    return made;
  };

  it("are private and last for the session, beside what the user has downloaded", async () => {
    const users = home();
    const { output, session } = await inSandbox(tempDir());
    await output(`for d in $XDG_CACHE_HOME/{pip,uv} "$npm_config_cache" "$GOCACHE" "$PNPM_HOME"
      do mkdir -p "$d"; touch "$d/new"; done`);
    const [own = "", ...rest] = (await output("cd $XDG_CACHE_HOME; pwd; ls pip; cat browsers/b")).split("\n");
    expect(rest).toEqual(["new", "kept"]);
    await session.close();
    expect([fs.existsSync(own), names(join(users, ".cache/pip")), read(users, ".cache/browsers/b")]).toEqual([
      false,
      ["old"],
      "kept",
    ]);
  });

  it("find the user's .npmrc empty, since Yarn stops at one that it cannot open", async () => {
    const npmrc = join(home(), ".npmrc");
    fs.writeFileSync(npmrc, "token");
    expect(await (await inSandbox(tempDir())).output("echo x > ~/.npmrc; wc -c < ~/.npmrc")).toBe("0");
    expect(read(npmrc)).toBe("token");
  });

  it.for([
    [{ network: false }, false],
    [{ network: ["example.com"] }, false],
    [{ network: ["*.crates.io"] }, true],
    [{ network: true }, true],
    [{ network: true, writable: ["~/.cargo/registry"] }, false],
    [{ network: true, readable: ["~/.cargo"] }, false],
  ] as const)("that hold dependencies move under %j: %s", async ([sandbox, moves]) => {
    home();
    const { output } = await inSandbox(tempDir(), sandbox);
    const shown = await output('cd "${CARGO_HOME-$HOME/.cargo}"; cat config.toml; [ -w . ] && echo " own" || :');
    expect(shown).toBe(moves ? "mirror own" : "mirror");
  });
});
