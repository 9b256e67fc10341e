import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { AgentBackend } from "../../ports/AgentBackend.ts";

const MISSING = "The server has no backend, and its `session` gave none.";

/** What to provide to `Sessions.layer` in a server whose sessions all bring their own backend. */
export const NoBackend: { readonly layer: Layer.Layer<AgentBackend> } = {
  layer: Layer.succeed(AgentBackend, { kind: "a server with no backend", open: () => Effect.die(new Error(MISSING)) }),
};
