import type { LanguageModelV4 } from "@ai-sdk/provider";
import { anthropic } from "./apis/anthropic.ts";
import { compatible } from "./apis/compatible.ts";
import { google } from "./apis/google.ts";
import { openai } from "./apis/openai.ts";
import { reasoningDetails } from "./apis/reasoningDetails.ts";
import type { Dialect } from "./dialect.ts";
import type { ProviderApi } from "./options.ts";

/** What a provider's client is made from. All of it is explicit, or the client would read the environment. */
export interface Connection {
  readonly baseURL: string;
  /** Empty for a server that takes none. */
  readonly apiKey: string;
  readonly fetch: typeof fetch;
}

type Connect = (id: string, connection: Connection) => LanguageModelV4;

/** Each API's dialect, and how to load its client. */
export const APIS: Record<ProviderApi, { readonly dialect: Dialect; readonly load: () => Promise<Connect> }> = {
  anthropic: {
    dialect: anthropic,
    load: async () => {
      const { createAnthropic } = await import("@ai-sdk/anthropic");
      return (id, connection) => createAnthropic(connection).languageModel(id);
    },
  },
  google: {
    dialect: google,
    load: async () => {
      const { createGoogle } = await import("@ai-sdk/google");
      return (id, connection) => createGoogle(connection).languageModel(id);
    },
  },
  openai: {
    dialect: openai,
    load: async () => {
      const { createOpenAI } = await import("@ai-sdk/openai");
      return (id, connection) => createOpenAI(connection).responses(id);
    },
  },
  "openai-compatible": {
    dialect: compatible,
    load: async () => {
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
      const name = compatible.namespace;
      const settings = { name, includeUsage: true, metadataExtractor: reasoningDetails(name) };
      return (id, connection) => createOpenAICompatible({ ...connection, ...settings }).chatModel(id);
    },
  },
};
