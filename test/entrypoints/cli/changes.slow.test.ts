// Seeing, undoing and taking a session's changes.
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createAgentSession, createFileTranscriptStore } from "../../../src/index.ts";
import { scriptedModelBackend } from "../../../src/testing.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap, hasProgram } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";
import { bash, jsonLines, sessionIn, useBin, userOf } from "./bin.ts";
import { terminal } from "./terminal.ts";

const bin = useBin();

const FILES = { "a.txt": "one\n", "old.txt": "old\n" };
const FIRST = "echo two > a.txt; echo new > new.txt; rm old.txt";
const SECOND = "echo three > a.txt";
const ODD = String.raw`printf 'a\033[2Jb\r\n' > "$(printf 'x\033[31m\ny')"; printf '\0\1' > b.bin`;
const CONTROL = /[^\P{Cc}\n]/u;
const NO_KEY = { env: { ANTHROPIC_API_KEY: undefined } };

/** A user whose model runs each of these commands in a turn of its own. */
async function worker(...commands: Array<string>) {
  const script = commands.flatMap((command) => [bash(command), { text: "Done." }]);
  const user = await userOf(bin, [...script, { text: "Nothing more.", repeat: true }], FILES);
  const flags = [...user.native, "--profile", "full"];
  return {
    ...user,
    flags,
    chat: (input: string, ...more: Array<string>) => user.run(["chat", ...flags, ...more], { input }),
    sessions: (...args: Array<string>) => user.run(["sessions", ...args]),
    files: (directory = user.workdir) =>
      Object.fromEntries(readdirSync(directory).map((name) => [name, readFileSync(join(directory, name), "utf8")])),
    save: (name: string, text: string) => writeFileSync(join(user.workdir, name), text),
    kept(what: "checkpoints" | "copies") {
      const root = join(user.home, ".local/state/turnwise", what);
      return existsSync(root) ? readdirSync(root).filter((name) => name !== "claims") : [];
    },
    heard: () => JSON.stringify(user.model.turns().at(-1)!.body.messages),
  };
}

describe("checkpoints", () => {
  test("a turn's changed files are named on standard error alone, in one line with no control character", async () => {
    const user = await worker(`${FIRST}; ${ODD}; touch z`);
    const { code, stdout, stderr } = await user.run(["run", ...user.flags, "Go"]);
    expect({ code, stdout }).toEqual({ code: 0, stdout: "Done.\n" });
    expect(stderr).toContain(
      '\nChanged 6 files: a.txt (+1 -1), b.bin (new), new.txt (new, +1), old.txt (deleted), "x\\033[31m\\012y" (new, +1) and 1 more\n$0.',
    );
    expect(stderr).not.toMatch(CONTROL);
    expect((await user.sessions("show", sessionIn(stderr))).stdout).not.toContain("Changed");
  });

  test.for<[string, Array<string>, object, string]>([
    ["the flag", ["--no-checkpoints"], {}, "--no-checkpoints turns them off"],
    ["the key", [], { checkpoints: false }, "config.json turns them off"],
    ["a profile that cannot write", ["--profile", "read"], {}, 'The profile "read" changes no files'],
  ])("%s turns them off quietly, and /undo says so", async ([, flags, config, reason]) => {
    const user = await worker();
    user.configure(config);
    const input = "one\n/undo conversation\ntwo\n/undo\n";
    const { code, stderr } = await user.run(["chat", ...user.native, ...flags], { input });
    expect([code, stderr.split(reason).length, user.kept("checkpoints")]).toEqual([2, 2, []]);
    expect(user.heard()).not.toContain("one");
    expect((await user.sessions("diff", sessionIn(stderr))).stderr).toContain("ran without checkpoints");
  });

  test("where they cannot work a chat goes on, says why once, and /undo says it again", async () => {
    const user = await worker();
    const [input, store] = ["one\ntwo\n/undo\n", ["--store", tempDir()]];
    for (const [options, reason] of [
      [{ cwd: user.home }, "is the home directory."],
      [{ env: { PATH: tempDir() } }, "need the git program."],
      [{ env: { XDG_STATE_HOME: tempDir({ "turnwise/checkpoints": "a file" }) } }, "Set XDG_STATE_HOME"],
    ] as const) {
      const { stdout, stderr } = await user.run(["chat", ...user.flags, ...store], { input, ...options });
      expect(stdout).toBe("Nothing more.\nNothing more.\n");
      const said = stderr.split("\n").filter((line) => line.includes(reason));
      expect(said).toEqual([expect.stringMatching(/^! No diff or undo/), expect.stringMatching(/^error: /)]);
    }
  });
});

