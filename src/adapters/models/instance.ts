import type { LanguageModelV4 } from "@ai-sdk/provider";
import type { LanguageModel, ModelSession } from "../../ports/Model.ts";
import { anthropic } from "./apis/anthropic.ts";
import { bedrock } from "./apis/bedrock.ts";
import { compatible } from "./apis/compatible.ts";
import { google } from "./apis/google.ts";
import { openai } from "./apis/openai.ts";
import type { Dialect } from "./dialect.ts";
import { makeGenerate } from "./generate.ts";
import { type ModelFacts, type ModelInstance, type RequestOptions, traitsOf } from "./options.ts";

/** A client of any other kind. Most of them speak chat completions, and routers pass on Anthropic's cache marks. */
const other: Dialect = {
  namespace: "turnwise",
  cacheMark: ({ id }) => (id.includes("claude") ? anthropic.cacheMark() : undefined),
  meter: compatible.meter,
  miscounts: true,
  openModels: true,
};

/** By the name that each of the AI SDK's packages gives its models' `provider`. */
const DIALECTS: ReadonlyArray<readonly [RegExp, Dialect]> = [
  [/(^|\.)anthropic(\.|$)|\.messages$/, anthropic],
  [/^amazon-bedrock$/, bedrock],
  [/^google\.vertex\./, { ...google, namespace: "googleVertex" }],
  [/^google\./, google],
  [/^azure\.responses$/, { ...openai, namespace: "azure" }],
  [/^(openai|bedrock-mantle)\.responses$/, openai],
];

/** Opens a model that the application made with one of the AI SDK's provider packages. */
export const openInstance = (
  instance: ModelInstance,
  facts: ModelFacts,
  { sessionId }: ModelSession,
  { providerOptions, rawReplies }: RequestOptions,
): LanguageModel => {
  const { provider, modelId: id } = instance;
  const dialect = DIALECTS.find(([name]) => name.test(provider))?.[1] ?? other;
  const generate = makeGenerate({ target: { provider, id, sessionId }, dialect, facts, providerOptions, rawReplies });
  // Its own package may have another copy of these types. The options have checked its specification's version.
  const endpoint = { client: () => instance as LanguageModelV4, apiKey: "" };
  return { ...traitsOf(facts), generate: (request, listener) => generate(endpoint, request, listener) };
};
