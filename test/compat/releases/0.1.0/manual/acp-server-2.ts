import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { AcpBackend, FileStore, NodeHost } from "turnwise/effect";
import { AcpServer } from "turnwise/server";

export const main = AcpServer.serve({
  backend: ({ mcpServers }) => AcpBackend.layer({ agent: "claude", mcpServers }),
  profile: "ask",
}).pipe(Effect.provide(Layer.merge(FileStore.layer("/var/lib/reviewer"), NodeHost.layer)));