describe("in a chat", () => {
  test("/undo goes back a turn at a time, the model forgets them, and their cost stays", async () => {
    const user = await worker(FIRST, SECOND);
    const { code, stderr } = await user.chat("alpha\nbeta\n/diff 2\n/undo\n/undo\n/cost\n/diff\ngamma\n");
    expect([code, user.files()]).toEqual([0, FILES]);
    expect(stderr).toContain("-two\n+three\n");
    expect(stderr).toContain('Undid turn 2, "beta".\n  restored a.txt\n/redo brings it back.\n');
    expect(stderr).toContain('Undid turn 1, "alpha".\n  restored a.txt\n  restored old.txt\n  removed  new.txt\n');
    expect(stderr).toContain("In all: $0.0167 · 5,200 in, 200 out\nNo file was changed.\n");
    expect(user.heard()).not.toMatch(/alpha|beta/);
  });

  test("/redo takes back each undo, also after a resume of a session that has no turn left", async () => {
    const user = await worker(FIRST, SECOND);
    await user.chat("alpha\nbeta\n/undo\n/undo\n");
    const { code, stderr } = await user.chat("/cost\n/redo\n/redo\ngamma\n/redo\n", "--continue");
    expect(stderr).toMatch(/In all: \$0\.0167[^]*back "alpha"[^]*back "beta"[^]*Nothing has been undone/);
    expect([code, user.files()]).toEqual([2, { "a.txt": "three\n", "new.txt": "new\n" }]);
    expect(user.heard()).toMatch(/alpha.*beta.*gamma/);
  });

  test("a person's edit is skipped, force finishes that undo and no other, and /redo gives the edit back", async () => {
    const user = await worker(FIRST, SECOND);
    await user.chat("alpha\nbeta\n");
    user.save("a.txt", "mine\n");
    const { stderr } = await user.chat("/undo\n/undo force\n", "--continue");
    expect(stderr).toMatch(/skipped +a\.txt\n.*\nTo restore it anyway: \/undo force\n[^]*Finished the last/);
    expect(user.files()).toEqual({ "a.txt": "two\n", "new.txt": "new\n" });
    await user.chat("/redo\ngamma\n", "--continue");
    expect(user.files()["a.txt"]).toBe("mine\n");
    expect(user.heard()).toContain("beta");
  });

  test("an agent that cannot go back is said to start afresh", async () => {
    const user = await worker();
    const { stderr } = await user.run(["chat", ...user.agent, "--allow", "edit"], {
      input: "hello\nedit\n/undo\nagain\n/fork\n",
    });
    expect(stderr).toMatch(/removed +note\.txt\n.*starts afresh[^]*fork[^]*starts afresh/);
    expect(user.files()).toEqual(FILES);
  });

  test("/fork goes on in a new session with its own cost, which --continue finds, and /apply brings a copy's work", async () => {
    const user = await worker(FIRST, SECOND);
    const { stderr } = await user.chat("alpha\n/fork isolate\n/cost\nbeta\n");
    expect(stderr).toContain("No turn in this fork yet\nBefore the fork: $0.0084 · 2,600 in, 100 out\n");
    expect(user.heard()).toMatch(/alpha.*beta/);
    expect(user.files()["a.txt"]).toBe("two\n");

    const again = await user.run(["chat", "--continue", "--allow-unsandboxed"], { input: "/cost\n/apply\n" });
    expect(again.stderr).toMatch(/In this fork: \$0\.0084.*\nBefore the fork: \$0\.0084.*\nApplied 1 file/);
    expect(user.files()["a.txt"]).toBe("three\n");
    const parent = /To go back: turnwise chat --resume (\w+)/.exec(stderr)![1]!;
    expect(jsonLines((await user.sessions("turns", parent, "--json")).stdout)).toMatchObject([{ prompt: "alpha" }]);
  });

  test("on a terminal a recap has only the turns that remain, and a diff has no control character", async (context) => {
    needs(context, hasProgram("tmux"), "tmux");
    const user = await worker(ODD, SECOND);
    const id = sessionIn((await user.chat("alpha\nbeta\n/undo\n")).stderr);
    const chat = terminal(user, ["chat", ...user.flags, "--continue"]);
    await chat.sees(/commands\.\n\n> alpha\nDone\.\n\n>$/);
    // The chat has the session open meanwhile.
    const diff = terminal(user, ["sessions", "diff", id]);
    await diff.sees(/^diff --git a\/b\.bin[^]*\(binary\)[^]*\n\+a\\u001b\[2Jb␍\nexit 0$/);
  });
});

describe("sessions", () => {
  test("diff needs no key, and git apply makes the same bytes with it", async () => {
    const user = await worker(`${FIRST}; ${ODD}`, SECOND);
    const id = sessionIn((await user.chat("alpha\nbeta\n")).stderr).slice(0, 6);
    const other = tempDir(FILES);
    await user.shell(`unset ANTHROPIC_API_KEY; cd ${other}; turnwise sessions diff ${id} | git apply`);
    expect(user.files(other)).toEqual(user.files());

    const [, second] = jsonLines((await user.sessions("turns", id, "--json")).stdout);
    expect((await user.sessions("turns", id)).stdout).toContain(`\n2     ${second.turnId.slice(0, 8)}  completed`);
    for (const turn of ["2", "last", second.turnId.slice(0, 5)]) {
      expect(JSON.parse((await user.sessions("diff", id, turn, "--json")).stdout)).toEqual({
        files: [{ path: "a.txt", status: "modified", additions: 1, deletions: 1 }],
        patch: expect.stringContaining("-two\n+three\n"),
      });
    }
    expect(await user.sessions("diff", id, "3")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no turn "3"/),
    });
  });

  test("rewind has a dry run, and the commands that it prints force it and undo it", async () => {
    const user = await worker(FIRST, SECOND);
    const id = sessionIn((await user.chat("alpha\nbeta\n")).stderr);
    user.save("new.txt", "mine\n");
    const before = user.files();
    const rewind = (...args: Array<string>) => user.sessions("rewind", id, ...args, "--allow-unsandboxed");
    const dry = await rewind("1", "--dry-run", "--json");
    expect(JSON.parse(dry.stdout)).toEqual({ restored: ["a.txt", "old.txt"], skipped: ["new.txt"], exact: true });
    expect(user.files()).toEqual(before);

    const { stdout, stderr } = await rewind("1");
    expect(user.files()).toEqual({ ...FILES, "new.txt": "mine\n" });
    await user.shell(`${/anyway: (.*)/.exec(stdout)![1]} --allow-unsandboxed`);
    expect(user.files()).toEqual(FILES);
    await user.shell(`${/To undo this: (.*)/.exec(stderr)![1]} --allow-unsandboxed`);
    expect(user.files()).toEqual(before);
    await user.chat("gamma\n", "--resume", id);
    expect(user.heard()).toMatch(/alpha.*beta.*gamma/);
  });

  test("rewind takes back the files alone with no key, or the conversation alone", async () => {
    const user = await worker(FIRST, SECOND);
    const id = sessionIn((await user.chat("alpha\nbeta\n")).stderr);
    expect((await user.run(["sessions", "rewind", id, "--files-only"], NO_KEY)).code).toBe(0);
    expect(user.files()["a.txt"]).toBe("two\n");
    await user.chat("gamma\n", "--resume", id);
    expect(user.heard()).toContain("beta");
    await user.sessions("rewind", id, "1", "--conversation-only", "--allow-unsandboxed");
    await user.chat("delta\n", "--resume", id);
    expect(user.heard()).not.toContain("alpha");
    expect(user.files()["a.txt"]).toBe("two\n");
  });

  test("a turn with no checkpoint is not passed over in silence", async () => {
    const user = await worker(FIRST, SECOND);
    const id = sessionIn((await user.chat("alpha\n")).stderr);
    await user.chat("beta\n", "--continue", "--no-checkpoints");
    expect((await user.sessions("diff", id)).stderr).toContain("leaves out a turn");
    expect((await user.sessions("rewind", id, "1", "--files-only")).stderr).toContain("--force undoes the others");
    expect((await user.chat("/undo\n", "--continue")).stderr).toContain("/undo force leaves them");
  });

  test("fork prints an id that resumes with no flag, on the files as they were then", async () => {
    const user = await worker(FIRST, SECOND, "cat a.txt");
    const id = sessionIn((await user.chat("alpha\nbeta\n")).stderr);
    const { stdout } = await user.sessions("fork", id, "--before", "2", "--isolate", "--allow-unsandboxed");
    await user.run(["run", "--resume", stdout.trimEnd(), "--profile", "full", "--allow-unsandboxed", "gamma"]);
    expect(user.model.turns().at(-1)!.toolResult).toMatch(/^two/);
    expect(user.heard()).not.toContain("beta");
    expect(JSON.parse((await user.sessions("fork", id, "--json", "--allow-unsandboxed")).stdout)).toEqual({
      sessionId: expect.not.stringContaining(id),
      from: id,
      workdir: user.workdir,
      isolated: false,
      exact: true,
    });
  });
});

