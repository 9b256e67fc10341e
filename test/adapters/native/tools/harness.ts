import { execFileSync } from "node:child_process";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { onTestFinished, vi } from "vitest";
import type { LoopOptions } from "../../../../src/adapters/native/options.ts";
import {
  type AgentSessionOptions,
  createAgentSession,
  createMemoryTranscriptStore,
  resumeAgentSession,
  type SessionEvent,
} from "../../../../src/index.ts";
import { AgentBackend, type BackendContext } from "../../../../src/ports/AgentBackend.ts";
import {
  type ScriptedCall,
  type ScriptedModelOptions,
  type ScriptedModelStep,
  scriptedModelBackend,
} from "../../../../src/wiring/scriptedModel.ts";
import { collect, ofType } from "../../../support/events.ts";
import { closing } from "../../../support/sessions.ts";
import { tempDir } from "../../../support/temp.ts";

export type Setup = Partial<AgentSessionOptions> & {
  files?: Record<string, string | Uint8Array>;
  native?: Partial<LoopOptions> & ScriptedModelOptions;
  /** Values that the session knows to be secret, as it does its model's key. */
  secrets?: Array<string>;
  /** The id of a session to resume, from `transcriptStore`. */
  resume?: string;
};

const knowing = (secrets: Array<string>) =>
  Layer.effect(
    AgentBackend,
    Effect.gen(function* () {
      const { kind, open } = yield* AgentBackend;
      return { kind, open: (context: BackendContext) => (secrets.forEach(context.addSecret), open(context)) };
    }),
  );

/** A real session, `full` by default, whose model makes whichever call the test gives to `call`. */
export async function withTools({ files, native, secrets, resume, workdir = tempDir(files), ...options }: Setup = {}) {
  let next: ScriptedCall | undefined;
  const step: ScriptedModelStep = () => {
    const tool = next;
    next = undefined;
    return tool ? { tool } : "Done";
  };
  const backend = scriptedModelBackend(Array<ScriptedModelStep>(500).fill(step), {
    allowUnsandboxed: true,
    compaction: false,
    ...native,
  });
  const settings = {
    backend: secrets ? Layer.provide(knowing(secrets), backend) : backend,
    profile: "full" as const,
    workdir,
    transcriptStore: createMemoryTranscriptStore(),
    ...options,
  };
  const session = await closing(resume ? resumeAgentSession(resume, settings) : createAgentSession(settings));

  /** Closes the session and opens it again. */
  async function reopen(changed: Setup = {}) {
    await session.close();
    const { transcriptStore } = settings;
    return withTools({ native, secrets, workdir, ...options, transcriptStore, resume: session.id, ...changed });
  }

  /** What the model is told. `onAsked` runs while an approval waits, which is then given unless it returns a reason. */
  async function call(name: string, input: Record<string, unknown>, onAsked?: (event: SessionEvent) => unknown) {
    next = { name, input };
    const events = await collect(session.send("Go"), async (event) => {
      if (event.type === "question") await onAsked?.(event);
      if (event.type !== "approval_requested" || !event.answerable) return;
      const reason = await onAsked?.(event);
      session.answer(
        event.requestId,
        reason === "no" ? { decision: "deny", reason: "Not today" } : { decision: "allow" },
      );
    });
    const result = backend.requests.at(-1)!.messages.findLast((message) => message.role === "tool");
    const asked = ofType(events, "approval_requested").filter((event) => event.answerable);
    return { content: result?.content ?? "", isError: result?.isError, asked, events };
  }

  /** What the model is sent before it does anything. */
  async function request() {
    await collect(session.send("Hello"));
    return backend.requests.at(-1)!;
  }

  const bash = (command: string) => call("Bash", { command });
  return {
    session,
    workdir,
    call,
    bash,
    request,
    reopen,
    requests: backend.requests,
    at: (name: string) => join(workdir, name),
  };
}

/** Sets a variable of the host for one test. */
export function setEnv(name: string, value: string | undefined) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** A repository with these files committed, and a home directory whose git configuration names a user. */
export function repository(files: Record<string, string>) {
  const home = tempDir({ ".gitconfig": "[user]\nname = Test User\nemail = user@example.com\n" });
  for (const name of Object.keys(process.env)) if (/^(GIT_|XDG_CONFIG_HOME|EMAIL)/.test(name)) setEnv(name, undefined);
  setEnv("HOME", home);
  setEnv("GIT_CONFIG_NOSYSTEM", "1");
  const workdir = tempDir(files);
  const git = (...args: Array<string>) =>
    execFileSync("git", args, { cwd: workdir, encoding: "utf8", stdio: "pipe" }).trimEnd();
  git("init", "--quiet", "--initial-branch=main");
  if (Object.keys(files).length > 0) {
    git("add", ".");
    git("commit", "--quiet", "-m", "First");
  }
  return { workdir, home, git };
}
