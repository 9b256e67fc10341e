import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { type HostRuntime, type HostServices, NodeHost } from "../../wiring/host.ts";

const built = Layer.makeMemoMapUnsafe();

let latest: { runtime: HostRuntime; hidden: string | undefined; layer: Layer.Layer<HostServices> } | undefined;

const share = (host: Layer.Layer<HostServices>): Layer.Layer<HostServices> =>
  Layer.fromBuild((_, scope) =>
    Layer.buildWithMemoMap(host, built, scope).pipe(
      // Nothing else may be memoized there, and one session that gives up must not fail another's build.
      Effect.map(Context.omit(Layer.CurrentMemoMap)),
      Effect.uninterruptible,
    ),
  );

/**
 * `NodeHost`, built once for all the runtimes that ask for the same one and closed with the last of them. Each facade
 * session has a runtime of its own, and would otherwise have its own watchdog process too.
 */
export const sharedHost = (runtime: HostRuntime, hidden: string | undefined): Layer.Layer<HostServices> => {
  if (latest?.runtime !== runtime || latest.hidden !== hidden)
    latest = { runtime, hidden, layer: share(NodeHost.layerWith({ runtime, hidden })) };
  return latest.layer;
};
