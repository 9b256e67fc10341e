import type { SharedV4ProviderMetadata, SharedV4ProviderOptions } from "@ai-sdk/provider";
import * as Predicate from "effect/Predicate";
import type { Seal } from "../../domain/model/modelMessage.ts";
import type { Dialect } from "./dialect.ts";

/** Two sets of provider options as one. Where both have a field, the second wins. */
export const mergeOptions = (
  first: SharedV4ProviderOptions,
  second: SharedV4ProviderOptions,
): SharedV4ProviderOptions => ({
  ...first,
  ...Object.fromEntries(
    Object.entries(second).map(([namespace, fields]) => [namespace, { ...first[namespace], ...fields }]),
  ),
});

/** A part's seal, with what more of the part's metadata adds to it. */
export const toSeal = (
  seal: Seal | undefined,
  metadata: SharedV4ProviderMetadata,
  dialect: Dialect,
): Seal | undefined => {
  if (dialect.seal === undefined)
    return { metadata: JSON.stringify(mergeOptions(fromSeal(seal, dialect) ?? {}, metadata)) };
  return dialect.seal.reduce((sealed, [ours, theirs]) => {
    const value = metadata[dialect.namespace]?.[theirs];
    return Predicate.isString(value) ? { ...sealed, [ours]: value } : sealed;
  }, seal);
};

/** The options that give a seal back to the client. */
export const fromSeal = (seal: Seal | undefined, dialect: Dialect): SharedV4ProviderOptions | undefined => {
  if (seal === undefined) return undefined;
  if (dialect.seal === undefined) return seal.metadata === undefined ? undefined : JSON.parse(seal.metadata);
  return { [dialect.namespace]: Object.fromEntries(dialect.seal.map(([ours, theirs]) => [theirs, seal[ours]])) };
};
