import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { acpBackend, createFileTranscriptStore, nativeBackend } from "turnwise";
import { startHttpServer } from "turnwise/server";
import { demo } from "./demo.mjs";
import { page } from "./page.mjs";

const { values: flags } = parseArgs({
  options: {
    model: { type: "string" },
    agent: { type: "string" },
    workdir: { type: "string", default: "." },
    store: { type: "string", default: join(homedir(), ".turnwise-web-chat") },
    port: { type: "string", default: "4000" },
  },
});

const real = ({ agent, model, workdir, store }) => ({
  backend: agent ? acpBackend({ agent, model }) : nativeBackend({ model, credentials: { kind: "env" } }),
  transcriptStore: createFileTranscriptStore(store),
  session: { profile: "ask", workdir: resolve(workdir) },
});

const server = await startHttpServer({
  ...(flags.agent || flags.model ? real(flags) : demo()),
  port: Number(flags.port),
  fallback: page,
});
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void server.close());

// A browser never sends the fragment, so the token stays out of logs.
console.log(`${server.url}/#token=${encodeURIComponent(server.token)}`);
