import * as Layer from "effect/Layer";
import { AcpBackend, FileStore, NodeHost, Sessions } from "turnwise/effect";
import { HttpServer, LocalHub } from "turnwise/server";

declare const token: string;

export const main = HttpServer.layer({ port: 4000, token }).pipe(
  Layer.provide(LocalHub.layer({ session: { profile: "ask", workdir: "/srv/project" } })),
  Layer.provide(Sessions.layer),
  Layer.provide([AcpBackend.layer({ agent: "claude" }), FileStore.layer("./sessions")]),
  Layer.provide(NodeHost.layer),
  Layer.launch,
);
