import * as fs from "node:fs";
import { describe, expect, it } from "vitest";
import { scriptedModelBackend } from "../../../../src/wiring/scriptedModel.ts";
import { collect, ofType } from "../../../support/events.ts";
import { type Setup, withTools } from "./harness.ts";

async function withFile(content: string | Uint8Array = "one\ntwo\n", setup: Setup = {}) {
  return helpers(await withTools({ files: { a: content }, ...setup }));
}

const helpers = (tools: Awaited<ReturnType<typeof withTools>>) => ({
  ...tools,
  read: (window = {}) => tools.call("Read", { file_path: "a", ...window }),
  write: async (content = "mine\n") => (await tools.call("Write", { file_path: "a", content })).content,
  edit: (old_string: string, new_string: string) => tools.call("Edit", { file_path: "a", old_string, new_string }),
  append: () => fs.appendFileSync(tools.at("a"), "theirs\n"),
  content: () => fs.readFileSync(tools.at("a"), "utf8"),
});

describe("Write", () => {
  it("leaves a line that a person added after the file was read, until it is read again", async () => {
    const { read, write, append, content } = await withFile();
    expect(await write()).toContain("content that you have not read");
    await read();
    append();
    expect(await write()).toContain("changed since you read it");
    expect(content()).toBe("one\ntwo\ntheirs\n");
    await read();
    expect(await write()).toContain("Replaced");
  });

  it("goes by content, not by size and time", async () => {
    const { read, write, at } = await withFile();
    await read();
    const { atime, mtime } = fs.statSync(at("a"));
    fs.writeFileSync(at("a"), "one\n222\n");
    fs.utimesSync(at("a"), atime, mtime);
    expect(await write()).toContain("changed since");
    fs.writeFileSync(at("a"), "one\ntwo\n");
    expect(await write()).toContain("Replaced");
  });

  it("wants every part of a file read, in any order, of the same content", async () => {
    const { read, write, append } = await withFile(`one\n${"x".repeat(70_000)}\nthree\n`);
    await read({ limit: 1 });
    append();
    for (const window of [{ offset: 3 }, { offset: 2, column: 2001 }, { offset: 2, column: 62_001 }, { offset: 2 }]) {
      await read(window);
      expect(await write()).toContain("only part");
    }
    await read({ limit: 1 });
    expect(await write()).toContain("Replaced");
  });

  it("replaces what the session itself wrote or edited, but learns nothing else from an edit", async () => {
    const { read, write, edit, append } = await withFile();
    await edit("one", "1");
    expect(await write()).toContain("not read");
    await read();
    await edit("two", "2");
    expect([await write("a\n"), await write("b\n")]).toEqual(Array(2).fill("Replaced a (2 bytes)."));
    append();
    await edit("b", "c");
    expect(await write()).toContain("changed since");
  });

  it("needs no reading where nothing would be lost, and cannot read a binary file", async () => {
    expect(await (await withFile("")).write()).toContain("Replaced");
    expect(await (await withFile("mine\r\n")).write()).toContain("Replaced");
    const binary = await withFile("\0\0\0");
    await binary.read();
    expect(await binary.write()).toContain("It is binary");
  });

  it("remembers across a resume what was read, and still sees a change made meanwhile", async () => {
    const first = await withFile();
    await first.read();
    const second = helpers(await first.reopen());
    expect(await second.write()).toContain("Replaced");
    second.append();
    expect(await helpers(await second.reopen()).write("again\n")).toContain("changed since");
  });

  it("wants a file read again once a summary has replaced it, after a resume too", async () => {
    const first = await withFile("line\n".repeat(2000), { native: { compaction: true, contextWindow: 8000 } });
    expect(ofType((await first.read()).events, "compaction")).toHaveLength(1);
    expect(await first.write()).toContain("not read");
    expect(await helpers(await first.reopen({ native: {} })).write()).toContain("not read");
  });

  it("takes a person's approval for a reading, if the whole diff was shown", async () => {
    expect(await (await withFile(undefined, { profile: "ask" })).write()).toContain("Replaced");
    expect(await (await withFile("line\n".repeat(20_000), { profile: "ask" })).write()).toContain("not read");
  });

  it.each<Setup>([
    { permissions: { allow: [{ kind: "edit" }] } },
    { onPermissionRequest: () => ({ decision: "allow" }) },
  ])("does not take a rule's or a hook's: %o", async (setup) => {
    const { write, content } = await withFile(undefined, { profile: "ask", ...setup });
    expect([await write(), content()]).toEqual([expect.stringContaining("not read"), "one\ntwo\n"]);
  });

  it("takes a person's approval where there are rules too", async () => {
    const { write } = await withFile(undefined, { permissions: { default: "ask" } });
    expect(await write()).toContain("Replaced");
  });

  it("does not count a Read in the same reply, whose result the model has not had", async () => {
    const read = { name: "Read", input: { file_path: "a" } };
    const write = (content: string) => ({ name: "Write", input: { file_path: "a", content } });
    const backend = scriptedModelBackend([{ tool: [read, write("blind")] }, { tool: write("mine") }, "Done"], {
      allowUnsandboxed: true,
    });
    const { session, content } = await withFile(undefined, { backend });
    const results = ofType(await collect(session.send("Go")), "tool_result");
    expect([results.map(({ isError }) => isError), content()]).toEqual([[false, true, false], "mine"]);
  });

  it("replaces anything with blindWrites", async () => {
    expect(await (await withFile(undefined, { native: { blindWrites: true } })).write()).toContain("Replaced");
  });
});

it.each([
  ["was never read", false, {}, false],
  ["changed after it was read", true, {}, true],
  ["changed, with a person's approval", true, { profile: "ask" }, false],
  ["changed, with blindWrites", true, { native: { blindWrites: true } }, false],
] as const)("Delete of a file that %s", async (_, wasRead, setup, stays) => {
  const { read, append, call, at } = await withFile(undefined, setup);
  if (wasRead) await read();
  append();
  expect([(await call("Delete", { file_path: "a" })).isError, fs.existsSync(at("a"))]).toEqual([stays, stays]);
});
