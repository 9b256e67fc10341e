import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { toCommand } from "../../../../src/adapters/acp/host/terminalCommand.ts";
import { isAllowed } from "../../../../src/domain/permissions/permissions.ts";
import { needs } from "../../../support/needs.ts";
import { untilGone } from "../../../support/processes.ts";
import { tempDir } from "../../../support/temp.ts";
import { ALLOW, DENY, rig } from "./rig.ts";

const KILLED = { exitCode: null, signal: "SIGKILL" };

/** Starts a command whose child runs until it is killed. */
async function startLong({ call }: Awaited<ReturnType<typeof rig>>) {
  const terminal = await call("terminal/create", { command: "sleep 600 & echo $!; wait" });
  const { output } = await vi.waitUntil(async () => {
    const current = await call("terminal/output", terminal);
    return current.output !== "" && current;
  }, 20_000);
  return { terminal, gone: () => untilGone(Number(output)) };
}

describe("a terminal's command", () => {
  it.each([[undefined], [[]], [null]])("runs in a shell when its args are %j", async (args) => {
    expect(await (await rig(tempDir())).run({ command: "echo a && echo b; exit 3", args })).toEqual({
      output: "a\nb\n",
      truncated: false,
      exitStatus: { exitCode: 3, signal: null },
    });
  });

  it("takes each of its args literally, and is shown as a line that does the same", async () => {
    const { run, asked } = await rig(tempDir());
    const output = "a && b|$HOME|it's||*|";
    expect(await run({ command: "printf", args: ["%s|", "a && b", "$HOME", "it's", "", "*"] })).toMatchObject({
      output,
    });
    expect(await run({ command: asked[0]!.command })).toMatchObject({ output });
  });

  it("gets the given environment and directory, and no input", async () => {
    const dir = tempDir({ "sub/a": "" });
    const { run } = await rig(dir, { env: { PATH: process.env.PATH!, A: "base", B: "base" } });
    const command = 'cat; echo "$A $B ${VITEST-unset} $PWD" >&2';
    const { output } = await run({ command, env: [{ name: "B", value: "agent" }], cwd: join(dir, "sub") });
    expect(output).toBe(`base agent unset ${join(dir, "sub")}\n`);
  });

  it("settles when its program is missing", async () => {
    const { run } = await rig(tempDir());
    expect(await run({ command: "no-such-program" })).toMatchObject({ exitStatus: { exitCode: 127 } });
    await expect(run({ command: "no-such-program", args: ["a"] })).rejects.toThrow("no-such-program");
  });

  it("is over when its process exits, though a child holds the output open", async () => {
    expect(await (await rig(tempDir())).run({ command: "sleep 600 & echo done" })).toMatchObject({ output: "done\n" });
  });

  it("keeps the end of its output, within the agent's limit and within ours", async () => {
    const { run } = await rig(tempDir());
    expect(await run({ command: "printf ééé", outputByteLimit: 5 })).toMatchObject({ output: "éé", truncated: true });
    for (const outputByteLimit of [undefined, 2 ** 64]) {
      const { output, truncated } = await run({ command: "yes | head -c 5000000; printf end", outputByteLimit });
      expect([String(output).length, String(output).slice(-5), truncated]).toEqual([2 ** 20, "y\nend", true]);
    }
  });

  it.each([{ command: "" }, { command: "a\0" }, { command: "true", env: [{ name: "A;B", value: "" }] }])(
    "is refused as %j",
    async (params) => {
      await expect((await rig(tempDir())).run(params)).rejects.toMatchObject({ code: -32602 });
    },
  );
});

