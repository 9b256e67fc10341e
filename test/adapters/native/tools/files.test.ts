import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { tempDir } from "../../../support/temp.ts";
import { withTools } from "./harness.ts";

const read = (path: string) => fs.readFileSync(path, "utf8");

describe("Read", () => {
  it("numbers lines, pages, and says where to go on", async () => {
    const { call } = await withTools({ profile: "ask", files: { "a.txt": "one\ntwo\nthree\nfour" } });
    expect(await call("Read", { file_path: "a.txt", offset: 2, limit: 2 })).toMatchObject({
      content: "     2\ttwo\n     3\tthree\n[The file goes on. Read it with offset 4 for more.]",
      asked: [],
    });
    expect((await call("Read", { file_path: "a.txt", offset: 4, limit: null })).content).toBe("     4\tfour");
    expect(await call("Read", { file_path: "a.txt", offset: 9 })).toMatchObject({
      isError: true,
      content: "a.txt ends at line 4.",
    });
  });

  it("shows a file with a byte-order mark, CRLF or UTF-16 like a clean one", async () => {
    const files = { bom: "\ufeffé\r\nb\r\n", wide: Buffer.from("\ufeffé\r\nb\r\n", "utf16le") };
    const { call } = await withTools({ files });
    for (const file_path of Object.keys(files))
      expect((await call("Read", { file_path })).content).toBe("     1\té\n     2\tb");
  });

  it("bounds a page of a huge file, and an endless line", async () => {
    const { call, at } = await withTools({ files: { big: `x${"😀".repeat(500_000)}\n${"a line\n".repeat(5000)}` } });
    fs.truncateSync(at("big"), 2 ** 33);
    const lines = (await call("Read", { file_path: "big" })).content.split("\n");
    expect(lines[0]).toBe(`     1\tx${"😀".repeat(999)} [line cut]`);
    expect(lines.at(-1)).toContain("offset 2001");
    expect((await call("Edit", { file_path: "big", old_string: "x", new_string: "y" })).content).toContain("16 MiB");
  });

  it("shows a long line whole, and one longer than a page in parts", async () => {
    const [long, huge] = [`${"x".repeat(49_997)}END`, `a${"😀".repeat(70_000)}needle.`];
    const { call } = await withTools({
      profile: "read",
      files: { long: `${long}\r\n${long}`, huge: `1\n${huge}\r\n3` },
    });
    expect((await call("Read", { file_path: "long" })).content).toBe(
      `     1\t${long}\n[The file goes on. Read it with offset 2 for more.]`,
    );
    let [whole, column] = ["", undefined as string | undefined];
    do {
      const { content } = await call("Read", {
        file_path: "huge",
        offset: 2,
        limit: 1,
        column: column ? +column : null,
      });
      whole += /\t(.*?)(?: \[line cut])?\n/.exec(content)![1];
      column = /and column (\d+)/.exec(content)?.[1];
    } while (column);
    expect(whole).toBe(huge);
    expect((await call("Grep", { pattern: "needle" })).content).toMatch(/needle\. \[column 140002]$/);
    expect((await call("Read", { file_path: "huge", offset: 2, column: 140_002 })).content).toBe(
      "     2\tneedle.\n     3\t3",
    );
  });

  it.each([
    ["lone CRs", "one\r“é”\r", "“é”"],
    ["Windows-1252", Buffer.from("one\n\x93\xe9\x94\n", "latin1"), "“é”"],
    ["UTF-8 with a stray byte", Buffer.concat([Buffer.from("one\n“é”"), Buffer.of(0xff)]), "“é”\ufffd"],
    ["UTF-16BE", Buffer.from("\ufeffone\n“é”", "utf16le").swap16(), "“é”"],
    ["a NUL in a string", "one\n“é” = key.join('\0')", "“é” = key.join('\0')"],
  ])("and Grep agree on a file with %s", async (_, a, line) => {
    const { call } = await withTools({ profile: "read", files: { a } });
    expect((await call("Read", { file_path: "a" })).content.split("\n").slice(0, 2)).toEqual([
      "     1\tone",
      `     2\t${line}`,
    ]);
    expect((await call("Grep", { pattern: "^“é" })).content).toBe(`a:2:${line}`);
  });

  it("takes the name of an encoding, but not for a file that is plainly Unicode", async () => {
    const files = { sjis: Buffer.from("93fa967b", "hex"), wide: Buffer.from("日本 a", "utf16le"), plain: "日本" };
    const { call } = await withTools({ files });
    const shown = async (file_path: string, encoding: string | null = null) =>
      (await call("Read", { file_path, encoding })).content;
    expect(await shown("sjis")).toContain("[Not UTF-8, so shown as windows-1252.");
    expect([await shown("sjis", "Shift_JIS"), await shown("sjis"), await shown("plain", "gbk")]).toEqual(
      Array(3).fill("     1\t日本"),
    );
    expect(await shown("wide", "utf-16le")).toBe("     1\t日本 a");
    expect(await shown("sjis", "klingon")).toContain("not an encoding");
  });

  it("says why it cannot show something, and never opens a pipe", async () => {
    const { call, at } = await withTools({ files: { "dir/empty": "", binary: "a\0b" } });
    execFileSync("mkfifo", [at("pipe")]);
    const reasons = {
      dir: "is a directory",
      binary: "is binary",
      pipe: "not a regular file",
      gone: "does not exist",
      "dir/empty": "is empty",
    };
    for (const [file_path, reason] of Object.entries(reasons))
      expect((await call("Read", { file_path })).content).toContain(reason);
    expect((await call("Write", { file_path: "pipe", content: "" })).content).toContain("not a regular file");
  });

  it("asks before it reads outside the workdir, even through a link, and refuses under read", async () => {
    const outside = tempDir({ notes: "far away" });
    const native = { sandbox: { readable: [outside] } };
    const asking = await withTools({ profile: "ask", native });
    fs.symlinkSync(outside, asking.at("link"));
    expect(await asking.call("Read", { file_path: "link/notes" })).toMatchObject({
      content: "     1\tfar away",
      asked: [{ kind: "read", paths: [join(outside, "notes")] }],
    });
    const reading = await withTools({ profile: "read", native, workdir: asking.workdir });
    expect((await reading.call("Read", { file_path: "link/notes" })).content).toContain("profile does not allow");
  });

  it("holds a deny rule against another name for the same file", async () => {
    const { call, at } = await withTools({ files: { ".env": "KEY=1" }, permissions: { deny: [{ title: ".env" }] } });
    fs.symlinkSync(".env", at("innocent"));
    expect((await call("Read", { file_path: "innocent" })).content).toContain("Permission denied");
  });
});

