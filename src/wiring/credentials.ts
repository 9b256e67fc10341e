import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import { Credentials } from "../ports/Credentials.ts";

/** The `Credentials` in the context, if there are any. */
export const currentCredentials: Effect.Effect<Credentials["Service"] | undefined> = Effect.map(
  Effect.serviceOption(Credentials),
  Option.getOrUndefined,
);

/** Where these keep their keys. No agent may see that, whichever of them it runs on. */
export const pathsOf = (
  ...all: ReadonlyArray<Credentials["Service"] | undefined>
): Effect.Effect<ReadonlyArray<string>> =>
  Effect.map(Effect.all(all.flatMap((credentials) => credentials?.paths ?? [])), (paths) => paths.flat());
