import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { bundle } from "../../support/bundle.ts";
import { needs } from "../../support/needs.ts";
import { scriptedSession } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";

let program: string;
beforeEach((context) => {
  needs(context, process.platform === "linux", "Linux");
  program = bundle(new URL("fixtures/idle.ts", import.meta.url));
  vi.stubEnv("TMPDIR", tempDir());
  return () => void vi.unstubAllEnvs();
});

async function startHost() {
  const host = spawn(process.execPath, [program], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void host.kill("SIGKILL"));
  const [directory] = await once(createInterface(host.stdout), "line");
  return { directory: directory as string, pid: host.pid!, kill: () => (host.kill("SIGKILL"), once(host, "exit")) };
}

it("each opening removes the directories of killed hosts, and none of a living one", async () => {
  const [first, second] = await Promise.all([startHost(), startHost()]);
  mkdirSync(join(first.directory, "cache"));
  writeFileSync(join(first.directory, "cache/module"), "");
  chmodSync(join(first.directory, "cache"), 0o500);
  await first.kill();
  process.kill(second.pid, "SIGSTOP");
  await scriptedSession([], { profile: "none", workdir: undefined });
  expect([existsSync(first.directory), existsSync(second.directory)]).toEqual([false, true]);

  await second.kill();
  await scriptedSession([]);
  expect(existsSync(second.directory)).toBe(false);
  expect(readdirSync(process.env.TMPDIR!).filter((name) => name.includes(`-${process.pid}-`))).toHaveLength(1);
});

it("tells a dead host from a later process with its pid, and leaves what it cannot judge", async () => {
  const host = await startHost();
  await host.kill();
  const reused = host.directory.replace(`-${host.pid}-`, `-${process.ppid}-`);
  const otherContainer = host.directory.replace(/turnwise-[\da-f]{10}-(?=[^/]*$)/, "turnwise-0000000000-");
  const [link, target] = [`${host.directory.slice(0, -6)}linked`, tempDir({ work: "" })];
  for (const directory of [reused, otherContainer]) mkdirSync(directory);
  symlinkSync(target, link);
  await scriptedSession([]);
  expect([reused, otherContainer, join(link, "work")].map((path) => existsSync(path))).toEqual([false, true, true]);
});
