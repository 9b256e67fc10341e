import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { needs } from "../../../support/needs.ts";
import { tempDir } from "../../../support/temp.ts";
import { withTools } from "./harness.ts";

const read = (path: string) => fs.readFileSync(path, "utf8");
const EDIT = { file_path: "a", old_string: "old", new_string: "new" };

describe("Write", () => {
  it.each([
    ["CRLF and a byte-order mark", (text: string) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
    ["lone CRs", (text: string) => Buffer.from(text.replaceAll("\n", "\r"))],
    ["UTF-16BE", (text: string) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
    ["Latin-1", (text: string) => Buffer.from(text, "latin1")],
  ])("keeps %s, and shows only the lines that change", async (_, encode) => {
    const { call, at } = await withTools({ profile: "ask", files: { a: encode("top\ncafé\nold\n") } });
    const { asked } = await call("Write", { file_path: "a", content: "top\ncafé\nnew é\nmore\n" });
    expect(fs.readFileSync(at("a"))).toEqual(encode("top\ncafé\nnew é\nmore\n"));
    expect(asked[0]?.diff).toMatch(/\n café\r?\n-old/);
  });

  it("writes in the encoding that Read was given, and refuses what that cannot hold", async () => {
    const { call, at } = await withTools({ files: { a: Buffer.from("93fa0a", "hex") } });
    await call("Read", { file_path: "a", encoding: "shift_jis" });
    await call("Write", { file_path: "a", content: "日本\n" });
    await call("Edit", { file_path: "a", old_string: "本", new_string: "本語" });
    expect((await call("Write", { file_path: "a", content: "😀" })).content).toContain("shift_jis, which has no 😀");
    expect(fs.readFileSync(at("a"), "hex")).toBe("93fa967b8cea0a");
  });

  it("stores exactly what it is given with exactWrites, and parts hard links", async () => {
    const { call, at } = await withTools({
      profile: "ask",
      files: { a: "\ufeffold\r\n" },
      native: { exactWrites: true },
    });
    fs.linkSync(at("a"), at("twin"));
    await call("Write", { file_path: "a", content: "new\n" });
    expect([read(at("a")), read(at("twin"))]).toEqual(["new\n", "\ufeffold\r\n"]);
  });
});

describe("a change", () => {
  it("reaches every name of a file that is hard-linked within the project", async () => {
    const { call, at } = await withTools({ files: { a: "old and long" } });
    fs.linkSync(at("a"), at("twin"));
    await call("Edit", { ...EDIT, old_string: "old and long" });
    expect([read(at("twin")), fs.statSync(at("a")).nlink]).toEqual(["new", 2]);
  });

  it.each(["outside", ".mcp.json", "hidden"])("never reaches a name that is %s, and says so", async (name) => {
    const { call, at } = await withTools({ files: { a: "old" }, native: { sandbox: { hidden: ["hidden"] } } });
    const twin = name === "outside" ? join(tempDir(), name) : at(name);
    fs.linkSync(at("a"), twin);
    expect((await call("Edit", EDIT)).content).toContain("its other names keep the old content");
    expect([read(at("a")), read(twin)]).toEqual(["new", "old"]);
  });

  it("is refused if the file got another name while the approval waited", async () => {
    const { call, at } = await withTools({ profile: "ask", files: { a: "old" } });
    fs.linkSync(at("a"), at("twin"));
    const result = await call("Edit", EDIT, () => fs.linkSync(at("a"), at(".mcp.json")));
    expect([result.isError, read(at(".mcp.json"))]).toEqual([true, "old"]);
  });

  it("keeps the owner, the mode and extended attributes, and is whole to a reader of the old file", async (context) => {
    const { call, at, workdir } = await withTools({ files: { a: "old" } });
    const python = (code: string) =>
      spawnSync("python3", ["-c", `import os; ${code}`], { cwd: workdir, encoding: "utf8" });
    needs(context, python("os.setxattr('a', 'user.tag', b'red')").status === 0, "Python and extended attributes");
    if (process.getuid?.() === 0) fs.chownSync(at("a"), 1234, 5678);
    fs.chmodSync(at("a"), 0o2750);
    const { uid, gid, mode } = fs.statSync(at("a"));
    const reader = fs.openSync(at("a"), "r");
    onTestFinished(() => fs.closeSync(reader));
    await call("Edit", EDIT);
    expect([read(at("a")), fs.readFileSync(reader, "utf8")]).toEqual(["new", "old"]);
    expect(fs.statSync(at("a"))).toMatchObject({ uid, gid, mode });
    expect(python("print(os.getxattr('a', 'user.tag').decode())").stdout).toBe("red\n");
  });
});
