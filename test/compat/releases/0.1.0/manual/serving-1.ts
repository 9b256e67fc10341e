import { acpBackend, createFileTranscriptStore } from "turnwise";
import { startHttpServer } from "turnwise/server";

const server = await startHttpServer({
  backend: acpBackend({ agent: "claude" }),
  transcriptStore: createFileTranscriptStore("./sessions"),
  session: { profile: "ask", workdir: "/srv/project" },
  port: 4000,
});
console.log(server.url, server.token);
await server.close();
