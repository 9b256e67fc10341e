import * as Effect from "effect/Effect";
import { expect, test } from "vitest";
import type { PermissionOptions, ToolCall } from "../../../src/domain/permissions/permissions.ts";
import { makeGrants } from "../../../src/entrypoints/cli/grants.ts";
import { denying } from "../../../src/entrypoints/cli/rules.ts";
import { resolve } from "../../../src/services/approvals/resolver.ts";

const command = (line: string, more: object = {}): ToolCall => ({
  name: "Bash",
  kind: "execute",
  title: line,
  command: line,
  rawInput: { command: line, ...more },
});
const fetched = (url: string): ToolCall => ({ name: "Fetch", kind: "fetch", title: "Fetch", rawInput: { url } });
/** As Gemini CLI asks: with no input, and the directory in words. */
const described = (description: string): ToolCall => ({ ...command("make"), rawInput: { description } });

/** The decision on `later`, once a person has taken whatever was offered for `first`. */
async function after(first: ToolCall, later: ToolCall, more: PermissionOptions = {}) {
  const { onPermissionRequest, offerFor } = makeGrants();
  const decide = (call: ToolCall, own: PermissionOptions) =>
    Effect.runPromise(
      resolve({ profile: "ask", contain: (_, hook) => hook, timeoutMs: 60_000, onPermissionRequest, ...own }, "id", {
        call,
      }),
    );
  await decide(first, {});
  offerFor("id")?.accept();
  const resolution = await decide(later, more);
  return resolution === "pass" ? resolution : resolution.decision;
}

test.for<[string, ToolCall, ToolCall]>([
  ["the same command in other words", command("make", { description: "a" }), command("make", { description: "b" })],
  ["the same call", fetched("a"), fetched("a")],
])("a grant covers %s", async ([, first, later]) => {
  expect(await after(first, later)).toBe("allow");
});

const edit: ToolCall = { name: "Edit", kind: "edit", title: "Edit a", rawInput: { path: "a" } };
const titled: ToolCall = { name: "tool", kind: "other", title: "Do it" };

test.for<[string, ToolCall, ToolCall]>([
  ["more arguments", command("make"), command("make install")],
  ["another secret behind the same mask", command("TOKEN=aaaaaaaaaaaa make"), command("TOKEN=bbbbbbbbbbbb make")],
  ["another directory", command("make"), command("make", { cwd: "/" })],
  ["another directory that is only described", described("[in a]"), described("[in b]")],
  [
    "the same words split otherwise",
    command("a b c", { command: ["a b", "c"] }),
    command("a b c", { command: ["a", "b c"] }),
  ],
  ["another tool", command("make"), { ...command("make"), name: "Remote" }],
  ["another input", fetched("a"), fetched("b")],
  ["an edit", edit, edit],
  ["a call of which only the title is known", titled, titled],
])("a grant does not cover %s", async ([, first, later]) => {
  expect(await after(first, later)).toBe("ask");
});

test("a grant does not beat a deny rule", async () => {
  expect(await after(command("make"), command("make"), { beforeToolCall: denying(["execute:make"]) })).toBe("deny");
});
