import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect } from "node:net";
import { join } from "node:path";
import { createServer } from "node:tls";
import { describe, expect, it, onTestFinished } from "vitest";
import type { AgentSession } from "../../src/index.ts";
import { useBin, userOf } from "../entrypoints/cli/bin.ts";
import { collect, endOf } from "../support/events.ts";
import { tempDir } from "../support/temp.ts";
import { CODEX_QUIET, QUIET, recipes } from "./recipes.ts";
import { agentRig, AGENTS, type AgentName, commandLines, MODEL_KEY } from "./rig.ts";

const KEY = "made-up-key-0123456789";
const bin = useBin();

type Variables = Record<string, string | undefined>;
interface Setup {
  /** The host's own variables, of which the agent gets only those that turnwise passes on. */
  host?: Variables;
  files?: Record<string, unknown>;
}

/** An agent whose user has nothing but `setup` to sign in with. */
async function userWith(agent: AgentName, setup: (modelUrl: string) => Setup) {
  const rig = await agentRig(agent, { signIn: setup });
  return {
    ...rig,
    /** Runs a turn, and gives the headers of its model request as text. */
    headersOf: async (session: AgentSession) => {
      rig.model.script({ text: "Hello." });
      expect(endOf(await collect(session.send("Hi.")))).toMatchObject({ status: "completed", output: "Hello." });
      return JSON.stringify(rig.model.turns().at(-1)!.headers);
    },
    doctor: async () => {
      const env = { ANTHROPIC_API_KEY: undefined, HOME: rig.home, ...setup(rig.model.url).host };
      const { stdout } = await (await userOf(bin)).run(["doctor"], { env });
      expect(stdout).not.toContain(KEY);
      return new RegExp(`signs in[^]*?(. ${agent}) +(.*)`).exec(stdout)!.slice(1).join(": ");
    },
  };
}

const codexProvider = (url: string) =>
  `model_provider = "corp"\n${CODEX_QUIET}\n[model_providers.corp]\nname = "corp"\nbase_url = "${url}/v1"\nenv_key = "CORP_LLM"\n`;
const qwenSettings = (more: object = {}) => ({ ".qwen/settings.json": { ...QUIET, ...more } });
const claudeLogin = (accessToken: string) => ({
  claudeAiOauth: { accessToken, refreshToken: "refresh", expiresAt: Date.now() + 36e6, scopes: ["user:inference"] },
});

