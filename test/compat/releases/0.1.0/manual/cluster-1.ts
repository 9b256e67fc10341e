import { acpBackend } from "turnwise";
import { clusterHub } from "turnwise/cluster";
import { startHttpServer } from "turnwise/server";
import { createPostgresTranscriptStore } from "turnwise/sql";

declare const url: string, token: string;

const server = await startHttpServer({
  hub: clusterHub({ url, address: "10.0.0.5:4100" }),
  transcriptStore: createPostgresTranscriptStore(url),
  backend: acpBackend({ agent: "claude", stateDir: "/mnt/shared/agents" }),
  session: { profile: "ask", workdir: "/mnt/shared/repo" },
  host: "10.0.0.5",
  port: 4000,
  token,
});
process.once("SIGTERM", () => void server.close());
