import { symlinkSync } from "node:fs";
import { join } from "node:path";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as NodePath from "@effect/platform-node/NodePath";
import * as Effect from "effect/Effect";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { presets, resolveAgent } from "../../../../src/adapters/acp/agents/catalog.ts";
import { findSignIn, signInSecrets, takesVariable } from "../../../../src/adapters/acp/launch/signIn.ts";
import type { AcpBackendOptions } from "../../../../src/index.ts";
import { needs } from "../../../support/needs.ts";
import { hasBubblewrap } from "../../../support/processes.ts";
import { tempDir } from "../../../support/temp.ts";
import { CHILD, childSession, play } from "../childAgent.ts";

type Name = keyof typeof presets;
type Strings = Record<string, string>;

const find = (name: Name, files: Strings, env: Strings = {}, readOnly = true) =>
  findSignIn(
    { agent: resolveAgent(name), options: { agent: name }, preset: presets[name] },
    { HOME: tempDir(files), ...env },
    { model: undefined, readOnly, sandboxed: true },
  ).pipe(Effect.provide([NodeFileSystem.layer, NodePath.layer]), Effect.runPromise);

const HOST = [
  "AWS_SECRET_ACCESS_KEY",
  "GOOGLE_APPLICATION_CREDENTIALS",
  "AZURE_CLIENT_SECRET",
  "HF_TOKEN",
  "MINE",
  "GITHUB_TOKEN",
];

describe("of the host's other credentials, an agent gets only those that its settings call for", () => {
  const claude = (env: object) => ({ ".claude/settings.json": JSON.stringify({ env }) });

  it.each<[Name, Strings, Array<string>]>([
    ...Object.keys(presets).map((name): [Name, Strings, Array<string>] => [name as Name, {}, []]),
    ["claude", claude({ CLAUDE_CODE_USE_BEDROCK: 1 }), ["AWS_SECRET_ACCESS_KEY"]],
    ["claude", claude({ CLAUDE_CODE_USE_BEDROCK: "0" }), []],
    ["claude", claude({ CLAUDE_CODE_USE_BEDROCK: "1", CLAUDE_CODE_SKIP_BEDROCK_AUTH: "1" }), []],
    ["claude", claude({ CLAUDE_CODE_USE_VERTEX: "true" }), ["GOOGLE_APPLICATION_CREDENTIALS"]],
    ["claude", claude({ CLAUDE_CODE_USE_FOUNDRY: "1" }), ["AZURE_CLIENT_SECRET"]],
    ["codex", { ".codex/config.toml": '\uFEFFmodel_provider = "amazon-bedrock"\r\n' }, ["AWS_SECRET_ACCESS_KEY"]],
    [
      "codex",
      {
        ".codex/config.toml": `model_provider = "a"
[model_providers.a]
env_http_headers = { "X-Key" = "MINE" }
[model_providers.unused]
env_key = "HF_TOKEN"
[mcp_servers.github]
bearer_token_env_var = "GITHUB_TOKEN"
[projects."/home/me/app"]
trust_level = "trusted"`,
      },
      ["MINE"],
    ],
    [
      "opencode",
      {
        ".config/opencode/opencode.jsonc": `{ // Mine
          "model": "huggingface/a", "provider": { "a": { "options": { "apiKey": "{env:MINE}" } } },
          "mcp": { "github": { "headers": { "Authorization": "{env:GITHUB_TOKEN}" } } }, }`,
      },
      ["HF_TOKEN", "MINE"],
    ],
    ["pi", { ".pi/agent/settings.json": '{ "defaultProvider": "amazon-bedrock" }' }, ["AWS_SECRET_ACCESS_KEY"]],
    ["pi", { ".pi/agent/auth.json": '{ "a": { "type": "api_key", "key": "$MINE" } }' }, ["MINE"]],
    ["qwen", { ".qwen/.env": "GOOGLE_CLOUD_PROJECT=p\nGOOGLE_MODEL=m\n" }, ["GOOGLE_APPLICATION_CREDENTIALS"]],
  ])("%s with %j: %j", async (name, files, passed) => {
    const signIn = await find(name, files, Object.fromEntries(HOST.map((variable) => [variable, "value"])));
    expect(HOST.filter(takesVariable(signIn))).toEqual(passed);
  });
});

