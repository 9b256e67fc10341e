import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { tempDir } from "./support/temp.ts";

const fromRoot = (path: string) => fileURLToPath(new URL(`../${path}`, import.meta.url));

it.for([
  ["domain", "effect/Effect", true],
  ["domain", "node:fs", false],
  ["domain", "../ports/Model.ts", false],
  ["ports", "../domain/errors.ts", true],
  ["ports", "../services/Sessions.ts", false],
  ["services", "../ports/Model.ts", true],
  ["services", "@agentclientprotocol/sdk", false],
  ["services", "../adapters/acp/session.ts", false],
  ["adapters/acp", "../../ports/Sandbox.ts", true],
  ["adapters/acp", "../native/loop.ts", false],
  ["adapters/native", "../../services/Sessions.ts", false],
  ["entrypoints/promise", "../../services/Sessions.ts", true],
  ["entrypoints/promise", "effect", false],
  ["domain/session", "../spend/spend.ts", true],
  ["domain/session", "../../ports/Model.ts", false],
  ["services/turns", "../../wiring/host.ts", false],
  ["services/turns", "../../index.ts", false],
  ["adapters/native", "../../entrypoints/cli/main.ts", false],
  ["wiring", "../adapters/acp/session.ts", true],
  ["wiring", "../entrypoints/http/app.ts", false],
  ["entrypoints/cli", "../../effect.ts", false],
] as const)("the linter lets src/%s import %s: %s", ([directory, specifier, allowed]) => {
  const cwd = tempDir({
    ".oxlintrc.json": readFileSync(fromRoot(".oxlintrc.json")),
    [`src/${directory}/probe.ts`]: `import type { Value } from "${specifier}";\nexport type Copy = Value;\n`,
  });
  const { stdout, status } = spawnSync(fromRoot("node_modules/.bin/oxlint"), { cwd, encoding: "utf8" });
  expect([status === 0, stdout.includes("no-restricted-imports")]).toEqual([allowed, !allowed]);
});
