import type * as Config from "effect/Config";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Redacted from "effect/Redacted";
import type { AuthRequiredError, CredentialsNotConfiguredError } from "../domain/errors.ts";

/** Why a key may not be readable. */
export type CredentialsError = AuthRequiredError | CredentialsNotConfiguredError;

type Key = string | Redacted.Redacted | undefined;

const redact = (key: Key) => (Redacted.isRedacted(key) ? key : key ? Redacted.make(key) : undefined);

/** Keys that are already in hand, by provider. */
export const fromKeys = (keys: Readonly<Record<string, Key>>): Credentials["Service"] => ({
  get: (provider) => Effect.sync(() => (Object.hasOwn(keys, provider) ? redact(keys[provider]) : undefined)),
});

/** The variables in which a provider's key is looked for, in order. */
export const variablesOf = (provider: string): ReadonlyArray<string> => [
  ...(provider === "google" ? ["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"] : []),
  `${provider.toUpperCase().replace(/\W/g, "_")}_API_KEY`,
];

/** Keys from the variables that `variablesOf` names. */
export const fromEnvironment = (env: Effect.Effect<Readonly<Record<string, Key>>>): Credentials["Service"] => ({
  get: (provider) =>
    Effect.map(env, (variables) =>
      redact(
        variablesOf(provider)
          .map((name) => variables[name])
          .find(Boolean),
      ),
    ),
});

/**
 * Where the native backend gets its API keys, unless it has the `credentials` option. One that is provided around
 * `sessions.create`, `resume` or `handOff` serves that session, in place of the one that the backend's layer was given.
 */
export class Credentials extends Context.Service<
  Credentials,
  {
    /** The provider's key, or `undefined` if this source has none. It is read before every request. */
    readonly get: (provider: string) => Effect.Effect<Redacted.Redacted | undefined, CredentialsError>;
    /** The provider refused its key, so a cached one must be fetched again. */
    readonly invalidate?: ((provider: string) => Effect.Effect<void>) | undefined;
    /** Where keys are kept on this machine. Agents cannot see these paths. */
    readonly paths?: Effect.Effect<ReadonlyArray<string>> | undefined;
  }
>()("turnwise/Credentials") {
  /** These keys, by provider: `Credentials.layer({ anthropic: user.key })`. */
  static readonly layer = (
    keys: Readonly<Record<string, string | Redacted.Redacted | undefined>>,
  ): Layer.Layer<Credentials> => Layer.succeed(Credentials, fromKeys(keys));

  /** Keys that are read once, as the layer is built: `Credentials.layerConfig({ openai: Config.Redacted("LLM_KEY") })`. */
  static readonly layerConfig = (
    keys: Readonly<Record<string, Config.Config<Redacted.Redacted>>>,
  ): Layer.Layer<Credentials, Config.ConfigError> => Layer.effect(Credentials, Effect.map(Effect.all(keys), fromKeys));

  /** `<PROVIDER>_API_KEY` in this process's environment, read before each request. */
  static readonly layerEnv: Layer.Layer<Credentials> = Layer.sync(Credentials, () =>
    fromEnvironment(Effect.sync(() => process.env)),
  );
}
