import * as Layer from "effect/Layer";
import * as MemoryWorkspace from "../adapters/memory/MemoryWorkspace.ts";
import * as NodeJsonSchemas from "../adapters/node/NodeJsonSchemas.ts";
import * as MemoryStore from "../adapters/stores/MemoryStore.ts";
import type { AgentBackend } from "../ports/AgentBackend.ts";
import type { JsonSchemas } from "../ports/JsonSchemas.ts";
import type { TranscriptStore } from "../ports/TranscriptStore.ts";
import type { Workspace } from "../ports/Workspace.ts";
import { Sessions } from "../services/sessions/Sessions.ts";

/** A host with no files and no processes: all that `Sessions` needs for a scripted backend. */
export const MemoryHost: { readonly layer: Layer.Layer<Workspace | JsonSchemas> } = {
  layer: Layer.merge(MemoryWorkspace.layer, NodeJsonSchemas.layer),
};

/** `Sessions` on a memory store and the memory host. Provide it a backend. */
export const MemorySessions: {
  readonly layer: Layer.Layer<Layer.Success<typeof Sessions.layer> | TranscriptStore, never, AgentBackend>;
} = {
  layer: Sessions.layer.pipe(Layer.provideMerge(MemoryStore.layer), Layer.provide(MemoryHost.layer)),
};
