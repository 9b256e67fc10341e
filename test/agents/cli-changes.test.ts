import { expect, it } from "vitest";
import { bash, MODEL, sessionIn, useBin, userOf } from "../entrypoints/cli/bin.ts";
import { agentRig } from "./rig.ts";

const bin = useBin();
const AGENTS = ["claude", "codex"] as const;

async function userWith(agent: (typeof AGENTS)[number]) {
  const [rig, user] = [await agentRig(agent), await userOf(bin)];
  const { env } = rig.options;
  const named = Object.entries(env).flatMap(([name, value]) => (value ? ["--agent-env", name] : []));
  const run = (args: Array<string>, input?: string) => user.run(args, { env, cwd: rig.workdir, input });
  return { ...rig, user, run, flags: ["--agent", agent, ...named, "--profile", "full"] };
}

it.for(AGENTS)("/undo, sessions rewind and sessions fork take %s back exactly", async (agent) => {
  const { model, steps, read, lastRequest, run, flags } = await userWith(agent);
  model.script(...["one", "two", "three"].flatMap((word) => [steps.shell(`echo ${word} > a.txt`), { text: "Done." }]));
  const chat = await run(["chat", ...flags], "Aardvark\nBuffalo\nCoyote\n/undo\n");
  expect([chat.code, read("a.txt")]).toEqual([0, "two\n"]);
  expect(chat.stderr).not.toContain("afresh");

  const id = sessionIn(chat.stderr);
  const rewound = await run(["sessions", "rewind", id, "--json"]);
  expect(JSON.parse(rewound.stdout)).toMatchObject({ restored: ["a.txt"], exact: true });
  const fork = JSON.parse((await run(["sessions", "fork", id, "--json"])).stdout);
  expect([fork.exact, read("a.txt")]).toEqual([true, "one\n"]);

  model.script({ text: "Here." });
  expect((await run(["run", "--resume", fork.sessionId, "Dingo"])).stdout).toBe("Here.\n");
  expect(lastRequest()).toContain("Aardvark");
  expect(lastRequest()).not.toMatch(/Buffalo|Coyote/);
});

it.for(AGENTS)("%s races the native loop, and --apply takes the winner", async (agent) => {
  const { model, steps, read, run, flags, user } = await userWith(agent);
  model.script(steps.shell("echo 5 > sum.txt"), { text: "Done." });
  user.model.script(bash("echo 6 > sum.txt"), { text: "Done." });
  const native = ["--model", MODEL, ...user.baseUrl];
  const { code, stdout } = await run(["race", ...flags, ...native, "--check", "grep -x 5 sum.txt", "--apply", "Add"]);
  expect(stdout).toMatch(new RegExp(`\\* ${agent} +completed +passed.*\n {2}${MODEL} +completed +failed`));
  expect([code, read("sum.txt")]).toEqual([0, "5\n"]);
});
