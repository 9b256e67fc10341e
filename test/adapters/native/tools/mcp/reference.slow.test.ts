import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { describe, expect, it, onTestFinished } from "vitest";
import type { McpServer } from "../../../../../src/domain/mcp.ts";
import { tempDir } from "../../../../support/temp.ts";
import { noticesOf, withServers } from "./servers.ts";

const programOf = (name: string) =>
  createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`);

/** Its gzip tool fetches a public URL by default. */
const NO_FETCH = { name: "GZIP_ALLOWED_DOMAINS", value: "127.0.0.1" };

async function startEverything(type: "http" | "sse", port = 0) {
  const child = fork(programOf("everything"), [type === "http" ? "streamableHttp" : "sse"], {
    execArgv: ["--import", new URL("loopback.mjs", import.meta.url).href],
    env: { PORT: String(port), [NO_FETCH.name]: NO_FETCH.value },
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  const stop = async () => {
    if (child.kill("SIGKILL")) await once(child, "exit");
  };
  onTestFinished(stop);
  const [taken] = (await once(child, "message")) as [number];
  const entry: McpServer = { type, name: "e", url: `http://127.0.0.1:${taken}/${type === "http" ? "mcp" : "sse"}` };
  return { entry, stop, port: taken };
}

/** A session in which each call must succeed, and which knows the tools that have not been called. */
async function tour(server: McpServer) {
  const session = await withServers([server]);
  const called = new Set<string>();
  const run = async (tool: string, input: Record<string, unknown> = {}) => {
    const name = `mcp__${server.name}__${tool}`;
    called.add(name);
    const { content, isError, events } = await session.call(name, input);
    expect(isError, content).toBe(false);
    expect(noticesOf(events).filter((notice) => !notice.startsWith("mcp_progress"))).toEqual([]);
    return content;
  };
  return { ...session, run, uncalled: async () => (await session.offered()).filter((name) => !called.has(name)) };
}

