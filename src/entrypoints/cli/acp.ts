import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { parseModel, splitModel } from "../../domain/model/model.ts";
import { AcpServer } from "../acp-server/layer.ts";
import { NodeHost } from "../../wiring/host.ts";
import { models } from "../../adapters/models/prices.gen.ts";
import { backendOf } from "./backend.ts";
import type { CommonFlags } from "./flags.ts";
import { budgetOf } from "./open.ts";
import { storeLayer } from "./store.ts";
import { version } from "./version.ts";

/** The given model and the catalog's others of its provider, which the same key reaches. An agent lists its own. */
const modelsOf = ({ agent, model }: CommonFlags): ReadonlyArray<string> | undefined => {
  if (agent !== undefined || model === undefined) return undefined;
  const prefix = `${splitModel(model).provider}/`;
  return [...new Set([parseModel(model).name, ...Object.keys(models).filter((name) => name.startsWith(prefix))])];
};

/** `turnwise acp`. */
export const acp = Effect.fnUntraced(function* (flags: CommonFlags) {
  yield* AcpServer.serve({
    backend: yield* backendOf(flags),
    profile: flags.profile,
    root: flags.workdir,
    budget: budgetOf(flags),
    models: modelsOf(flags),
    agentInfo: { name: "turnwise", version },
  }).pipe(Effect.provide(Layer.merge(storeLayer(flags.store), NodeHost.layer)));
});
