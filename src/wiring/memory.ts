import * as Layer from "effect/Layer";
import * as Path from "effect/Path";
import type { Files } from "../adapters/memory/fileSystem.ts";
import * as Memory from "../adapters/memory/MemoryHost.ts";
import * as NodeJsonSchemas from "../adapters/node/NodeJsonSchemas.ts";
import * as MemoryStore from "../adapters/stores/MemoryStore.ts";
import type { AgentBackend } from "../ports/AgentBackend.ts";
import type { TranscriptStore } from "../ports/TranscriptStore.ts";
import { Sessions } from "../services/sessions/Sessions.ts";
import type { HostServices } from "./host.ts";

const layerWith = ({ files = {} }: { readonly files?: Files | undefined } = {}): Layer.Layer<HostServices> =>
  Layer.mergeAll(Memory.layer(files), NodeJsonSchemas.layer, Path.layer);

/** A host whose `FileSystem` is in memory, and which runs no programs. `layerWith` takes the files that it starts with. */
export const MemoryHost: {
  readonly layer: Layer.Layer<HostServices>;
  readonly layerWith: (options?: { readonly files?: Files | undefined }) => Layer.Layer<HostServices>;
} = { layer: layerWith(), layerWith };

/** `Sessions` on a memory store and the memory host. Provide it a backend. */
export const MemorySessions: {
  readonly layer: Layer.Layer<Layer.Success<typeof Sessions.layer> | TranscriptStore, never, AgentBackend>;
} = {
  layer: Sessions.layer.pipe(Layer.provideMerge(MemoryStore.layer), Layer.provide(MemoryHost.layer)),
};
