import * as Effect from "effect/Effect";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { splitModel } from "../../domain/model/model.ts";
import type { CatalogOverride, ModelFacts, ProviderApi } from "./options.ts";
import { models } from "./prices.gen.ts";

/** A model, and where to reach it. */
export interface CatalogEntry extends ModelFacts {
  readonly provider: string;
  readonly id: string;
  readonly api: ProviderApi;
  readonly baseUrl: string;
  /** With their names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** A compatible server of one's own often takes no key. */
  readonly needsKey: boolean;
}

/** The providers that need no `catalogOverrides`. */
export const PROVIDERS: ReadonlyMap<string, Pick<CatalogEntry, "api" | "baseUrl">> = new Map([
  ["anthropic", { api: "anthropic", baseUrl: "https://api.anthropic.com/v1" }],
  ["google", { api: "google", baseUrl: "https://generativelanguage.googleapis.com/v1beta" }],
  ["openai", { api: "openai", baseUrl: "https://api.openai.com/v1" }],
  ["openrouter", { api: "openai-compatible", baseUrl: "https://openrouter.ai/api/v1" }],
]);

/** The last value that `sources` give for a field. */
const latest = <A, K extends keyof A>(sources: ReadonlyArray<A | undefined>, key: K) =>
  sources.findLast((source) => source?.[key] !== undefined)?.[key];

/** Looks up `provider/model`. A model that nobody lists is still usable, without a price or a context window. */
export const lookUp = (
  name: string,
  overrides: ReadonlyArray<CatalogOverride>,
): Effect.Effect<CatalogEntry, InvalidOptionsError> => {
  const { provider, id } = splitModel(name);
  const own = overrides.filter((override) => override.provider === provider);
  const builtIn = PROVIDERS.get(provider);
  const baseUrl = latest(own, "baseUrl") ?? builtIn?.baseUrl;
  if (baseUrl === undefined) {
    return Effect.fail(
      new InvalidOptionsError({
        message: `Unknown provider "${provider}" in model "${name}". Use one of ${[...PROVIDERS.keys()].join(", ")}, or give its baseUrl in catalogOverrides.`,
      }),
    );
  }
  const api = latest(own, "api") ?? builtIn?.api ?? "openai-compatible";
  const facts = [models[name], ...own.flatMap((override) => override.models ?? []).filter((model) => model.id === id)];
  const headers = Object.fromEntries(
    own.flatMap((override) => Object.entries(override.headers ?? {})).map(([key, value]) => [key.toLowerCase(), value]),
  );
  const signed = Object.keys(headers).some((key) => /^(authorization|(x-(goog-)?)?api-key)$/.test(key));
  return Effect.succeed({
    provider,
    id,
    api,
    baseUrl,
    headers,
    needsKey: !signed && (api !== "openai-compatible" || baseUrl === builtIn?.baseUrl),
    contextWindow: latest(facts, "contextWindow"),
    maxInputTokens: latest(facts, "maxInputTokens"),
    tools: latest(facts, "tools"),
    maxOutputTokens: latest(facts, "maxOutputTokens"),
    image: latest(facts, "image"),
    price: latest(facts, "price"),
  });
};
