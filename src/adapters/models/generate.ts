import type { LanguageModelV4, LanguageModelV4StreamResult, SharedV4ProviderOptions } from "@ai-sdk/provider";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { ModelError } from "../../domain/model/model.ts";
import { isBlankReply } from "../../domain/model/modelMessage.ts";
import type { ModelListener, ModelReply, ModelRequest } from "../../ports/Model.ts";
import type { Dialect, Target } from "./dialect.ts";
import { toModelError } from "./failure.ts";
import type { ModelFacts } from "./options.ts";
import { toPrompt } from "./prompt.ts";
import { readReply } from "./reply.ts";
import { mergeOptions } from "./seals.ts";
import { reshape, type Shape, shapeFor, workaroundFor } from "./shaper.ts";
import { TOOLS_AS_TEXT } from "./workarounds.ts";

/** How to ask one model. */
export interface Setup {
  readonly target: Target;
  readonly dialect: Dialect;
  readonly facts: ModelFacts;
  readonly providerOptions?: SharedV4ProviderOptions | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly rawReplies?: boolean | undefined;
}

/** The way to a model, for one attempt. */
export interface Endpoint {
  readonly client: (shape: Shape) => LanguageModelV4;
  /** Masked in errors. */
  readonly apiKey: string;
  /** Whether the server that gave this response takes tools and never shows them to the model. */
  readonly dropsTools?: (
    headers: Readonly<Record<string, string>> | undefined,
    signal: AbortSignal,
  ) => Promise<boolean>;
}

/** Local servers answer 500 where a chat template or a grammar refuses a request. */
const mayBeShape = ({ reason, message }: ModelError) =>
  reason === "rejected" || (reason === "unavailable" && message.startsWith("HTTP 500"));

/** Makes the function that asks a model once. It remembers which workarounds the model's server has turned out to need. */
export const makeGenerate = ({ target, dialect, facts, providerOptions = {}, headers, rawReplies }: Setup) => {
  let learned: Shape =
    facts.tools === "text" ? new Map(shapeFor(target.id)).set(TOOLS_AS_TEXT, undefined) : shapeFor(target.id);

  const start = (endpoint: Endpoint, request: ModelRequest, shape: Shape, abortSignal: AbortSignal) => {
    const shaped = reshape(request, shape, dialect);
    const cached = ![...shape.keys()].some(({ uncached }) => uncached);
    return endpoint.client(shape).doStream({
      ...toPrompt(shaped, dialect, cached ? dialect.cacheMark?.(target) : undefined),
      reasoning: shaped.effort,
      maxOutputTokens: facts.maxOutputTokens,
      providerOptions: mergeOptions({ [dialect.namespace]: dialect.options?.(shaped, target) ?? {} }, providerOptions),
      includeRawChunks: dialect.meter !== undefined,
      headers,
      abortSignal,
    });
  };

  /** Sends a request until it is taken or no workaround is left. A refusal is free, and only what worked is kept. */
  const open = async (
    endpoint: Endpoint,
    request: ModelRequest,
    shape: Shape,
    signal: AbortSignal,
  ): Promise<LanguageModelV4StreamResult & { readonly shape: Shape }> => {
    let result: LanguageModelV4StreamResult;
    try {
      result = await start(endpoint, request, shape, signal);
    } catch (error) {
      const failure = toModelError(error, 0, endpoint.apiKey);
      const workaround = mayBeShape(failure) ? workaroundFor(failure.message, request, shape) : undefined;
      if (workaround === undefined) throw error;
      return open(endpoint, request, new Map(shape).set(workaround, request), signal);
    }
    const offered = request.tools.length > 0 && !shape.has(TOOLS_AS_TEXT);
    if (!offered || !(await endpoint.dropsTools?.(result.response?.headers, signal))) return { ...result, shape };
    await result.stream.cancel();
    return open(endpoint, request, new Map(shape).set(TOOLS_AS_TEXT, request), signal);
  };

  const converse = async (endpoint: Endpoint, request: ModelRequest, listener: ModelListener, signal: AbortSignal) => {
    const { stream, shape } = await open(endpoint, request, learned, signal);
    for (const [workaround, refused] of shape)
      if (workaround.loss && refused !== learned.get(workaround)) listener.warn(workaround.loss);
    learned = shape;

    const tagged = shape.has(TOOLS_AS_TEXT) || (dialect.openModels && !rawReplies);
    const reply = await readReply(stream, dialect, listener, tagged ? request.tools : undefined);
    // After a tool's result, silence can mean that all has been said. After a prompt it is a fault.
    if (
      !rawReplies &&
      reply.stopReason === "end_turn" &&
      isBlankReply(reply.content) &&
      request.messages.at(-1)?.role === "user"
    )
      throw new ModelError({ reason: "bad_reply", message: "The reply was empty" });
    return reply;
  };

  return (endpoint: Endpoint, request: ModelRequest, listener: ModelListener): Effect.Effect<ModelReply, ModelError> =>
    Clock.clockWith((clock) =>
      Effect.tryPromise({
        try: (signal) => converse(endpoint, request, listener, signal),
        catch: (error) => toModelError(error, clock.currentTimeMillisUnsafe(), endpoint.apiKey),
      }),
    );
};
