import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import { isReadOnly } from "../../domain/permissions/profile.ts";
import { Checkpoints } from "../../ports/Checkpoints.ts";
import type { ChangesFlags } from "./flags.ts";
import type { Options } from "./options.ts";
import { configFile } from "./places.ts";

/**
 * Why the options leave checkpoints off, if they do. A session that has some goes on taking them under any profile, since a
 * turn without one stands in the way of undoing those before it.
 */
export const whyUnwanted = (
  { profile, config }: Options,
  flags: ChangesFlags,
  hasSome: boolean,
): string | undefined => {
  if (flags.noCheckpoints) return "--no-checkpoints turns them off.";
  if (config.checkpoints === false) return `${configFile()} turns them off.`;
  return hasSome || !isReadOnly(profile) ? undefined : `The profile "${profile}" changes no files.`;
};

/** Fails, with the reason, where this machine or this directory cannot have checkpoints. */
export const checkAble = Effect.fnUntraced(function* (workdir: string) {
  const checkpoints = Option.getOrThrow(yield* Effect.serviceOption(Checkpoints));
  yield* checkpoints.check(workdir);
  yield* checkpoints.root({});
});
