import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { beforeEach, describe, expect, it } from "vitest";
import { Sandbox } from "../../../src/effect.ts";
import {
  acpBackend,
  type AgentSession,
  createMemoryTranscriptStore,
  resumeAgentSession,
  type SandboxOptions,
} from "../../../src/index.ts";
import { SandboxUnavailableError } from "../../../src/domain/errors.ts";
import { acpAgentTool } from "../../../src/steps.ts";
import { scriptedBackend, scriptedModelBackend } from "../../../src/testing.ts";
import { CHILD, childSession, play } from "../../adapters/acp/childAgent.ts";
import { loopbackAgent } from "../../entrypoints/steps/rig.ts";
import { collect, ofType } from "../../support/events.ts";
import { needs } from "../../support/needs.ts";
import { hasBubblewrap } from "../../support/processes.ts";
import { backendOf, closing, scriptedOptions, scriptedSession } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";

const UNSUPPORTED = { code: "AGENT_SESSION_CAPABILITY_UNSUPPORTED", capability: "sandbox" };
const project = () => tempDir({ "a/key": "alpha\n", "a/public/note": "public\n", "b/key": "beta\n", open: "open\n" });
const CAT = "cat a/key a/public/note b/key open 2>/dev/null; true";

const calling = (name: string, input: Record<string, unknown>, sandbox?: SandboxOptions) =>
  scriptedModelBackend([{ tool: { name, input } }, "Done.", { tool: { name, input } }, "Done."], {
    sandbox,
    bashApproval: "raw",
  });
const reader = (sandbox?: SandboxOptions) => calling("Bash", { command: CAT }, sandbox);
const resultOf = async (session: AgentSession) =>
  ofType(await collect(session.send("Go.")), "tool_result")[0]!.preview.trim();

describe("a backend that cannot hold the session's sandbox", () => {
  const unaware = backendOf(() => Effect.void);
  const services = Layer.mock(Sandbox, { check: () => Effect.fail(new SandboxUnavailableError({ message: "None." })) });

  it.each([
    ["a user's own", () => unaware],
    ["an agent behind a transport", () => acpBackend({ agent: loopbackAgent().agent })],
    ["an agent under allowUnsandboxed", () => acpBackend({ agent: CHILD, allowUnsandboxed: true })],
    ["the native one under allowUnsandboxed", () => scriptedModelBackend([], { allowUnsandboxed: true })],
  ])("is refused at the opening and at a hand-off: %s", async (_, backend) => {
    const sandbox = { hidden: [".env"] };
    await expect(scriptedSession([], { backend: backend(), sandbox, services })).rejects.toMatchObject(UNSUPPORTED);
    const session = await scriptedSession([], { sandbox, services });
    await expect(session.handOff(backend())).rejects.toMatchObject(UNSUPPORTED);
    expect(session.backend.kind).toBe("scripted");
  });

  it("takes over from a backend that hid something only under inheritHidden: false", async () => {
    const options = { backend: reader({ hidden: ["a"] }), profile: "none" } as const;
    await expect((await scriptedSession([], options)).handOff(unaware)).rejects.toMatchObject(UNSUPPORTED);
    const session = await scriptedSession([], { ...options, inheritHidden: false });
    await session.handOff(unaware);
    expect(session.backend.kind).toBe("custom");
  });

  it("is refused as a delegate, before it is reached", async () => {
    const fake = loopbackAgent();
    const tools = [acpAgentTool({ agent: fake.agent, name: "help" })];
    const script = [[{ tool: { name: "help", input: { prompt: "Look" } } }]];
    const session = await scriptedSession(script, { tools, sandbox: { hidden: [".env"] } });
    expect([await resultOf(session), fake.opened()]).toEqual([expect.stringMatching(/needs a sandbox/), 0]);
  });
});

