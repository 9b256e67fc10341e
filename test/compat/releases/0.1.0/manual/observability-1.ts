import { Layer } from "effect";
import { FetchHttpClient } from "effect/http";
import { OtlpSerialization, OtlpTracer } from "effect/observability";
import { acpBackend, createAgentSession, createMemoryTranscriptStore } from "turnwise";

const services = OtlpTracer.layer({ url: "http://localhost:4318/v1/traces", resource: { serviceName: "my-app" } }).pipe(
  Layer.provide([OtlpSerialization.layerJson, FetchHttpClient.layer]),
);

await using session = await createAgentSession({
  backend: acpBackend({ agent: "claude" }),
  profile: "none",
  transcriptStore: createMemoryTranscriptStore(),
  services,
});
