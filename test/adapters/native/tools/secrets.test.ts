import * as fs from "node:fs";
import { expect, it } from "vitest";
import { withTools } from "./harness.ts";

const [KEY, OTHER] = ["k3y-0f-th3-m0d3l", "an0th3r-s3cr3t"];
const PEM = `-----BEGIN KEY-----\n${"Ab1".repeat(20)}\n${"Cd2".repeat(20)}\nshortEnd==\n-----END KEY-----\n`;
const ENV = `API_KEY=${KEY}\r\nDB_PASSWORD="${OTHER}"\r\n`;

async function withEnv(content = ENV) {
  const tools = await withTools({ profile: "ask", files: { ".env": content }, secrets: [KEY, OTHER, PEM] });
  const seen: Array<unknown> = [];
  const call = async (name: string, input: object) => {
    const result = await tools.call(name, { ...(name !== "Grep" && { file_path: ".env" }), ...input });
    seen.push(result.events);
    expect(JSON.stringify([seen, tools.requests])).not.toMatch(/k3y-|m0d3l|an0th3r|s3cr3t|Ab1Ab1|Cd2Cd2|shortEnd/);
    return result.content;
  };
  const shown = async () => `${(await call("Read", {})).replace(/^ *\d+\t/gm, "")}\n`;
  return { ...tools, call, shown, content: () => fs.readFileSync(tools.at(".env"), "utf8") };
}

it.each([ENV, PEM.replaceAll("\n", "\r\n")])("keeps the secrets of a file that is written back: %j", async (before) => {
  const { call, shown, content } = await withEnv(before);
  await call("Write", { content: `${await shown()}DEBUG=1\n` });
  expect(content()).toBe(`${before}DEBUG=1\r\n`);
});

it("edits around a mask, renames what holds it, and replaces it when asked", async () => {
  const { call, content } = await withEnv();
  await call("Edit", {
    old_string: 'API_KEY=[REDACTED]\nDB_PASSWORD="[REDACTED]"',
    new_string: "DB_PASSWORD=[REDACTED]\nexport API_KEY=[REDACTED]",
  });
  await call("Edit", { old_string: "API_KEY=[REDACTED]", new_string: "TOKEN='[REDACTED]'" });
  expect(content()).toBe(`DB_PASSWORD=${OTHER}\r\nexport TOKEN='${KEY}'\r\n`);
  await call("Edit", { old_string: "'[REDACTED]'", new_string: "none" });
  expect(content()).toBe(`DB_PASSWORD=${OTHER}\r\nexport TOKEN=none\r\n`);
});

it("replaces nothing inside a secret or its mask", async () => {
  const { call, content } = await withEnv(`A=${KEY}\nPORT=3\n`);
  await call("Edit", { old_string: "3", new_string: "4", replace_all: true });
  expect(await call("Edit", { old_string: "A=[RED", new_string: "B=[RED" })).toContain("part of a secret's mask");
  expect(await call("Edit", { old_string: "A = [REDACTED]", new_string: "" })).toContain("from here:\nA=[REDACTED]");
  expect(content()).toBe(`A=${KEY}\nPORT=4\n`);
});

it("does not copy masks to another file as if they were the secrets", async () => {
  const { call, shown, at } = await withEnv();
  expect(await call("Write", { file_path: ".env.local", content: await shown() })).toContain("stands for a secret");
  expect(fs.existsSync(at(".env.local"))).toBe(false);
  const code = 'const mask = "[REDACTED]";\n';
  expect(await call("Write", { file_path: "log.ts", content: code })).toContain("written as plain text");
  expect(fs.readFileSync(at("log.ts"), "utf8")).toBe(code);
});

it("keeps a secret that a resumed session no longer knows", async () => {
  const { shown, reopen, content } = await withEnv();
  const masked = await shown();
  const { call } = await reopen({ secrets: [], profile: "full" });
  expect((await call("Write", { file_path: ".env", content: masked })).isError).toBe(true);
  expect(content()).toBe(ENV);
});

it("shows no part of a secret that a cut would split", async () => {
  const { call } = await withEnv(
    `${"x".repeat(1992)}${KEY}${"y".repeat(90)}hit${"z".repeat(290)}${OTHER}${"x".repeat(60_000)}`,
  );
  expect(await call("Read", {})).toContain("x[REDACTED] [line cut]");
  expect(await call("Read", { column: 2001 })).toContain("\t[REDACTED]y");
  expect(await call("Grep", { pattern: "hit" })).toMatch(/:…\[REDACTED]y+hitz+\[REDACTED]…/);
});