describe("in a real sandbox", () => {
  beforeEach((context) => needs(context, hasBubblewrap(), "bubblewrap"));
  const full = () => ({ profile: "full", workdir: project() }) as const;

  it("a native session has the stricter of its own limits and its backend's", async () => {
    const [one, two] = [tempDir(), tempDir()];
    const command = `touch ${one}/x ${two}/x 2>/dev/null; ${CAT}`;
    const backend = calling("Bash", { command }, { hidden: ["b"], writable: [one, two], network: true });
    const sandbox = { hidden: ["a"], writable: [one], network: false };
    const session = await scriptedSession([], { ...full(), backend, sandbox });
    expect(await resultOf(session)).toBe("open");
    expect([existsSync(join(one, "x")), existsSync(join(two, "x"))]).toEqual([true, false]);
    expect(session.backend.enforcement.network).toBe("os");
  });

  it("a backend cannot open what the session hides, under another name either", async () => {
    const options = full();
    symlinkSync("a", join(options.workdir, "link"));
    const backend = calling("Read", { file_path: "a/key" }, { readable: ["link/key"] });
    const session = await scriptedSession([], { ...options, backend, sandbox: { hidden: ["a"] } });
    expect(await resultOf(session)).toMatch(/is hidden from this session/);
  });

  it("an agent is held to the session's limits although it may run unsandboxed", async () => {
    const session = await childSession({ allowUnsandboxed: true }, { ...full(), sandbox: { hidden: ["a", "b"] } });
    expect((await play(session, `shell ${CAT}`)).output).toBe("open\n");
  });

  it("what was hidden stays so through hand-offs, a backend that has no files, and resumes", async () => {
    const options = scriptedOptions([], { ...full(), sessionId: "s" });
    const sandbox = { hidden: ["a"], readable: ["a/public"] };
    const session = await scriptedSession([], { ...options, backend: reader({ hidden: ["b"] }), sandbox });
    await session.handOff(scriptedBackend([]));
    await session.handOff(reader({ readable: ["a/public", "b/key"] }));
    expect(await resultOf(session)).toBe("public\nopen");
    await session.close();

    const resumed = await closing(resumeAgentSession("s", { ...options, backend: reader(), sandbox }));
    expect(await resultOf(resumed)).toBe("public\nopen");
    await resumed.handOff(reader());
    await resumed.close();
    const bare = await closing(resumeAgentSession("s", { ...options, backend: reader() }));
    expect(await resultOf(bare)).toBe("open");
    await bare.close();

    const waived = await closing(resumeAgentSession("s", { ...options, backend: reader(), inheritHidden: false }));
    expect(await resultOf(waived)).toBe("alpha\npublic\nbeta\nopen");
  });

  describe("a delegate", () => {
    const helper = (options: object = {}) => [
      acpAgentTool({
        name: "help",
        agent: CHILD,
        allowUnsandboxed: true,
        env: { HOME: tempDir() },
        stateDir: tempDir(),
        ...options,
      }),
    ];
    const caller = (command: string, hidden: Array<string>) =>
      calling("help", { prompt: `shell ${command}` }, { hidden });

    it("sees nothing that its caller or the caller's backend hides, from another directory too", async () => {
      const options = full();

      const workdir = tempDir({ "a/key": "alpha\n", "b/key": "beta\n", open: "open\n" }, options.workdir);
      const tools = helper({ cwd: "..", sandbox: { readable: [join(workdir, "b/key")] } });
      const backend = caller(`cd ${workdir}; ${CAT}`, ["b"]);
      const session = await scriptedSession([], { ...options, workdir, backend, tools, sandbox: { hidden: ["a"] } });
      expect(JSON.parse(await resultOf(session))).toEqual({ text: "open\n" });
    });

    it("stays within those limits if it is resumed by itself", async () => {
      const transcriptStore = createMemoryTranscriptStore();
      const options = { ...full(), transcriptStore };
      const session = await scriptedSession([], { ...options, backend: caller("true", ["a"]), tools: helper() });
      await resultOf(session);
      const ids = await transcriptStore.list();
      const backend = acpBackend({ agent: CHILD, env: { HOME: tempDir() }, stateDir: tempDir() });
      const delegate = await closing(
        resumeAgentSession(
          ids.find((id) => id !== session.id)!,
          { ...options, backend },
        ),
      );
      expect((await play(delegate, `shell ${CAT}`)).output).toBe("beta\nopen\n");
    });

    it("cannot be put to work inside a hidden directory", async () => {
      const session = await scriptedSession([], {
        ...full(),
        backend: caller("cat note", ["a"]),
        tools: helper({ cwd: "a/public" }),
      });
      expect(await resultOf(session)).toMatch(/hidden from its caller/);
    });

    it("that is kept is not reused once a hand-off has hidden more", async () => {
      const tools = helper({ session: { reuse: "helper", keepAlive: "run" } });
      const session = await scriptedSession([], { ...full(), backend: caller(CAT, ["a"]), tools });
      expect(JSON.parse(await resultOf(session))).toEqual({ text: "beta\nopen\n" });
      await session.handOff(caller(CAT, ["b"]));
      expect(JSON.parse(await resultOf(session))).toEqual({ text: "open\n" });
    });
  });
});
