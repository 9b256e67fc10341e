/** What it takes to sign in to model providers, for the agents that can use many. */
import type { Cloud, Env, SignIn } from "./Preset.ts";

/** Amazon Bedrock, by the AWS SDK's chain of credentials. */
export const AWS: Cloud = {
  name: "Amazon Bedrock",
  variables: /^AWS_\w+$/,
  stores: (env) => ["~/.aws", env.AWS_SHARED_CREDENTIALS_FILE],
};

/** Vertex AI, by Google's application default credentials. */
export const GOOGLE: Cloud = {
  name: "Vertex AI",
  variables: /^(GOOGLE_\w+|GCLOUD_PROJECT|CLOUD_ML_REGION|CLOUDSDK_CONFIG|VERTEX_(LOCATION|REGION_\w+))$/,
  stores: (env) => ["~/.config/gcloud", env.CLOUDSDK_CONFIG],
};

/** Microsoft Foundry and Azure OpenAI, by a key or by Entra ID. */
export const AZURE: Cloud = {
  name: "Azure",
  variables:
    /^(AZURE_((OPENAI|COGNITIVE_SERVICES|CLIENT)_\w+|API_KEY|RESOURCE_NAME|TENANT_ID|AUTHORITY_HOST|FEDERATED_TOKEN_FILE|CONFIG_DIR)|IDENTITY_(ENDPOINT|HEADER))$/,
  stores: (env) =>
    firstSet(env, "ANTHROPIC_FOUNDRY_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_CLIENT_SECRET")
      ? []
      : ["~/.azure"],
};

/** A cloud behind a gateway, for which the agent needs only to know where its models are. */
export const withoutCredentials = ({ name }: Cloud): Cloud => ({
  name,
  variables: /^(AWS_(DEFAULT_)?REGION|CLOUD_ML_REGION|VERTEX_REGION_\w+)$/,
  stores: () => [],
});

/** How `doctor` words a login that was made with the agent's own CLI. */
export const OWN_LOGIN = "its own login";

/** The first of these variables that has a value. */
export const firstSet = (env: Env, ...names: ReadonlyArray<string>): string | undefined =>
  names.find((name) => env[name]?.trim());

/** How `doctor` words a key in a variable. */
export const keyIn = (variable: string | undefined): string | undefined => variable && `key in ${variable}`;

/** The variables that `settings` refer to. The first group of `reference` is a name. */
export const namedIn = (settings: unknown, reference = /\$\{?([A-Za-z_]\w*)/g): ReadonlyArray<string> =>
  Array.from(JSON.stringify(settings ?? null).matchAll(reference), ([, name = ""]) => name);

/** Keys that are good for nothing but a model. */
const MODEL_KEY = new RegExp(
  `^(${[
    "ANTHROPIC|OPENAI|GEMINI|GOOGLE_GENERATIVE_AI|OPENROUTER|OPENCODE|AI_GATEWAY|GROQ|MISTRAL|XAI|DEEPSEEK|CEREBRAS",
    "FIREWORKS|TOGETHER|BASETEN|NVIDIA|META|RADIUS|ANT_LING|KIMI|MOONSHOT|(ZAI|MINIMAX|XIAOMI|QWEN_TOKEN_PLAN)(_\\w+)?",
  ].join("|")})_API_KEY$`,
);

const CLOUDS: ReadonlyArray<readonly [RegExp, Cloud]> = [
  [/^amazon-bedrock/, AWS],
  [/^google-vertex/, GOOGLE],
  [/^azure/, AZURE],
];

/** The variables of the providers that do not call theirs `<PROVIDER>_API_KEY`. */
const IRREGULAR: ReadonlyArray<readonly [RegExp, RegExp]> = [
  [/^anthropic$/, /^ANTHROPIC_\w+$/],
  [/^cloudflare/, /^CLOUDFLARE_(API_KEY|API_TOKEN|ACCOUNT_ID|GATEWAY_ID)$/],
  [/^github-copilot/, /^COPILOT_GITHUB_TOKEN$/],
  [/^gitlab$/, /^GITLAB_(TOKEN|INSTANCE_URL)$/],
  [/^huggingface$/, /^HF_TOKEN$/],
  [/^alibaba/, /^DASHSCOPE_API_KEY$/],
];

/**
 * Signs in to whichever of many providers has a key. A credential that opens more than a model, such as a cloud's, is
 * passed on only for a provider that is `chosen`, or if the agent's settings have `named` its variable.
 */
export const anyProvider = (
  env: Env,
  found: {
    /** Provider ids, or models as `provider/model`. */
    readonly chosen: ReadonlyArray<unknown>;
    readonly named: ReadonlyArray<string>;
    /** A way that the agent's files show. */
    readonly stored: string | undefined;
    /** What it does with no key and no chosen provider. */
    readonly otherwise?: string;
  },
): SignIn => {
  const ids = found.chosen.flatMap((id) => (typeof id === "string" ? id.split("/", 1) : []));
  const ofChosen = <A>(table: ReadonlyArray<readonly [RegExp, A]>) =>
    table.flatMap(([pattern, entry]) => (ids.some((id) => pattern.test(id)) ? [entry] : []));
  const [clouds, irregular] = [ofChosen(CLOUDS), ofChosen(IRREGULAR)];
  const regular = ids.map((id) => `${id.toUpperCase().replace(/\W/g, "_")}_API_KEY`);
  const variables = Object.keys(env).filter(
    (name) =>
      MODEL_KEY.test(name) ||
      /^(ANTHROPIC|OPENAI)_BASE_URL$/.test(name) ||
      [...regular, ...found.named].includes(name) ||
      irregular.some((pattern) => pattern.test(name)),
  );
  const key = firstSet(env, ...variables.filter((name) => /KEY|TOKEN/.test(name)));
  return {
    way: found.stored ?? clouds[0]?.name ?? keyIn(key) ?? (ids.length === 0 ? found.otherwise : undefined),
    variables,
    clouds,
  };
};
