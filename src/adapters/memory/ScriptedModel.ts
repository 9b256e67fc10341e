import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { invoke } from "../../domain/callbacks.ts";
import type { Price } from "../../domain/spend/cost.ts";
import type { TokenUsage } from "../../domain/session/events.ts";
import { estimateTextTokens, estimateTokens } from "../../domain/model/history.ts";
import { ModelError } from "../../domain/model/model.ts";
import type { AssistantPart } from "../../domain/model/modelMessage.ts";
import type { Awaitable } from "../../domain/session/tools.ts";
import { type LanguageModel, Model, type ModelReply, type ModelRequest } from "../../ports/Model.ts";

/** A tool call in a script. */
export interface ScriptedCall {
  readonly name: string;
  readonly input?: Readonly<Record<string, unknown>> | undefined;
}

/** What the model does with one request. */
export interface ScriptedReply {
  readonly thinking?: string | undefined;
  /** One delta for each element. */
  readonly text?: string | ReadonlyArray<string> | undefined;
  readonly tool?: ScriptedCall | ReadonlyArray<ScriptedCall> | undefined;
  /** Omitted, it is estimated from the length of the request and the reply. */
  readonly usage?: TokenUsage | undefined;
  readonly stopReason?: ModelReply["stopReason"] | undefined;
  /** Fails after the text, as a provider would. */
  readonly error?:
    | { readonly reason: ModelError["reason"]; readonly message?: string; readonly retryAfterMs?: number }
    | undefined;
  /** Goes silent after the text, until the request is ended. */
  readonly hang?: boolean | undefined;
}

/** A reply, its text alone, or a function that makes either from the request. */
export type ScriptedModelStep = string | ScriptedReply | ((request: ModelRequest) => Awaitable<string | ScriptedReply>);

/** What the scripted model says of itself. Without a price it is unpriced. */
export interface ScriptedModelOptions {
  readonly contextWindow?: number | undefined;
  readonly price?: Price | undefined;
}

/** A `Model` layer that keeps the requests it was sent. */
export type ScriptedModelLayer = Layer.Layer<Model> & { readonly requests: ReadonlyArray<ModelRequest> };

const layer = (steps: ReadonlyArray<ScriptedModelStep>, options: ScriptedModelOptions = {}): ScriptedModelLayer => {
  const requests: Array<ModelRequest> = [];
  const rejected = (message: string) => new ModelError({ reason: "rejected", message });

  const generate = (name: string): LanguageModel["generate"] =>
    Effect.fnUntraced(function* (request, listener) {
      const number = requests.push(request);
      // No real model answers in the same tick.
      yield* Effect.yieldNow;
      const step = steps[number - 1];
      if (step === undefined)
        return yield* rejected(`The script has ${steps.length} steps, and this is request ${number}`);
      const scripted =
        typeof step === "function"
          ? yield* Effect.mapError(
              invoke(() => step(request)),
              rejected,
            )
          : step;
      const reply: ScriptedReply = typeof scripted === "string" ? { text: scripted } : scripted;
      const deltas = [reply.text ?? []].flat();

      const content: Array<AssistantPart> = [];
      if (reply.thinking) content.push({ type: "thinking", text: reply.thinking });
      if (deltas.length > 0) content.push({ type: "text", text: deltas.join("") });
      for (const [index, call] of [reply.tool ?? []].flat().entries())
        content.push({
          type: "tool_call",
          callId: `call_${number}_${index}`,
          name: call.name,
          input: call.input ?? {},
        });

      if (reply.thinking) listener.thinking(reply.thinking);
      for (const delta of deltas) listener.text(delta);
      if (reply.usage) listener.usage(reply.usage);
      if (reply.error) return yield* new ModelError({ message: "Scripted failure", ...reply.error });
      if (reply.hang) return yield* Effect.never;
      if (!reply.usage) {
        const inputTokens = request.messages.reduce(
          (sum, message) => sum + estimateTokens(message),
          estimateTextTokens(request.system),
        );
        listener.usage({ inputTokens, outputTokens: estimateTokens({ role: "assistant", model: name, content }) });
      }
      return { content, stopReason: reply.stopReason ?? "end_turn" };
    });

  const { contextWindow, price } = options;
  const open = (name: string) => Effect.succeed({ contextWindow, price, image: true, generate: generate(name) });
  return Object.assign(Layer.succeed(Model, { open }), { requests });
};

/** A model that plays a script, one step for each request. The script runs on across sessions, so resumes work. */
export const ScriptedModel = { layer };
