import * as Predicate from "effect/Predicate";

/** What lies at a path in a provider's JSON, if anything does. */
export const at = (json: unknown, ...path: ReadonlyArray<string | number>): unknown =>
  path.reduce((value, key) => (Predicate.hasProperty(value, key) ? value[key] : undefined), json);

/** The amount at a path, if there is one that is not negative. */
export const amountAt = (json: unknown, ...path: ReadonlyArray<string>): number | undefined => {
  const value = at(json, ...path);
  return Predicate.isNumber(value) && value >= 0 && value <= Number.MAX_SAFE_INTEGER ? value : undefined;
};