describe("server-everything", () => {
  it.each(["stdio", "http", "sse"] as const)("works tool by tool over %s", async (type) => {
    const entry: McpServer =
      type === "stdio"
        ? { name: "e", command: process.execPath, args: [programOf("everything"), "stdio"], env: [NO_FETCH] }
        : (await startEverything(type)).entry;
    const { run, call, images, request, uncalled, workdir } = await tour({
      ...entry,
      features: { resources: true, roots: true },
    });

    expect((await request()).system).toMatch(/MCP server "e" says.*\n.*\n> # Everything Server/);
    expect(await run("echo", { message: "Grüße 👋" })).toBe("Echo: Grüße 👋");
    expect(await run("get-sum", { a: 2, b: 3 })).toBe("The sum of 2 and 3 is 5.");
    expect(JSON.parse(await run("get-env"))).toMatchObject({ [NO_FETCH.name]: NO_FETCH.value });
    expect(JSON.parse(await run("get-structured-content", { location: "Chicago" }))).toMatchObject({ temperature: 36 });

    expect(await run("get-tiny-image")).toMatch(/requested:\n\[Image 1\]\nThe image above/);
    expect(await images()).toEqual([{ type: "image", mimeType: "image/png", data: expect.stringMatching(/^iVBOR/) }]);
    expect(await run("get-annotated-message", { messageType: "error", includeImage: true })).toBe(
      "Error: Operation failed\n[Image 1]",
    );

    const [, link] = /\[Text Resource \d+: (\S+)\]/.exec(await run("get-resource-links", { count: 2 }))!;
    expect(await run("read_resource", { uri: link })).toContain("This is a plaintext resource");
    expect(await run("list_resources")).toMatch(/architecture\.md.*\{resourceId\}/s);
    expect(await run("get-resource-reference", { resourceType: "Text", resourceId: 1 })).toContain(
      "This is a plaintext resource",
    );
    expect(await run("get-resource-reference", { resourceType: "Blob", resourceId: 2 })).toContain(
      "This is a base64 blob",
    );
    const gzip = { name: "a.gz", data: "data:text/plain,Hello" };
    expect(await run("gzip-file-as-resource", gzip)).toBe("[a.gz: demo://resource/session/a.gz]");
    expect(await run("gzip-file-as-resource", { ...gzip, name: "b.gz", outputType: "resource" })).toContain(
      "application/gzip content",
    );

    for (const toggle of ["toggle-simulated-logging", "toggle-subscriber-updates"]) {
      expect(await run(toggle)).toMatch(/^Started/);
      expect(await run(toggle)).toMatch(/^Stopped/);
    }
    const brief = { duration: 0.02, steps: 2 };
    expect(await run("trigger-long-running-operation", brief)).toContain("operation completed");
    expect(noticesOf((await call("mcp__e__trigger-long-running-operation", brief)).events)).toEqual([
      "mcp_progress: mcp__e__trigger-long-running-operation: 1 of 2",
    ]);
    expect(await run("get-roots-list")).toContain(`URI: ${pathToFileURL(workdir).href}`);
    expect(await run("simulate-research-query", { topic: "Bees" })).toContain("# Research Report: Bees");
    expect(await uncalled()).toEqual([]);
  });

  it.each(["http", "sse"] as const)("outlives a restart over %s", async (type) => {
    const { entry, stop, port } = await startEverything(type);
    const { call } = await withServers([entry]);
    const echo = async () => (await call("mcp__e__echo", { message: "Hi" })).content;
    expect(await echo()).toBe("Echo: Hi");
    await stop();
    const again = await startEverything(type, port);
    expect(await echo()).toBe("Echo: Hi");
    await again.stop();
    await expect.poll(echo).toMatch(/ECONNREFUSED.*The call was not run/s);
    await startEverything(type, port);
    expect(await echo()).toBe("Echo: Hi");
  });

  it("is reached over SSE where its entry says http", async () => {
    const { entry } = await startEverything("sse");
    const { call } = await withServers([{ ...entry, type: "http" } as McpServer]);
    expect((await call("mcp__e__echo", { message: "Hi" })).content).toBe("Echo: Hi");
  });
});

describe("server-filesystem", () => {
  const filesystem = (...dirs: Array<string>): McpServer => ({
    name: "f",
    command: process.execPath,
    args: [programOf("filesystem"), ...dirs],
  });

  it("works tool by tool, in the directories that it was given", async () => {
    const [{ small: png }] = JSON.parse(readFileSync(new URL("images.json", import.meta.url), "utf8")) as [
      { small: string },
    ];
    const dir = tempDir({ "a.txt": "one\ntwo\n", "dot.png": Buffer.from(png, "base64"), "a.gz": gzipSync("a") });
    const at = (name: string) => join(dir, name);
    const { run, call, images, uncalled, workdir } = await tour(filesystem(dir));

    expect(await run("list_allowed_directories")).toBe(`Allowed directories:\n${dir}`);
    expect(await run("read_file", { path: at("a.txt") })).toBe("one\ntwo\n");
    expect(await run("read_text_file", { path: at("a.txt"), head: 1 })).toBe("one");
    expect(await run("read_multiple_files", { paths: [at("a.txt"), at("none")] })).toMatch(/one\ntwo.*ENOENT/s);
    expect(await run("read_media_file", { path: at("dot.png") })).toBe("[Image 1]");
    expect(await images()).toEqual([{ type: "image", mimeType: "image/png", data: png }]);
    expect(await run("read_media_file", { path: at("a.gz") })).toMatch(/content, which cannot be shown\]$/);

    await run("create_directory", { path: at("sub") });
    await run("write_file", { path: at("b.txt"), content: "old\n" });
    expect(await run("edit_file", { path: at("b.txt"), edits: [{ oldText: "old", newText: "new" }] })).toContain(
      "+new",
    );
    await run("move_file", { source: at("b.txt"), destination: at("sub/c.txt") });
    expect([existsSync(at("b.txt")), readFileSync(at("sub/c.txt"), "utf8")]).toEqual([false, "new\n"]);

    expect(await run("list_directory", { path: at("sub") })).toBe("[FILE] c.txt");
    expect(await run("list_directory_with_sizes", { path: at("sub") })).toMatch(/c\.txt +4 B/);
    expect(JSON.parse(await run("directory_tree", { path: at("sub") }))).toEqual([{ name: "c.txt", type: "file" }]);
    expect(await run("search_files", { path: dir, pattern: "**/c.*" })).toBe(at("sub/c.txt"));
    expect(await run("get_file_info", { path: at("a.txt") })).toContain("size: 8");
    expect(await call("mcp__f__list_directory", { path: workdir })).toMatchObject({
      isError: true,
      content: expect.stringContaining("Access denied"),
    });
    expect(await uncalled()).toEqual([]);
  });

  it("works in the workdir under roots: true", async () => {
    const { run, workdir } = await tour({ ...filesystem(), features: { roots: true } });
    await expect.poll(() => run("list_allowed_directories")).toBe(`Allowed directories:\n${workdir}`);
  });
});
