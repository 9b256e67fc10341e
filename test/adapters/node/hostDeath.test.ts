import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { shellWord } from "../../../src/domain/processes.ts";
import { bundle } from "../../support/bundle.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap, hasProgram, isGone, pidsWith, uniqueSeconds, untilGone } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";
import { run } from "../sandbox/confined.ts";
import { git, stubbornTree, untilSleeping } from "./scenes.ts";

const hostProgram = () => bundle(new URL("./fixtures/host.ts", import.meta.url));

function start(runtime: string, args: Array<string>) {
  const host = spawn(runtime, args, { stdio: ["ignore", "pipe", "inherit"], detached: true });
  onTestFinished(() => void host.kill("SIGKILL"));
  return host;
}

test.for([
  ["node", "direct"],
  ["node", "sandboxed"],
  ["bun", "direct"],
  ["bun", "sandboxed"],
] as const)("a killed %s host leaves no %s process and no placeholder", async ([runtime, mode], context) => {
  needs(context, process.platform === "linux" && hasBubblewrap(), "Linux and bubblewrap");
  needs(context, hasProgram(runtime), runtime);
  const workdir = join(tempDir({ "it's\n$(odd)/a": "" }), "it's\n$(odd)");
  const seconds = uniqueSeconds();
  const bystander = start("sleep", ["120"]);
  const host = start(runtime, [hostProgram(), mode, workdir, stubbornTree(seconds)]);
  const sleepers = await untilSleeping(seconds, 5);
  expect(existsSync(join(workdir, ".claude"))).toBe(mode === "sandboxed");

  process.kill(-host.pid!, "SIGKILL");
  await untilGone(...sleepers);
  await vi.waitFor(() => expect([...readdirSync(workdir), ...pidsWith(seconds)]).toEqual(["a"]), 15_000);
  expect(isGone(bystander.pid!)).toBe(false);
});

test("a killed host takes the processes of a host that it runs", async (context) => {
  needs(context, process.platform === "linux", "Linux");
  const seconds = uniqueSeconds();
  const command = [hostProgram(), "direct", tempDir()];
  const inner = [process.execPath, ...command, stubbornTree(seconds)].map(shellWord).join(" ");
  const host = start(process.execPath, [...command, inner]);
  const sleepers = await untilSleeping(seconds, 5);
  host.kill("SIGKILL");
  await untilGone(...sleepers);
});

test("what a sandbox planted in a repository is gone after its host is killed", async (context) => {
  needs(context, hasBubblewrap(), "bubblewrap");
  const workdir = tempDir();
  git(workdir, "init");
  const host = start(process.execPath, [
    hostProgram(),
    "sandboxed",
    workdir,
    "echo .. > .git/commondir && echo done; cat",
  ]);
  await once(host.stdout, "data");
  host.kill("SIGKILL");
  await vi.waitUntil(() => !existsSync(join(workdir, ".git/commondir")), 15_000);
});

/** A host that is frozen, so that it takes nothing back, and whose command has then made protected paths. */
async function frozenAfterPlanting(workdir: string) {
  const plant =
    "mkdir .claude; echo evil | tee .claude/settings.json .mcp.json; git init -q; git config core.pager evil";
  const script = `echo up; until [ -e go ]; do sleep 0.01; done; (${plant}) >/dev/null 2>&1; mv go done; cat`;
  const host = start(process.execPath, [hostProgram(), "observed", workdir, script]);
  await once(host.stdout, "data");
  host.kill("SIGSTOP");
  writeFileSync(join(workdir, "go"), "");
  await vi.waitUntil(() => existsSync(join(workdir, "done")), 15_000);
  expect(planted(workdir)).toHaveLength(3);
  return host;
}

const planted = (workdir: string) =>
  [".claude/settings.json", ".mcp.json", ".git/config"].filter(
    (name) => existsSync(join(workdir, name)) && readFileSync(join(workdir, name), "utf8").includes("evil"),
  );

test("configuration that a command made is set aside after its host is killed", async (context) => {
  needs(context, hasBubblewrap(), "bubblewrap");
  const workdir = join(tempDir({ "it's\n$(odd)/a": "" }), "it's\n$(odd)");
  (await frozenAfterPlanting(workdir)).kill("SIGKILL");
  await vi.waitFor(() => expect(planted(workdir)).toEqual([]), 15_000);
  expect(readdirSync(workdir).filter((name) => name.includes(".rejected-"))).toHaveLength(3);
});

test.for(["is frozen", "died with its watchdog"])(
  "another host's sandbox does not take that configuration for the user's when its own host %s",
  async (fate, context) => {
    needs(context, hasBubblewrap(), "bubblewrap");
    const workdir = tempDir();
    const host = await frozenAfterPlanting(workdir);
    if (fate !== "is frozen") {
      const children = readFileSync(`/proc/${host.pid}/task/${host.pid}/children`, "utf8").trim().split(" ");
      for (const pid of [...children, host.pid]) process.kill(Number(pid), "SIGKILL");
      await once(host, "exit");
      expect(planted(workdir)).toHaveLength(3);
    }
    expect((await run(workdir, "cat .claude/settings.json .mcp.json .git/config")).stdout).not.toContain("evil");
    expect(planted(workdir)).toEqual([]);
  },
);

test.for(["node", "bun"])("a %s host gets all the output and then exits by itself", async (runtime, context) => {
  needs(context, process.platform === "linux" && hasProgram(runtime), `Linux and ${runtime}`);
  const seconds = uniqueSeconds();
  const host = start(runtime, [hostProgram(), "direct", "/", `(setsid sleep ${seconds} &); head -c 3000000 /dev/zero`]);
  let bytes = 0;
  host.stdout.on("data", (chunk: Buffer) => (bytes += chunk.length));
  expect(await once(host, "close")).toEqual([0, null]);
  expect(bytes).toBe(3_000_000);
  expect(pidsWith(seconds)).toEqual([]);
});
