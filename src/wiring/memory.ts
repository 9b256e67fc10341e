import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Path from "effect/Path";
import type { Files } from "../adapters/memory/fileSystem.ts";
import * as MemoryCheckpoints from "../adapters/memory/MemoryCheckpoints.ts";
import * as MemoryCopies from "../adapters/memory/MemoryCopies.ts";
import * as Memory from "../adapters/memory/MemoryHost.ts";
import * as NodeJsonSchemas from "../adapters/node/NodeJsonSchemas.ts";
import * as MemoryStore from "../adapters/stores/MemoryStore.ts";
import type { AgentBackend } from "../ports/AgentBackend.ts";
import type { TranscriptStore } from "../ports/TranscriptStore.ts";
import { Sessions } from "../services/sessions/Sessions.ts";
import type { HostServices } from "./host.ts";

/** Tells a memory host from any other. */
const InMemory = Context.Reference("turnwise/InMemory", { defaultValue: () => false });

const layerWith = ({ files = {} }: { readonly files?: Files | undefined } = {}): Layer.Layer<HostServices> =>
  Layer.mergeAll(
    MemoryCheckpoints.layer,
    MemoryCopies.layer,
    NodeJsonSchemas.layer,
    Path.layer,
    Layer.succeed(InMemory, true),
  ).pipe(Layer.provideMerge(Memory.layer(files)));

/** A host whose `FileSystem` is in memory, and which runs no programs. `layerWith` takes the files that it starts with. */
export const MemoryHost: {
  readonly layer: Layer.Layer<HostServices>;
  readonly layerWith: (options?: { readonly files?: Files | undefined }) => Layer.Layer<HostServices>;
} = { layer: layerWith(), layerWith };

/** Checkpoints must be of the files that the backend changes, so a memory host that is there already serves. */
const sameHost = Layer.unwrap(
  Effect.map(InMemory, (isProvided) =>
    isProvided ? (Layer.empty as Layer.Layer<never> as Layer.Layer<HostServices>) : MemoryHost.layer,
  ),
);

/** `Sessions` on a memory store, and on the memory host that it is provided or else an empty one. Provide it a backend. */
export const MemorySessions: {
  readonly layer: Layer.Layer<Layer.Success<typeof Sessions.layer> | TranscriptStore, never, AgentBackend>;
} = {
  layer: Sessions.layer.pipe(Layer.provideMerge(MemoryStore.layer), Layer.provide(sameHost)),
};