describe("permission for a command", () => {
  it("is needed before anything runs", async () => {
    const dir = tempDir();
    const { run, activity } = await rig(dir, { decide: () => DENY });
    await expect(run({ command: "touch a" })).rejects.toThrow("Not that.");
    expect(existsSync(join(dir, "a"))).toBe(false);
    expect(activity).toMatchObject([{ method: "terminal/create", allowed: false, command: "touch a" }]);
  });

  it("is not asked twice, unless the agent adds variables or changes directory", async () => {
    const dir = tempDir({ "sub/a": "" });
    const { run, asked } = await rig(dir, { covers: () => true });
    await run({ command: "ls", cwd: dir, env: [] });
    await run({ command: "ls", cwd: join(dir, "sub") });
    await run({ command: "ls", env: [{ name: "NODE_OPTIONS", value: "-r ./x.js" }] });
    expect(asked).toMatchObject([
      { kind: "execute", command: "ls", paths: [join(dir, "sub")] },
      { kind: "execute", command: "export NODE_OPTIONS='-r ./x.js' && ls", paths: [dir] },
    ]);
    expect(asked.map((call) => isAllowed({ allow: [{ title: "ls" }] }, call))).toEqual([true, false]);
  });

  it("is recorded as refused when the request is withdrawn", async () => {
    const withdraw = new AbortController();
    const decide = () => new Promise<never>(() => setImmediate(() => withdraw.abort()));
    const { call, activity } = await rig(tempDir(), { decide });
    await expect(call("terminal/create", { command: "true" }, withdraw.signal)).rejects.toThrow(/interrupt/i);
    expect(activity).toMatchObject([{ allowed: false, command: "true" }]);
  });
});

describe("a terminal", () => {
  it("records every call with its command", async () => {
    const { run, activity } = await rig(tempDir());
    await run({ command: "true" });
    expect(activity).toMatchObject(
      ["create", "wait_for_exit", "output", "release"].map((name) => ({
        method: `terminal/${name}`,
        allowed: true,
        command: "true",
      })),
    );
  });

  it("can be read after a kill, which ends the whole tree", async () => {
    const host = await rig(tempDir());
    const { terminal, gone } = await startLong(host);
    expect(await host.call("terminal/output", terminal)).not.toHaveProperty("exitStatus");
    await host.call("terminal/kill", terminal);
    expect(await host.call("terminal/output", terminal)).toMatchObject({ exitStatus: KILLED });
    await gone();
  });

  it.each(["release", "killTerminals", "close"] as const)("ends its tree and wakes who waits on %s", async (how) => {
    const host = await rig(tempDir());
    const { terminal, gone } = await startLong(host);
    const waiting = host.call("terminal/wait_for_exit", terminal);
    await (how === "release" ? host.call("terminal/release", terminal) : host[how]());
    expect(await waiting).toEqual(KILLED);
    await gone();
  });

  it("does not run a command whose approval came after killTerminals", async () => {
    const dir = tempDir();
    const host = await rig(dir, { decide: () => host.killTerminals().then(() => ALLOW) });
    await expect(host.run({ command: "touch a" })).rejects.toThrow("cancelled");
    expect(existsSync(join(dir, "a"))).toBe(false);
  });

  it("is one of 32 at most, until it is released and unknown", async () => {
    const { call, run } = await rig(tempDir());
    const results = await Promise.allSettled(
      Array.from({ length: 33 }, () => call("terminal/create", { command: ":" })),
    );
    const opened = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
    expect(opened).toHaveLength(32);
    await call("terminal/release", opened[0]);
    await expect(call("terminal/output", opened[0])).rejects.toMatchObject({ code: -32002 });
    expect(await run({ command: "echo a" })).toMatchObject({ output: "a\n" });
  });
});

describe("in a sandbox", () => {
  it("a command writes to the workdir alone, and has the agent's variables", async (context) => {
    const [dir, outside] = [tempDir(), tempDir()];
    const { run, sandboxWorks } = await rig(dir, { sandboxed: true, capabilities: { allowAnyPath: true } });
    needs(context, await sandboxWorks(), "a working sandbox");
    await run({ command: "touch", args: ["a", join(outside, "a")] });
    expect([existsSync(join(dir, "a")), existsSync(join(outside, "a"))]).toEqual([true, false]);
    const env = [{ name: "A", value: "it's $(x)" }];
    expect(await run({ command: "printenv", args: ["A"], env })).toMatchObject({ output: "it's $(x)\n" });
  });

  it("the agent's variables never reach the program that starts the sandbox", () => {
    const request = { command: "ls", env: [{ name: "LD_PRELOAD", value: "./x.so" }] };
    expect(toCommand(request, { cwd: "/", env: {}, sandboxed: true, windows: false }).env).toEqual({});
  });
});
