import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { Price } from "../../domain/spend/cost.ts";
import { callback } from "../../domain/validation.ts";
import type { LanguageModel } from "../../ports/Model.ts";
import { at } from "../../domain/json.ts";

const Tokens = Schema.Int.check(Schema.isGreaterThan(0));

const BaseUrl = Schema.String.check(
  Schema.makeFilter((text) => {
    const url = URL.parse(text);
    // fetch refuses a URL with a password, in an error that prints it.
    const usable = url !== null && /^https?:$/.test(url.protocol) && url.username + url.password === "";
    return usable || "Expected an http or https URL without a user name or password";
  }),
);

/** The HTTP API that a provider speaks. `openai` is Responses, and `openai-compatible` is chat completions. */
export const ProviderApi = Schema.Literals(["anthropic", "openai", "openai-compatible", "google"]);
export type ProviderApi = typeof ProviderApi.Type;

/** What the catalog knows about a model. */
export const ModelFacts = Schema.Struct({
  contextWindow: Schema.optional(Tokens),
  /** The limit on a prompt, where it is below the window. */
  maxInputTokens: Schema.optional(Tokens),
  /** The limit on one reply. Omitted, it is the provider's own. */
  maxOutputTokens: Schema.optional(Tokens),
  /** Whether it takes images. An unknown model is assumed to. */
  image: Schema.optional(Schema.Boolean),
  /** `text` describes tools in the prompt, for a server that takes none or ignores them. */
  tools: Schema.optional(Schema.Literals(["native", "text"])),
  price: Schema.optional(Price),
});
export type ModelFacts = typeof ModelFacts.Type;

/** What the loop needs to know of those facts. */
export const traitsOf = ({
  contextWindow,
  maxInputTokens,
  price,
  image = true,
}: ModelFacts): Omit<LanguageModel, "generate"> => ({ contextWindow, maxInputTokens, price, image });

// fetch refuses anything else, in an error that prints the value.
const Headers = Schema.Record(Schema.String, Schema.String).check(
  Schema.makeFilter((headers) => {
    const [name] =
      Object.entries(headers).find(([key, value]) => !/^[\w!#$%&'*+.^`|~-]+$/.test(key) || /[^\t -~]/.test(value)) ??
      [];
    return (
      name === undefined ||
      `The header ${JSON.stringify(name)} has a line break or another character that a header cannot carry`
    );
  }),
);

/** Adds a provider, or changes what the catalog says about one. A later entry wins, field by field. */
export const CatalogOverride = Schema.Struct({
  provider: Schema.NonEmptyString,
  /** `openai-compatible` for a provider that is not built in. */
  api: Schema.optional(ProviderApi),
  /** With the version segment, such as `http://localhost:8000/v1`. */
  baseUrl: Schema.optional(BaseUrl),
  /** Sent with each request. One that carries a key stands in for `credentials`. */
  headers: Schema.optional(Headers),
  models: Schema.optional(Schema.Array(Schema.Struct({ id: Schema.NonEmptyString, ...ModelFacts.fields }))),
});
export type CatalogOverride = typeof CatalogOverride.Type;

/** A language model from one of the AI SDK's provider packages, such as `bedrock("...")`. */
export interface ModelInstance {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<unknown>;
}

const isInstance = (value: unknown): value is ModelInstance =>
  Predicate.isFunction(at(value, "doStream")) &&
  [at(value, "provider"), at(value, "modelId")].every(Predicate.isString);

export const ModelInstance = Schema.declare(isInstance, { expected: "a language model of the AI SDK" }).check(
  Schema.makeFilter(
    ({ specificationVersion: version }) =>
      version === "v4" ||
      `This model follows the AI SDK's specification ${version}. Use its package's release for AI SDK 7, which follows v4`,
  ),
);

/** The `provider/model` under which a session knows an instance. */
export const nameOf = ({ provider, modelId }: ModelInstance): string =>
  `${provider.replace(/[^\w.-]/g, "_") || "_"}/${modelId.replace(/[\s\p{C}[\]]/gu, "_") || "_"}`;

/** The native backend's options that apply to the requests of every model. */
export const RequestOptions = Schema.Struct({
  /** The AI SDK's options, by provider. They are laid over turnwise's own, field by field. */
  providerOptions: Schema.optional(
    Schema.Record(Schema.String, Schema.Record(Schema.String, Schema.UndefinedOr(Schema.MutableJson))),
  ),
  /** Makes the requests to models that are given by name, in place of the global `fetch` and the proxy variables. */
  fetch: Schema.optional(callback<typeof fetch>()),
});
export type RequestOptions = typeof RequestOptions.Type & { readonly rawReplies?: boolean | undefined };
