import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { Workspace } from "../../ports/Workspace.ts";
import { type HostServices, NodeHost } from "../../wiring/host.ts";
import { trustedPaths } from "./places.ts";

// Hiding covers only what exists. Protecting also keeps a missing path from being made, and a link from being turned.
const guarded = Effect.map(Workspace, (workspace): Workspace["Service"] => ({
  ...workspace,
  policy: (request) =>
    workspace.policy({
      ...request,
      hidden: [...request.hidden, ...trustedPaths()],
      protected: [...(request.protected ?? []), ...trustedPaths()],
    }),
}));

/** This machine, with the command line's own files out of every agent's reach. */
export const hostLayer: Layer.Layer<HostServices> = Layer.provideMerge(
  Layer.effect(Workspace, guarded),
  NodeHost.layer,
);
