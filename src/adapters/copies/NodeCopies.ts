import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { Copies } from "../../ports/Copies.ts";

const loaded = Effect.promise(() => import("./copies.ts"));

/** Copies on this machine's disk. Their code loads on first use. */
export const layer: Layer.Layer<Copies> = Layer.succeed(Copies, {
  root: (options) => Effect.flatMap(loaded, ({ root }) => root(options)),
  make: (request) => Effect.flatMap(loaded, ({ make }) => make(request)),
  remove: (sessionId, workdir) => Effect.flatMap(loaded, ({ remove }) => remove(sessionId, workdir)),
});
