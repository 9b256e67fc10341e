import { onTestFinished } from "vitest";
import type { EmbedderTool } from "../../../src/domain/session/tools.ts";
import { createAgentSession, createMemoryTranscriptStore, resumeAgentSession } from "../../../src/index.ts";
import { nativeBackend, type NativeBackendOptions } from "../../../src/wiring/native.ts";
import { scriptedModelBackend } from "../../../src/wiring/scriptedModel.ts";
import { collect } from "../events.ts";
import type { ApiName } from "./api.ts";
import { optionsFor } from "./providers.ts";
import { type ModelServerOptions, startModelServer } from "./server.ts";

type SessionOptions = Parameters<typeof createAgentSession>[0];
type Extras = Partial<Omit<SessionOptions, "backend">>;

/** A tool that needs no approval. By default it answers with its input. */
export const tool = (
  name: string,
  run: EmbedderTool<any>["run"] = (input) => ({ content: JSON.stringify(input) }),
): EmbedderTool => ({
  name,
  description: `The ${name} tool`,
  inputSchema: { type: "object" },
  approval: "never",
  run,
});

/** A session that is closed when the test ends. `resume` closes it and opens it again from its transcript. */
export async function openSession(backend: SessionOptions["backend"], extras: Extras = {}) {
  const options = {
    profile: "none",
    tools: [tool("echo")],
    transcriptStore: createMemoryTranscriptStore(),
    ...extras,
  } as const;
  const handle = {
    session: await createAgentSession({ ...options, backend }),
    send: (text = "Go", onEvent?: Parameters<typeof collect>[1]) => collect(handle.session.send(text), onEvent),
    resume: async (next = backend) => {
      await handle.session.close();
      handle.session = await resumeAgentSession(handle.session.id, { ...options, backend: next });
    },
  };
  onTestFinished(() => handle.session.close());
  return handle;
}

/** A native session on the in-process scripted model. */
export async function scriptedSession(
  steps: Parameters<typeof scriptedModelBackend>[0],
  options?: Parameters<typeof scriptedModelBackend>[1],
  extras?: Extras,
) {
  const backend = scriptedModelBackend(steps, { retry: { baseDelayMs: 1 }, ...options });
  return Object.assign(await openSession(backend, extras), { requests: backend.requests });
}

/** A strict scripted server that is closed when the test ends. */
export async function strictServer(options?: ModelServerOptions) {
  const server = await startModelServer({ strict: true, ...options });
  onTestFinished(() => server.close());
  return server;
}

/** A native session that reaches a strict scripted server through the real client for `api`. */
export async function providerSession(api: ApiName, options?: Partial<NativeBackendOptions>, extras?: Extras) {
  const server = await strictServer();
  return Object.assign(await openSession(nativeBackend({ ...optionsFor(api, server.url), ...options }), extras), {
    server,
  });
}

/** A native session on a chat-completions server of the user's own, which may refuse more than the usual. */
export async function localSession(
  { refuses, ...options }: Partial<NativeBackendOptions> & Pick<ModelServerOptions, "refuses"> = {},
  extras?: Extras,
) {
  const server = await strictServer({ refuses });
  const catalogOverrides = [{ provider: "local", baseUrl: `${server.url}/v1` }];
  const backend = nativeBackend({ model: "local/small", catalogOverrides, retry: { baseDelayMs: 1 }, ...options });
  return Object.assign(await openSession(backend, extras), { server });
}

/** A picture of one pixel, as base64. */
export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** The tool `echo`, with a schema of its own. */
export const echoWith = (inputSchema: EmbedderTool["inputSchema"], approval: EmbedderTool["approval"] = "never") =>
  Object.assign(tool("echo"), { inputSchema, approval });