describe("Write and Edit", () => {
  it("show the diff for approval, then change the file and keep its mode", async () => {
    const { call, at, workdir } = await withTools({ profile: "ask", files: { "run.sh": "echo a\r\necho b\r\n" } });
    fs.chmodSync(at("run.sh"), 0o751);
    const { asked, isError } = await call("Edit", {
      file_path: at("run.sh"),
      old_string: "a\necho b",
      new_string: "a\necho c",
    });
    expect(isError).toBe(false);
    expect(asked).toMatchObject([
      { kind: "edit", title: "Edit run.sh", paths: [at("run.sh")], diff: expect.stringContaining("+echo c") },
    ]);
    expect(read(at("run.sh"))).toBe("echo a\r\necho c\r\n");
    expect(fs.statSync(at("run.sh")).mode & 0o777).toBe(0o751);
    expect(fs.readdirSync(workdir)).toEqual(["run.sh"]);
  });

  it("create directories and empty files, and write through a link", async () => {
    const { call, at } = await withTools({ files: { real: "old" } });
    fs.symlinkSync("real", at("link"));
    await call("Write", { file_path: "a/b/c", content: "" });
    await call("Read", { file_path: "real" });
    await call("Write", { file_path: "link", content: "new" });
    expect([read(at("a/b/c")), read(at("real")), fs.readlinkSync(at("link"))]).toEqual(["", "new", "real"]);
  });

  it("do nothing when denied, and pass the reason on", async () => {
    const { call, workdir } = await withTools({ profile: "ask" });
    const result = await call("Write", { file_path: "dir/a", content: "x" }, () => "no");
    expect(result).toMatchObject({ isError: true, content: expect.stringContaining("Not today") });
    expect(fs.readdirSync(workdir)).toEqual([]);
  });

  it.each([
    ["Edit", { file_path: "a", old_string: "old", new_string: "new" }],
    ["Write", { file_path: "a", content: "new" }],
    ["Write", { file_path: "fresh", content: "new" }],
    ["Delete", { file_path: "a" }],
  ])("%s %j refuses a file that changed while the approval waited", async (name, input) => {
    const { call, at } = await withTools({ profile: "ask", files: { a: "old" } });
    const result = await call(name, input, () => fs.writeFileSync(at(input.file_path), "old, and the user's"));
    expect(result.content).toContain("changed while the call waited");
    expect(read(at(input.file_path))).toBe("old, and the user's");
  });

  it("refuse a path whose directory became a link while the approval waited", async () => {
    const { call, at } = await withTools({ profile: "ask", files: { "dir/a": "same", "other/a": "same" } });
    const result = await call("Write", { file_path: "dir/a", content: "new" }, () => {
      fs.rmSync(at("dir"), { recursive: true });
      fs.symlinkSync("other", at("dir"));
    });
    expect([result.isError, read(at("other/a"))]).toEqual([true, "same"]);
  });

  it("refuse paths outside, protected, hidden or read-only, without asking", async () => {
    const outside = tempDir();
    const protectedPaths = { projectStateDir: ".state", credentialDir: "keys", trustStoreFile: "trust.json" };
    const { call, at } = await withTools({
      profile: "ask",
      files: { "keys/k": "k", locked: "x" },
      native: { hostPorts: { protectedPaths } },
    });
    fs.symlinkSync(join(outside, "new"), at("dangling"));
    fs.chmodSync(at("locked"), 0o444);
    for (const file_path of [
      join(outside, "new"),
      "dangling",
      ".git/hooks/pre-commit",
      ".state/a",
      "keys/k",
      "trust.json",
      "locked",
    ]) {
      expect(await call("Write", { file_path, content: "x" }), file_path).toMatchObject({ isError: true, asked: [] });
    }
    expect((await call("Read", { file_path: "keys/k" })).content).toContain("hidden");
    expect(fs.readdirSync(outside)).toEqual([]);
  });
});

describe("Delete", () => {
  it("shows what is lost, removes a link and not its target, and takes no directory or protected link", async () => {
    const { call, at, workdir } = await withTools({ profile: "ask", files: { a: "bye\n", "dir/kept": "x" } });
    fs.symlinkSync("dir/kept", at("link"));
    fs.symlinkSync("dir/kept", at(".mcp.json"));
    expect((await call("Delete", { file_path: "a" })).asked).toMatchObject([
      { kind: "delete", diff: expect.stringContaining("-bye") },
    ]);
    for (const file_path of ["link", "dir", ".mcp.json"]) await call("Delete", { file_path });
    expect(fs.readdirSync(workdir, { recursive: true }).map(String).toSorted()).toEqual([
      ".mcp.json",
      "dir",
      "dir/kept",
    ]);
  });
});
