import type * as Acp from "@agentclientprotocol/sdk";

const FILE = /--- (.+)\n\+\+\+ .+\n/y;
const HUNK = /@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@\n/y;
const LINE = /([ +-])([^\n]*)\n(\\ No newline at end of file\n)?/y;
const QUOTED = /^"(?:[^"\\]|\\["\\bfnrt]|\\u[\da-f]{4})*"$/;

/**
 * Each hunk of a unified diff as ACP's pair of texts, since events do not carry whole files. `undefined` if the diff
 * does not add up, as when it was cut for length: part of a change must not pass for all of it.
 */
export const hunksOf = (diff: string): ReadonlyArray<Acp.Diff> | undefined => {
  const hunks: Array<Acp.Diff> = [];
  let offset = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = offset;
    const match = pattern.exec(diff);
    if (match !== null) offset = pattern.lastIndex;
    return match;
  };

  for (let file = take(FILE); file !== null; file = take(FILE)) {
    const [, name = ""] = file;
    const path = QUOTED.test(name) ? (JSON.parse(name) as string) : name;
    for (let hunk = take(HUNK); hunk !== null; hunk = take(HUNK)) {
      const [, start, oldCount = 1, newCount = 1] = hunk;
      const before: Array<string> = [];
      const after: Array<string> = [];
      while (before.length < Number(oldCount) || after.length < Number(newCount)) {
        const [, sign, text, unended] = take(LINE) ?? [];
        if (text === undefined) return undefined;
        const line = unended === undefined ? `${text}\n` : text;
        if (sign !== "+") before.push(line);
        if (sign !== "-") after.push(line);
      }
      hunks.push({ path, oldText: start === "0" ? null : before.join(""), newText: after.join("") });
    }
  }
  return offset === diff.length ? hunks : undefined;
};
