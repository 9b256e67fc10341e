import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { InvalidOptionsError, PathDeniedError } from "../../domain/errors.ts";
import { normalizePath } from "../../domain/permissions/paths.ts";
import { Workspace } from "../../ports/Workspace.ts";

const message = "The in-memory host has no files. Provide NodeHost.layer for a backend that needs them.";

/** A workspace that takes any workdir on trust and has no files in it. */
export const layer: Layer.Layer<Workspace> = Layer.succeed(Workspace, {
  open: (workdir = "/workdir") => Effect.succeed(normalizePath(workdir)),
  policy: () => new InvalidOptionsError({ message }),
  resolve: () => new PathDeniedError({ message }),
});
