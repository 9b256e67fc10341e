import * as Layer from "effect/Layer";
import { ClusterHub } from "turnwise/cluster";
import { AcpBackend, NodeHost, Sessions } from "turnwise/effect";
import { HttpServer } from "turnwise/server";
import { PostgresStore } from "turnwise/sql";

declare const url: string, token: string;

export const Runner = HttpServer.layer({ port: 4000, token }).pipe(
  Layer.provide(
    ClusterHub.layer({ url, address: "10.0.0.5:4100", session: { profile: "ask", workdir: "/mnt/shared/repo" } }),
  ),
  Layer.provide(Sessions.layer),
  Layer.provide([AcpBackend.layer({ agent: "claude" }), PostgresStore.layer(url)]),
  Layer.provide(NodeHost.layer),
);