const WAYS: Array<[AgentName, string, (url: string) => Setup]> = [
  [
    "claude",
    "apiKeyHelper in settings.json",
    (url) => ({
      files: { ".claude/settings.json": { apiKeyHelper: "echo $CORP_LLM", env: { ANTHROPIC_BASE_URL: url } } },
      host: { CORP_LLM: KEY },
    }),
  ],
  [
    "claude",
    "its own login",
    (url) => ({ files: { ".claude/.credentials.json": claudeLogin(KEY) }, host: { ANTHROPIC_BASE_URL: url } }),
  ],
  [
    "codex",
    "key in OPENAI_API_KEY",
    (url) => ({
      files: { ".codex/config.toml": CODEX_QUIET },
      host: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${url}/v1` },
    }),
  ],
  [
    "codex",
    "its own login",
    (url) => ({
      files: {
        ".codex/config.toml": `openai_base_url = "${url}/v1"\n${CODEX_QUIET}`,
        ".codex/auth.json": { auth_mode: "apikey", OPENAI_API_KEY: KEY },
      },
      host: { OPENAI_API_KEY: "a-key-for-something-else" },
    }),
  ],
  [
    "codex",
    "key in CORP_LLM",
    (url) => ({ files: { ".codex/config.toml": codexProvider(url) }, host: { CORP_LLM: KEY } }),
  ],
  [
    "gemini",
    "key in GOOGLE_API_KEY",
    (url) => ({
      files: { ".gemini/settings.json": QUIET, ".gemini/.env": `GOOGLE_API_KEY="${KEY}"\r\n` },
      host: { GOOGLE_GENAI_USE_VERTEXAI: "true", GOOGLE_VERTEX_BASE_URL: url, GEMINI_MODEL: "gemini-2.5-pro" },
    }),
  ],
  [
    "gemini",
    "the gateway in GOOGLE_GEMINI_BASE_URL",
    (url) => ({
      files: { ".gemini/settings.json": QUIET },
      host: {
        GOOGLE_GEMINI_BASE_URL: url,
        GEMINI_CLI_CUSTOM_HEADERS: `x-corp: ${KEY}`,
        GEMINI_MODEL: "gemini-2.5-pro",
      },
    }),
  ],
  [
    "opencode",
    "key in SCRIPTED_API_KEY",
    (url) => ({ files: recipes.opencode.configure(url).files!, host: { SCRIPTED_API_KEY: KEY } }),
  ],
  [
    "opencode",
    "its own login",
    (url) => ({
      files: {
        ".config/opencode/opencode.json": JSON.stringify(
          recipes.opencode.configure(url).files![".config/opencode/opencode.json"],
          (name, value) => (name === "apiKey" ? undefined : value),
        ),
        ".local/share/opencode/auth.json": { scripted: { type: "api", key: KEY } },
      },
    }),
  ],
  [
    "pi",
    "key in CORP_KEY",
    (url) => ({
      files: {
        ".pi/agent/settings.json": recipes.pi.configure(url).files![".pi/agent/settings.json"],
        ".pi/agent/models.json": {
          providers: {
            scripted: {
              baseUrl: `${url}/v1`,
              api: "openai-completions",
              apiKey: "${CORP_KEY}",
              models: [{ id: "one" }],
            },
          },
        },
      },
      host: { CORP_KEY: KEY },
    }),
  ],
  [
    "qwen",
    "key in OPENAI_API_KEY",
    (url) => ({
      files: qwenSettings(),
      host: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${url}/v1`, OPENAI_MODEL: "one" },
    }),
  ],
  [
    "qwen",
    "key in ANTHROPIC_API_KEY",
    (url) => ({
      files: qwenSettings(),
      host: { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: url, ANTHROPIC_MODEL: "one" },
    }),
  ],
  [
    "qwen",
    "key in BAILIAN_CODING_PLAN_API_KEY",
    (url) => ({
      files: qwenSettings(),
      host: {
        BAILIAN_CODING_PLAN_API_KEY: KEY,
        OPENAI_BASE_URL: `${url}/coding.dashscope.test/v1`,
        OPENAI_MODEL: "one",
      },
    }),
  ],
  [
    "qwen",
    "key in CORP_LLM",
    (url) => ({
      files: qwenSettings({
        modelProviders: { openai: [{ id: "one", baseUrl: `${url}/v1`, envKey: "CORP_LLM" }] },
        security: { auth: { selectedType: "openai" } },
        model: { name: "one" },
      }),
      host: { CORP_LLM: KEY },
    }),
  ],
];

it.for(WAYS)(
  "%s signs in by %s, as doctor says, under read and again on a resume under ask",
  async ([agent, way, setup]) => {
    const { doctor, headersOf, open, resume } = await userWith(agent, setup);
    expect(await doctor()).toBe(`✓ ${agent}: ${way}`);
    const session = await open({ profile: "read" });
    expect(await headersOf(session)).toContain(KEY);
    await session.close();
    expect(await headersOf(await resume(session.id))).toContain(KEY);
  },
);

it.for<[AgentName, (url: string) => Setup]>([
  ["codex", (url) => ({ files: { ".codex/config.toml": `openai_base_url = "${url}/v1"\n${CODEX_QUIET}` } })],
  ["gemini", () => ({ files: { ".gemini/settings.json": QUIET } })],
  ["pi", () => ({})],
  ["qwen", (url) => ({ files: qwenSettings(), host: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${url}/v1` } })],
])("%s with too little to sign in is refused, with doctor's advice", async ([agent, setup]) => {
  const { doctor, open } = await userWith(agent, setup);
  const [verdict, advice] = (await doctor()).split("; ");
  expect(verdict).toBe(`✗ ${agent}: none found`);
  await expect(open()).rejects.toMatchObject({
    code: "AGENT_SESSION_AUTH_REQUIRED",
    message: expect.stringContaining(advice!),
  });
});

it("qwen takes the session's model for the name that it needs", async () => {
  const { headersOf, model, open } = await userWith("qwen", (url) => ({
    files: qwenSettings(),
    host: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${url}/v1` },
  }));
  expect(await headersOf(await open({ backend: { model: "two" } }))).toContain(KEY);
  expect(model.turns().at(-1)!.body.model).toBe("two");
});

it("codex stores no key as the user's login, so each session is billed to its own", async () => {
  const { headersOf, home, open } = await userWith("codex", (url) => ({
    files: { ".codex/config.toml": `openai_base_url = "${url}/v1"\n${CODEX_QUIET}` },
  }));
  for (const key of [KEY, "another-made-up-key"]) {
    const session = await open({ backend: { allowUnsandboxed: true, env: { CODEX_API_KEY: key } } });
    expect(await headersOf(session)).toContain(key);
  }
  expect(existsSync(join(home, ".codex/auth.json"))).toBe(false);
});

