import * as Layer from "effect/Layer";
import { ScriptedModel, type ScriptedModelOptions, type ScriptedModelStep } from "../adapters/memory/ScriptedModel.ts";
import type { LoopOptions } from "../adapters/native/options.ts";
import type { ModelRequest } from "../ports/Model.ts";
import { nativeBackend } from "./native.ts";

export {
  type ScriptedCall,
  ScriptedModel,
  type ScriptedModelLayer,
  type ScriptedModelOptions,
  type ScriptedModelStep,
  type ScriptedReply,
} from "../adapters/memory/ScriptedModel.ts";

/**
 * The real native backend, tools and sandbox included, on a scripted model. `requests` is what the model was sent.
 *
 * @example
 * ```ts
 * import { createAgentSession, createMemoryTranscriptStore } from "turnwise";
 * import { scriptedModelBackend } from "turnwise/testing";
 *
 * const backend = scriptedModelBackend(["Hello."]);
 * const transcriptStore = createMemoryTranscriptStore();
 * await using session = await createAgentSession({ backend, transcriptStore, profile: "none" });
 * console.log((await session.run("Hi")).answer, backend.requests.length); // => Hello. 1
 * ```
 */
export const scriptedModelBackend = (
  steps: ReadonlyArray<ScriptedModelStep>,
  { contextWindow, price, model = "scripted/model", ...options }: Partial<LoopOptions> & ScriptedModelOptions = {},
): ReturnType<typeof nativeBackend> & { readonly requests: ReadonlyArray<ModelRequest> } => {
  const scripted = ScriptedModel.layer(steps, { contextWindow, price });
  return Object.assign(Layer.provide(nativeBackend({ ...options, model }), scripted), { requests: scripted.requests });
};
