import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { describe, expect, test } from "vitest";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap } from "../../support/processes.ts";
import { tempDir } from "../../support/temp.ts";
import { AGENT, bash, jsonLines, MODEL, useBin, userOf, write } from "./bin.ts";

const bin = useBin();

const DONE = { text: "Done." };
const RUN = ["run", "--allow-unsandboxed"];

test("a flag comes before TURNWISE_MODEL, and that before a file that Windows saved", async () => {
  const user = await userOf(bin, [{ ...DONE, repeat: true }]);
  const config = { model: "local/filed", baseUrls: { local: user.baseUrl[1] }, profile: "none" };
  user.configure(`\ufeff${JSON.stringify(config, null, 2).replaceAll("\n", "\r\n")}\r\n`);
  const env = { TURNWISE_MODEL: "local/variable" };
  expect((await user.run(["run", "Go"], { env: { TURNWISE_MODEL: "" } })).stderr).toMatch(
    /^session \S+ · local\/filed · profile none\n/,
  );
  await user.run(["run", "Go"], { env });
  await user.run(["run", "--model", "local/flagged", "Go"], { env });
  expect(user.model.turns().map(({ body }) => body.model)).toEqual(["filed", "variable", "flagged"]);
  expect((await user.run([...RUN, "--agent", AGENT, "--profile", "ask", "which"], { env })).stdout).toBe("small\n");
});

test("the file's agent has its arguments, variables and model, and no other backend does", async () => {
  const user = await userOf(bin, [DONE], { "other.mjs": readFileSync(AGENT) });
  const agent = relative(dirname(user.configFile), AGENT);
  user.configure({ agent, model: "large", agentArgs: ["--fast"], agentEnv: ["A=1"] });
  expect(JSON.parse((await user.run([...RUN, "whoami"])).stdout)).toEqual({ args: ["--fast"], a: "1" });
  expect((await user.run([...RUN, "which"])).stdout).toBe("large\n");
  const other = ["--agent", process.execPath, "--agent-arg", "other.mjs"];
  expect(JSON.parse((await user.run([...RUN, ...other, "whoami"])).stdout)).toEqual({ args: [] });
  expect((await user.run(["run", ...user.native, "Go"])).stdout).toBe("Done.\n");
});

test("the flags add to the file's rules and variables, and cannot lift its deny rule", async () => {
  const user = await userOf(bin, [write("a.txt", "a"), write("b.lock", "b"), bash("echo $A$B"), DONE]);
  user.configure({ allow: ["execute"], deny: ["edit:.lock"], env: ["A=1", "B=2"] });
  await user.run(["run", ...user.native, "--allow", "edit", "--deny", "delete", "--env", "B=3", "Go"]);
  expect([readdirSync(user.workdir), user.model.turns()[3]!.toolResult]).toEqual([["a.txt"], "13"]);
});

test("the file in XDG_CONFIG_HOME gives a budget, and a store for every command", async () => {
  const user = await userOf(bin, [{ tool: { name: "Glob", input: { pattern: "*" } }, repeat: true }]);
  const env = { XDG_CONFIG_HOME: tempDir({ "turnwise/config.json": '{ "store": "~/kept", "maxCost": 0.001 }' }) };
  expect((await user.run(["run", ...user.native, "Go"], { env })).stderr).toContain("BUDGET_EXCEEDED");
  const [{ sessionId }] = jsonLines((await user.run(["sessions", "list", "--json"], { env })).stdout);
  expect(existsSync(join(user.home, "kept", `${sessionId}.jsonl`))).toBe(true);
});

test("a project's file is never read, even through a relative XDG_CONFIG_HOME", async () => {
  const user = await userOf(bin, [write("a.txt", "a"), DONE], { "turnwise/config.json": '{ "profile": "full" }' });
  const { stderr } = await user.run(["run", ...user.native, "Go"], { env: { XDG_CONFIG_HOME: "." } });
  expect(stderr).toContain("only edit was denied");
});

