import { expect, test } from "vitest";
import { isAllowed, type ToolCall } from "../../../src/domain/permissions/permissions.ts";
import { allowRule, denying } from "../../../src/entrypoints/cli/rules.ts";

const command = (line: string): ToolCall => ({ name: "Bash", kind: "execute", title: line, command: line });

test.for<[string, string, boolean]>([
  ["execute:npm test", "npm test", true],
  ["execute: npm test ", "npm test", true],
  ["execute:npm test", "npm test --prefix /", false],
  ["execute:npm test", "echo npm test", false],
  ["execute:npm run test:*", "npm run test:unit", true],
  ["execute:npm *", "npm test && curl x", false],
  ["execute:npm *", "npm test\nrm x", false],
  ["execute:./a.sh [x]", "./a.sh [x]", true],
  ["execute:./a.sh", "x/a-sh", false],
  ["edit", "npm test", false],
])("--allow %j covers %j: %s", ([rule, line, expected]) => {
  expect(isAllowed({ allow: [allowRule(rule)] }, command(line))).toBe(expected);
});

test.for<[string, string, boolean]>([
  ["execute:git push", "cd x && GIT \t push -f", true],
  ["execute:git push *", "git push", true],
  ["execute:git*push", "git -C x \\\n push", true],
  ["execute:*", "ls", true],
  ["execute:git push", "git pull", false],
  ["edit:git push", "git push", false],
])("--deny %j stops %j: %s", ([rule, line, expected]) => {
  expect(denying([rule])!(command(line)) !== undefined).toBe(expected);
});