describe("--isolate", () => {
  test("a project that has moved is named, and one resume makes the session follow it", async () => {
    const user = await worker(FIRST);
    const id = sessionIn((await user.run(["run", ...user.flags, "--isolate", "Go"])).stderr);
    const cwd = join(tempDir(), "moved");
    renameSync(user.workdir, cwd);
    const apply = () => user.run(["sessions", "apply", id], { cwd });
    expect((await apply()).stderr).toContain("which is gone. If it has moved, resume the session once with --workdir");
    await user.run(["chat", "--resume", id, "--workdir", cwd, "--allow-unsandboxed"], { cwd, input: "" });
    await apply();
    expect(user.files(cwd)).toEqual({ "a.txt": "two\n", "new.txt": "new\n" });
  });

  test("sessions apply tells what it removed and what it skipped from what it wrote", async () => {
    const user = await worker("mkdir own; mv old.txt own; echo own > .gitignore");
    const { stderr } = await user.run(["run", ...user.flags, "--isolate", "Go"]);
    expect((await user.sessions("apply", sessionIn(stderr))).stdout).toContain(
      "\n  applied .gitignore\n  removed old.txt\n  skipped own\n",
    );
  });

  test("sessions apply takes the work of a program's session that hid a file", async (context) => {
    needs(context, hasBubblewrap(), "bubblewrap");
    const user = await worker();
    const session = await createAgentSession({
      backend: scriptedModelBackend([bash("echo two > a.txt"), "Done."], { sandbox: { hidden: ["old.txt"] } }),
      transcriptStore: createFileTranscriptStore(user.store),
      profile: "full",
      workdir: user.workdir,
      checkpoints: { dir: join(user.home, ".local/state/turnwise/checkpoints") },
      isolate: { dir: join(user.home, ".local/state/turnwise/copies") },
    });
    await session.run("Go").finally(() => session.close());
    expect(await user.sessions("apply", session.id)).toMatchObject({ code: 0 });
    expect(user.files()).toEqual({ ...FILES, "a.txt": "two\n" });
  });

  test("the source waits for sessions apply, a conflict changes nothing, and delete leaves nothing", async () => {
    const user = await worker(FIRST);
    const store = join(tempDir(), "my store");
    const { stdout, stderr } = await user.run(["run", ...user.flags, "--isolate", "--store", store, "Go"]);
    expect([stdout, user.files()]).toEqual(["Done.\n", FILES]);
    const copy = /in a copy: (.*)/.exec(stderr)![1]!.replace("~", user.home);
    const hinted = (purpose: string) => new RegExp(`${purpose} it: +(.*)`).exec(stderr)![1]!;
    writeFileSync(join(copy, "by-hand.txt"), "mine\n");
    expect((await user.shell(hinted("See"))).stdout).toMatch(/\+two\n[^]*\+mine\n/);

    const apply = (...args: Array<string>) =>
      user.run(["sessions", "apply", sessionIn(stderr), "--store", store, "--json", ...args], NO_KEY);
    user.save("a.txt", "other\n");
    const refused = await apply();
    expect([refused.code, JSON.parse(refused.stdout)]).toMatchObject([
      3,
      { applied: [], conflicts: ["a.txt"], error: { code: "APPLY_CONFLICT" } },
    ]);
    user.save("a.txt", "one\n");
    expect(JSON.parse((await apply("--dry-run")).stdout).applied).toHaveLength(4);
    expect(user.files()).toEqual(FILES);

    await user.shell(hinted("Take"));
    expect(user.files()).toEqual(user.files(copy));
    expect((await user.shell(hinted("Drop"))).stderr).toMatch(/^Deleted \S+, and its copy\.\n$/);
    expect([user.kept("copies"), user.kept("checkpoints")]).toEqual([[], []]);
  });

  test("delete names work that was never applied, and says so when it cannot tell", async () => {
    const user = await worker(SECOND, SECOND);
    const isolated = async () => sessionIn((await user.run(["run", ...user.flags, "--isolate", "Go"])).stderr);
    const [first, second] = [await isolated(), await isolated()];
    expect((await user.sessions("delete", first)).stderr).toMatch(/never applied, in 1 file\.\n {2}dropped a\.txt\n$/);
    rmSync(user.workdir, { recursive: true });
    expect((await user.run(["sessions", "diff", second], { cwd: user.home })).stdout).toContain("+three");
    expect((await user.run(["sessions", "delete", second], { cwd: user.home })).stderr).toContain("may have had work");
    expect(user.kept("copies")).toEqual([]);
  });

  test("what cannot be isolated is refused, and never runs on the files themselves", async () => {
    const user = await worker();
    const id = sessionIn((await user.chat("alpha\n")).stderr);
    for (const [more, message] of [
      [["--no-checkpoints"], "leave out --no-checkpoints"],
      [["--workflow", "w.json"], "not a workflow"],
      [["--resume", id], "sessions fork --isolate"],
      [["--workdir", user.home, "--store", tempDir()], "home directory"],
    ] as const) {
      const result = await user.run(["run", ...user.flags, "--isolate", ...more, "Go"]);
      expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
    }
    expect(user.model.turns()).toHaveLength(1);
    expect((await user.sessions("apply", id)).code).toBe(2);
  });
});
