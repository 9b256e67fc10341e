import { execFileSync } from "node:child_process";
import { appendFileSync, linkSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import type { HistoryLog } from "../../../../src/adapters/acp/agents/Preset.ts";
import { type Conversation, copyDatabase, copyLog, markLog } from "../../../../src/adapters/acp/launch/history.ts";
import { tempDir } from "../../../support/temp.ts";

const LOG: HistoryLog = {
  directory: { variable: "HOME", fallback: "" },
  file: (id) => `projects/*/at-*-${id}.jsonl`,
  project: (workdir) => workdir.slice(1),
};
const pathOf = ({ directory, id, cwd }: Conversation) => join(directory, `projects${cwd}/at-1-${id}.jsonl`);
const lines = (...values: Array<object>) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
const empty = (cwd = "/work"): Conversation => ({ directory: tempDir(), id: crypto.randomUUID(), cwd });

/** A log with one turn before its mark, and one after. */
async function marked() {
  const [id, cwd] = [crypto.randomUUID(), "/work"];
  const turn = { id, text: `Ünïcode, "${id}" and {"cwd":"/work"}`, input: { cwd } };
  const directory = tempDir({ [`projects/work/at-1-${id}.jsonl`]: lines({ id, cwd }, turn) });
  const source = { directory, id, cwd };
  const mark = (await markLog(LOG, source))!;
  appendFileSync(pathOf(source), lines({ id, text: "Later" }));
  const copy = (to: Conversation, from: Conversation = source) =>
    copyLog(LOG, { mark, marked: source, source: from, to });
  return { source, turn, copy };
}

describe("a log", () => {
  it("is copied up to its mark under a new id and workdir, with the model's words as they were", async () => {
    const { source, turn, copy } = await marked();
    const before = readFileSync(pathOf(source));
    const to = empty("/a $& copy");
    await copy(to);
    expect(readFileSync(pathOf(to), "utf8")).toBe(lines({ id: to.id, cwd: to.cwd }, { ...turn, id: to.id }));
    expect(readFileSync(pathOf(source))).toEqual(before);
  });

  it("is copied from a branch that shares the point, and from no other", async () => {
    const { turn, copy } = await marked();
    const [fork, to] = [empty("/elsewhere"), empty()];
    await copy(fork);
    appendFileSync(pathOf(fork), lines({ id: fork.id, text: "Its own" }));
    await copy(to, fork);
    expect(readFileSync(pathOf(to), "utf8")).toBe(lines({ id: to.id, cwd: to.cwd }, { ...turn, id: to.id }));

    writeFileSync(pathOf(fork), readFileSync(pathOf(fork), "utf8").replace("code", "kode"));
    await expect(copy(empty(), fork)).rejects.toThrow("no longer has that point");
  });

  it("has no mark while a line is being written", async () => {
    const { source } = await marked();
    appendFileSync(pathOf(source), '{"text":');
    expect(await markLog(LOG, source)).toBeUndefined();
  });
});

/** Each moves something out of the state directory, and leaves another thing in its place. */
const SWAPS: Record<string, (path: string, outside: string) => void> = {
  "a link": (path, outside) => (renameSync(path, outside), symlinkSync(outside, path)),
  "a hard link": (path, outside) => linkSync(path, outside),
  "below a link": (path, outside) => (renameSync(dirname(path), outside), symlinkSync(outside, dirname(path))),
  "a pipe": (path, outside) => (renameSync(path, outside), void execFileSync("mkfifo", [path])),
};

describe.each(Object.entries(SWAPS))("a history that is %s", (_, swap) => {
  it("is not copied as a log", async () => {
    const { source, copy } = await marked();
    swap(pathOf(source), join(tempDir(), "outside"));
    const to = empty();
    await expect(copy(to)).rejects.toThrow(/not a plain file|no longer has/);
    expect(readdirSync(to.directory)).toEqual([]);
  });

  it("is not copied as a database", async () => {
    const [from, to] = [join(tempDir({ "data/a.db": "pages" }), "data"), tempDir()];
    swap(join(from, "a.db"), join(tempDir(), "outside"));
    await expect(copyDatabase("a.db", from, to)).rejects.toThrow(/not a plain file|is gone/);
    expect(readdirSync(to)).toEqual([]);
  });
});

it("copies a database with its write-ahead log, and nothing beside it", async () => {
  const [from, to] = [tempDir({ "a.db": "pages", "a.db-wal": "", "a.db-shm": "locks", "auth.json": "{}" }), tempDir()];
  await copyDatabase("a.db", from, to);
  expect(readdirSync(to).map((name) => [name, readFileSync(join(to, name), "utf8")])).toEqual([
    ["a.db", "pages"],
    ["a.db-wal", ""],
  ]);
});
