import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { AcpServer } from "../acp-server/layer.ts";
import { backendOf, modelsOf } from "./backend.ts";
import { choose } from "./choice.ts";
import type { CommonFlags } from "./flags.ts";
import { hostLayer } from "./host.ts";
import { limitsOf, optionsOf } from "./options.ts";
import { storeLayer } from "./store.ts";
import { version } from "./version.ts";

/** `turnwise acp`. */
export const acp = Effect.fnUntraced(function* (flags: CommonFlags) {
  const options = yield* optionsOf(flags);
  const choice = yield* choose(options);
  const backend = yield* backendOf(options, choice);
  yield* AcpServer.serve({
    ...limitsOf(options),
    backend: (session, client) => backend({ ...session, ...client }),
    root: flags.workdir,
    models: modelsOf(choice),
    agentInfo: { name: "turnwise", version },
  }).pipe(Effect.provide(Layer.merge(storeLayer(options.store), hostLayer)));
});
