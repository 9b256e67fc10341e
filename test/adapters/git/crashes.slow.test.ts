import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { createAgentSession, createFileTranscriptStore, resumeAgentSession } from "../../../src/index.ts";
import { scriptedBackend } from "../../../src/testing.ts";
import { bundle } from "../../support/bundle.ts";
import { failureOf, run, snapshotsOf } from "../../support/snapshots.ts";
import { tempDir } from "../../support/temp.ts";
import { commitAll, treeOf } from "../../support/trees.ts";

/** A project, and a closed session whose one turn has made every kind of change. */
async function afterOneTurn(isolated: boolean) {
  const base = tempDir({ "project/a": "0", "project/file": "0", "project/dir/x": "0" });
  const workdir = join(base, "project");
  commitAll(workdir);
  let place = workdir;
  const at = (name: string) => join(place, name);
  const work = (prompt: string) => () => {
    fs.writeFileSync(at("a"), prompt);
    if (prompt !== "Everything") return;
    for (const name of ["file", "dir"]) fs.rmSync(at(name), { recursive: true });
    fs.mkdirSync(at("file"));
    fs.writeFileSync(at("file/x"), "1", { mode: 0o600 });
    fs.symlinkSync("a", at("dir"));
  };
  const options = {
    backend: scriptedBackend((prompt) => [{ wait: work(prompt) }]),
    profile: "full",
    workdir,
    checkpoints: { dir: join(base, "kept") },
    isolate: isolated && { dir: join(base, "copies") },
    transcriptStore: createFileTranscriptStore(join(base, "logs")),
  } as const;
  const original = treeOf(workdir);
  const session = await createAgentSession(options);
  place = session.workdir;
  await session.run("Everything");
  await session.close();

  const program = bundle(new URL("fixtures/killed.ts", import.meta.url));
  const start = (...args: Array<string>) => {
    const child = spawn(process.execPath, [program, base, session.id, ...args], { stdio: ["pipe", "pipe", "inherit"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  };
  return { workdir, original, options, start, resume: () => resumeAgentSession(session.id, options) };
}

it.for(["rewind", "apply"])("a SIGKILL after any step of a %s is undone at the next open", async (action) => {
  const { workdir, original, start, resume } = await afterOneTurn(action === "apply");
  const before = treeOf(workdir);
  let kills = 0;
  while ((await once(start(action, String(kills + 1)), "exit"))[1] === "SIGKILL") {
    kills++;
    expect(treeOf(workdir)).not.toEqual(before);
    await (await resume()).close();
    expect(treeOf(workdir)).toEqual(before);
  }
  expect(kills).toBe(10);
  // The last one ran to its end, and stays.
  await (await resume()).close();
  if (action === "rewind") expect(treeOf(workdir)).toEqual(original);
  else
    expect(treeOf(workdir)).toEqual({
      ...original,
      a: "100644 Everything",
      dir: "link a",
      "dir/x": undefined,
      file: "directory",
      "file/x": "100600 1",
    });
});

it("a turn is shared with one in another process, but not once that has been killed", async () => {
  const { options, start } = await afterOneTurn(false);
  const child = start("claim");
  await once(child.stdout, "data");
  await using session = await createAgentSession(options);
  const undo = async (prompt: string) => (await session.run(prompt), session.rewind(session.lastTurn!.turnId));
  expect(await undo("One")).toMatchObject({ restored: [], skipped: ["a"] });
  child.kill("SIGKILL");
  await once(child, "exit");
  expect(await undo("Two")).toMatchObject({ restored: ["a"], skipped: [] });
});

it("the newest 1,000 snapshots are kept, and the pinned ones, and the rest is pruned", async () => {
  const { snapshots, write } = await snapshotsOf({ a: "pinned" });
  const pinned = await run(snapshots.capture({ pinned: true }));
  const ids: Array<string> = [];
  for (let count = 0; count < 1100; count++) {
    await write({ a: `${count}` });
    ids.push(await run(snapshots.capture()));
  }
  const since = (from: string) => snapshots.patch([{ from, to: ids.at(-1)! }]);
  expect(await run(since(pinned))).toContain("-pinned");
  expect(await run(since(ids.at(-1000)!))).toContain("-100\n");
  expect(await failureOf(since(ids[0]!))).toMatchObject({ detail: "pruned" });
  expect(fs.readdirSync(join(snapshots.path, "objects/pack")).length).toBeLessThanOrEqual(300);
});
