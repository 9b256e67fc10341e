import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import * as Schema from "effect/Schema";

/** A program's whole environment. */
export type Environment = Readonly<Record<string, string>>;

/** The `env` option of a backend: variables to set, and with `undefined`, to remove. */
export const EnvOption = Schema.Record(Schema.String, Schema.UndefinedOr(Schema.String));
export type EnvOption = typeof EnvOption.Type;

/** Sets `given` over `base`. Windows ignores the case of a name, and would otherwise get both `Path` and `PATH`. */
export const setOver = (base: Environment, given: EnvOption, platform: string): Environment => {
  const replaced = new Set(platform === "win32" ? Object.keys(given).map((name) => name.toUpperCase()) : []);
  const kept = Record.filter(base, (_, name) => !replaced.has(name.toUpperCase()));
  return Record.filter({ ...kept, ...given }, Predicate.isString);
};