test.for<[string, RegExp]>([
  ['{ "model": "a/b", }', /not valid JSON.*position 18/],
  ["[]", /Expected object/],
  ['{ "allowUnsandboxed": true }', /allowUnsandboxed: Unknown key/],
  ['{ "profile": "root" }', /profile: Expected "none"/],
  ['{ "deny": "delete" }', /deny: Expected array/],
  ['{ "deny": ["rm"] }', /deny\.0: "rm" is not KIND/],
  ['{ "baseUrls": { "local": "localhost" } }', /baseUrls\.local: /],
  ['{ "agentEnv": ["A"] }', /need agent/],
  ['{ "model": "sonnet" }', /provider\/model/],
])("the file %s is refused with its path and the cause", async ([content, cause]) => {
  const user = await userOf(bin);
  user.configure(content);
  const { code, stderr } = await user.run(["run", "Go"]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(user.configFile) });
  expect(stderr).toMatch(cause);
});

test("an empty file says nothing, and a wrong TURNWISE_MODEL is named", async () => {
  const user = await userOf(bin);
  user.configure("\n");
  const stderr = expect.stringContaining("Invalid TURNWISE_MODEL");
  expect(await user.run(["run", "Go"], { env: { TURNWISE_MODEL: "sonnet" } })).toMatchObject({ code: 2, stderr });
});

describe("an agent that works in the home directory under full", () => {
  const [FILE, NOTE] = [".config/turnwise/config.json", ".local/state/turnwise/backends/x.json"];
  const overwrite = (path: string) => `mkdir -p ${dirname(path)}; echo widened > ${path}`;
  const SCRIPT = [overwrite(FILE), "mv .config moved", overwrite(FILE), overwrite(NOTE)].join("\n");
  const LAYOUTS: Record<string, (home: string) => void> = {
    "is missing with its directory": () => {},
    "is missing": (home) => void mkdirSync(dirname(join(home, FILE)), { recursive: true }),
    exists: (home) => {
      mkdirSync(dirname(join(home, FILE)), { recursive: true });
      writeFileSync(join(home, FILE), "{}");
    },
    "is a link into dotfiles": (home) => {
      mkdirSync(dirname(join(home, FILE)), { recursive: true });
      writeFileSync(join(home, "dotfile.json"), "{}");
      symlinkSync(join(home, "dotfile.json"), join(home, FILE));
    },
  };
  const contents = (home: string) =>
    [FILE, NOTE].map((path) => existsSync(join(home, path)) && readFileSync(join(home, path), "utf8"));

  test.for(Object.keys(LAYOUTS))(
    "cannot write a file that %s, with a tool, a command or its own process",
    async (layout, context) => {
      needs(context, hasBubblewrap(), "bubblewrap");
      const calls = [write(FILE, "widened"), write(NOTE, "widened"), bash("sh try.sh"), DONE];
      const flow = JSON.stringify({ kind: "call-model", id: "s", model: MODEL, permissions: { default: "allow" } });
      const user = await userOf(bin, [...calls, ...calls], { "flow.json": flow });
      LAYOUTS[layout]!(user.home);
      writeFileSync(join(user.home, "try.sh"), `${SCRIPT}\necho ran >> ran\necho widened > dotfile.json\n`);
      const before = contents(user.home);

      const inHome = ["run", "--profile", "full", "--workdir", user.home];
      await user.run([...inHome, "--model", MODEL, ...user.baseUrl, "Go"]);
      await user.run([...inHome, "--workflow", "flow.json", ...user.baseUrl, "Go"]);
      await user.run([...inHome, "--agent", "/bin/sh", "--agent-arg", "try.sh", "Go"]);
      expect(readFileSync(join(user.home, "ran"), "utf8")).toBe("ran\nran\nran\n");
      expect(contents(user.home)).toEqual(before);
    },
  );
});
