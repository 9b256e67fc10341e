import { expect, it } from "vitest";
import { sessionIn, useBin, userOf } from "../entrypoints/cli/bin.ts";
import { agentRig, AGENTS } from "./rig.ts";

const bin = useBin();

it.for(["claude", "codex"] as const)("turnwise run denies %s a write, then resumes it under full", async (agent) => {
  const { model, steps, options, workdir, path, read, lastRequest } = await agentRig(agent);
  const user = await userOf(bin);
  const named = Object.entries(options.env).flatMap(([name, value]) => (value ? ["--agent-env", name] : []));
  const run = (...args: Array<string>) =>
    user.run(["run", "--agent", agent, ...named, ...args], { env: options.env, cwd: workdir });

  model.script(steps.write(path("a.txt"), "hello"), { text: "Refused." });
  const first = await run("Remember seven");
  expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining("denied: There is no terminal") });
  expect(read("a.txt")).toBeUndefined();

  model.script(steps.write(path("a.txt"), "hello"), { text: "Written." });
  const second = await run("--resume", sessionIn(first.stderr), "--profile", "full", "Again");
  expect(second).toMatchObject({ code: 0, stdout: "Written.\n" });
  expect(read("a.txt")).toBe("hello\n");
  expect(lastRequest()).toContain("Remember seven");
});

it.for(AGENTS)("--allow gives %s one command and no other, and --continue needs no flag for it", async (agent) => {
  const { model, steps, options, workdir, read } = await agentRig(agent);
  const user = await userOf(bin);
  const named = Object.entries(options.env).flatMap(([name, value]) => (value ? ["--agent-env", name] : []));
  const run = (...args: Array<string>) =>
    user.run(["run", "--allow", "execute:touch a.txt", ...args, "Go"], { env: options.env, cwd: workdir });

  model.script(steps.shell("touch a.txt"), { text: "Made." });
  const first = await run("--agent", agent, ...named);
  expect([first.code, read("a.txt")]).toEqual([0, ""]);

  model.script(steps.shell("touch a.txt b.txt"), { text: "Refused." });
  const second = await run("--continue");
  expect(second.stderr).toMatch(new RegExp(`^session ${sessionIn(first.stderr)} · ${agent}[^]*denied`, "m"));
  expect(read("b.txt")).toBeUndefined();
});