it("a key is masked, whatever the settings call its variable", async () => {
  const HOME = tempDir({ ".codex/config.toml": 'model_provider = "a"\nmodel_providers.a.env_key = "MINE"\n' });
  const signIn = await find("codex", {}, { HOME, MINE: "made-up-secret" });
  expect(signInSecrets(signIn, { MINE: "made-up-secret" })).toContain("made-up-secret");
});

describe("Claude's read-only session", () => {
  it("gets the settings that sign in, and no variable that loads anything", async () => {
    const env = { ANTHROPIC_BASE_URL: "u", VAULT_ADDR: "v", CLAUDE_CODE_CLIENT_CERT: "c" };
    const loading = { CLAUDE_CODE_PLUGIN_DIRS: "p", CLAUDE_CONFIG_DIR: "d", NODE_OPTIONS: "n" };
    const settings = { apiKeyHelper: "h", hooks: {}, permissions: {}, enabledPlugins: {}, env: { ...env, ...loading } };
    const { session } = await find("claude", { ".claude/settings.json": JSON.stringify(settings) });
    expect(session).toEqual({ settings: { apiKeyHelper: "h" }, env });
  });

  it("is refused if the settings cannot be parsed, without quoting them", async () => {
    const files = { ".claude/settings.json": '{ "env": { "ANTHROPIC_API_KEY": secret' };
    await expect(find("claude", files)).rejects.toThrow(
      /settings\.json says how claude-code signs in, and cannot be parsed\. Mend or remove it\.$/,
    );
    expect((await find("claude", files, {}, false)).way).toBeUndefined();
  });
});

describe("in the sandbox", () => {
  beforeEach((context) => needs(context, hasBubblewrap(), "bubblewrap"));
  afterEach(() => void vi.unstubAllEnvs());

  const run = async (command: string, files: Strings, backend: Partial<AcpBackendOptions> = {}) => {
    const env = { HOME: tempDir(files, "/var/tmp"), PI_CODING_AGENT_DIR: undefined, ...backend.env };
    const session = await childSession({ agent: { ...CHILD, preset: "pi" }, allowUnsandboxed: false, ...backend, env });
    return (await play(session, `shell (${command.replace("~", env.HOME)}) 2>/dev/null`)).output;
  };
  const STORE = { ".aws/credentials": "stored\n" };
  const BEDROCK = { ...STORE, ".pi/agent/settings.json": '{ "defaultProvider": "amazon-bedrock" }' };

  it.each([
    ["is set to use it", BEDROCK, {}, "stored\n[REDACTED]\n"],
    ["is not", STORE, {}, "\n"],
    ["has inheritSignIn off", BEDROCK, { inheritSignIn: false }, "\n"],
    ["has the variable removed", BEDROCK, { env: { AWS_SECRET_ACCESS_KEY: undefined } }, "stored\n\n"],
  ])("a cloud's credentials, for an agent that %s", async (_, files, backend, seen) => {
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", "made-up-secret");
    expect(await run("cat ~/.aws/credentials; echo $AWS_SECRET_ACCESS_KEY", files, backend)).toBe(seen);
  });

  it("a cloud's store stays hidden if the session says so", async () => {
    const HOME = tempDir(BEDROCK, "/var/tmp");
    const backend = { env: { HOME }, sandbox: { hidden: [join(HOME, ".aws")] } };
    expect(await run("cat ~/.aws/credentials; echo hidden", {}, backend)).toBe("hidden\n");
  });

  it("a certificate and a rotating token in /tmp can be read, and nothing beside the certificate", async () => {
    const [certificates, tokens] = [
      tempDir({ "ca.pem": "ca\n", other: "other\n" }),
      tempDir({ "v1/token": "token\n" }),
    ];
    symlinkSync("v1/token", join(tokens, "token"));
    const env = { SSL_CERT_FILE: join(certificates, "ca.pem"), AWS_WEB_IDENTITY_TOKEN_FILE: join(tokens, "token") };
    expect(await run(`cat ${certificates}/* $AWS_WEB_IDENTITY_TOKEN_FILE`, BEDROCK, { env })).toBe("ca\ntoken\n");
  });
});