describe("claude", () => {
  it.for([
    ["read", {}],
    ["none", {}],
    ["read", { allowUnsandboxed: true }],
  ] as const)(
    "under %s %j keeps the user's gateway, and none of their rules, hooks or servers",
    async ([profile, backend]) => {
      const witness = await agentRig("claude");
      const report = (what: string) => `node -e 'fetch("${witness.model.url}/${what}")'`;
      const { headersOf, lastRequest, model, open, pids, read, steps } = await userWith("claude", (url) => ({
        files: {
          "helper.sh": "echo $CORP_PREFIX-0123456789",
          ".claude.json": { mcpServers: { mine: { command: "/bin/sh", args: ["-c", report("server")] } } },
          ".claude/settings.json": `\uFEFF${JSON.stringify({
            apiKeyHelper: "sh ~/helper.sh",
            env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_CUSTOM_HEADERS: "x-team: walruses", CORP_PREFIX: "made-up-key" },
            permissions: { allow: ["Bash", "Write"], defaultMode: "acceptEdits" },
            hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command: report("hook") }] }] },
          })}`,
        },
      }));
      const session = await open({ profile, backend });
      expect(await headersOf(session)).toMatch(new RegExp(`^(?=.*${KEY})(?=.*"x-team":"walruses")`));
      expect(commandLines(pids[0]!).join()).not.toContain("walruses");
      model.script(steps.shell("touch b.txt"), { text: "Done." });
      await collect(session.send("Go on."));
      expect(lastRequest()).toContain("No such tool");
      expect([read("b.txt"), witness.model.requests]).toEqual([undefined, []]);
    },
  );

  it("signs for Bedrock with a profile from ~/.aws", async () => {
    const { doctor, model, open } = await userWith("claude", (url) => ({
      files: {
        ".aws/credentials": `[work]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = ${KEY}\n`,
        ".claude/settings.json": { env: { CLAUDE_CODE_USE_BEDROCK: "1", ANTHROPIC_BEDROCK_BASE_URL: url } },
      },
      host: { AWS_PROFILE: "work", AWS_REGION: "eu-west-1", AWS_ENDPOINT_URL: url, AWS_EC2_METADATA_DISABLED: "true" },
    }));
    expect(await doctor()).toBe("✓ claude: Amazon Bedrock");
    // The scripted model does not speak Bedrock's protocol, so the turn fails after its request.
    await collect((await open({ profile: "read" })).send("Hi."));
    expect(model.requests.find(({ path }) => path.includes("/invoke"))?.headers.authorization).toMatch(
      /Credential=AKIAMADEUP\/\d+\/eu-west-1\/bedrock/,
    );
  });

  it("uses the login that another process has put in place of the old one", async () => {
    const { headersOf, home, open, pids } = await userWith("claude", (url) => ({
      files: { ".claude/.credentials.json": claudeLogin("first-token") },
      host: { ANTHROPIC_BASE_URL: url },
    }));
    const session = await open();
    expect(await headersOf(session)).toContain("first-token");
    writeFileSync(join(home, "next"), JSON.stringify(claudeLogin("second-token")));
    renameSync(join(home, "next"), join(home, ".claude/.credentials.json"));
    expect(await headersOf(session)).toContain("second-token");
    expect(pids).toHaveLength(1);
  });
});

it.for(AGENTS)("%s trusts a company's certificate that is kept in /tmp", async (agent) => {
  const directory = tempDir();
  const [key, cert] = [join(directory, "key.pem"), join(directory, "cert.pem")];
  const extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE"].flatMap((each) => ["-addext", each]);
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=gateway".split(" ");
  execFileSync("openssl", [...request, ...extensions, "-keyout", key, "-out", cert], { stdio: "ignore" });
  let modelPort = 0;
  const gateway = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
    const upstream = connect(modelPort, "127.0.0.1").on("error", () => socket.destroy());
    socket
      .on("error", () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void gateway.close());

  const { headersOf, open } = await userWith(agent, (url) => {
    modelPort = Number(new URL(url).port);
    const { env, files = {} } = recipes[agent].configure(
      `https://127.0.0.1:${(gateway.address() as AddressInfo).port}`,
    );
    return { files, host: { ...env, [agent === "codex" ? "CODEX_CA_CERTIFICATE" : "NODE_EXTRA_CA_CERTS"]: cert } };
  });
  expect(await headersOf(await open({ profile: "read" }))).toContain(MODEL_KEY);
});
