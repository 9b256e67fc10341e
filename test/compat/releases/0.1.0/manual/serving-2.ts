import { createFileTranscriptStore, nativeBackend } from "turnwise";
import { createHttpHandler } from "turnwise/server";

declare function signedInUser(request: Request): Promise<{ id: string } | undefined>;

const agents = await createHttpHandler({
  backend: nativeBackend({ model: "anthropic/claude-sonnet-5-5", credentials: { kind: "env" } }),
  transcriptStore: createFileTranscriptStore("./sessions"),
  authorize: async (request) => (await signedInUser(request))?.id,
  session: ({ owner }) => ({ profile: "ask", workdir: `/srv/checkouts/${owner}`, budget: { maxCostUsd: 5 } }),
  basePath: "/api",
});

export default { fetch: agents.fetch };
