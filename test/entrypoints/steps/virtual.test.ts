import { readdirSync } from "node:fs";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import { expect, it } from "vitest";
import { makeFileSystem } from "../../../src/adapters/memory/fileSystem.ts";
import { NodeHost, Workspace } from "../../../src/effect.ts";
import { callModel, customAcpAgent, step } from "../../../src/steps.ts";
import { ScriptedModel } from "../../../src/testing.ts";
import { tempDir } from "../../support/temp.ts";
import { harnessWith, loopbackAgent } from "./rig.ts";

/** A project that is in a `FileSystem` alone. Its parent is on the disk, to show that nothing is made there. */
function virtualProject() {
  const parent = tempDir();
  const cwd = `${parent}/project`;
  const fs = Effect.runSync(makeFileSystem({ [`${cwd}/a.txt`]: "virtual", [`${parent}/outside`]: "outside" }));
  return { parent, cwd, fs, services: Layer.succeed(FileSystem, fs) };
}

it("an agent behind a transport works in a virtual cwd, and is confined to it", async () => {
  const { parent, cwd, fs, services } = virtualProject();
  const { agent } = loopbackAgent(async ({ connection, sessionId }) => {
    const { content } = await connection.readTextFile({ sessionId, path: `${cwd}/a.txt` });
    await connection.writeTextFile({ sessionId, path: `${cwd}/b.txt`, content: content.toUpperCase() });
    return connection.readTextFile({ sessionId, path: `${parent}/outside` }).then(
      () => "read",
      () => "refused",
    );
  });
  const work = step.acpAgent({ id: "a", agent, cwd, permissions: { default: "allow" } });
  expect(await harnessWith({ services }).run(work, "go")).toBe("refused");
  expect(Effect.runSync(fs.readFileString(`${cwd}/b.txt`))).toBe("VIRTUAL");
  expect(readdirSync(parent)).toEqual([]);
});

it("callModel searches a virtual cwd, and runs no command there", async () => {
  const { parent, cwd, services } = virtualProject();
  const calls = [
    { name: "Grep", input: { pattern: "virt" } },
    { name: "Bash", input: { command: "true" } },
  ];
  const model = ScriptedModel.layer([{ tool: calls }, "Done"]);
  const work = callModel({
    id: "a",
    model: "scripted/model",
    cwd,
    allowUnsandboxed: true,
    permissions: { default: "allow" },
  });
  await harnessWith({ services: Layer.merge(services, model) }).run(work, "go");
  expect(model.requests.at(-1)!.messages.slice(-2)).toMatchObject([
    { content: "a.txt:1:virtual" },
    { content: expect.stringContaining("No program can run here") },
  ]);
  expect(readdirSync(parent)).toEqual([]);
});

it("a cwd that is nowhere or is a file is refused, and so is a local agent in a virtual one", async () => {
  const { cwd, services } = virtualProject();
  const harness = harnessWith({ services });
  for (const wrong of [`${cwd}/missing`, `${cwd}/a.txt`]) {
    const work = step.acpAgent({ id: "a", agent: loopbackAgent().agent, cwd: wrong });
    await expect(harness.run(work, "go")).rejects.toThrow("must be an existing directory");
  }
  const agent = customAcpAgent({ agentId: "local", command: "true" });
  await expect(harness.run(step.acpAgent({ id: "a", agent, cwd, allowUnsandboxed: true }), "go")).rejects.toThrow(
    "Reach local through a transport",
  );
});

it("the fileSystem of NodeHost.layerWith counts too", async () => {
  const { cwd, services } = virtualProject();
  const workspace = Effect.provide(Workspace, NodeHost.layerWith({ fileSystem: services }));
  expect(await Effect.runPromise(Effect.scoped(Effect.flatMap(workspace, ({ open }) => open(cwd))))).toBe(cwd);
});
