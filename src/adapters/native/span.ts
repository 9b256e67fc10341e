import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Option from "effect/Option";
import type * as Tracer from "effect/Tracer";
import { promptTokens } from "../../domain/spend/cost.ts";
import type { TokenUsage } from "../../domain/session/events.ts";
import { type ModelError, splitModel } from "../../domain/model/model.ts";
import type { CredentialsError } from "../../ports/Credentials.ts";
import type { ModelReply } from "../../ports/Model.ts";
import type { Turn } from "./turn.ts";

/** Starts the span of one attempt at a request, named as OpenTelemetry's GenAI conventions ask. */
export const startChatSpan = ({ model, sessionId }: Turn): Effect.Effect<Tracer.Span> => {
  const { provider, id } = splitModel(model.name);
  return Effect.makeSpan(`chat ${id}`, {
    kind: "client",
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": provider === "google" ? "gcp.gemini" : provider,
      "gen_ai.request.model": id,
      "gen_ai.conversation.id": sessionId,
    },
  });
};

/** Ends that span. Of a failure it records only the kind, since a provider's message can quote the prompt. */
export const endChatSpan = Effect.fnUntraced(function* (
  span: Tracer.Span,
  exit: Exit.Exit<ModelReply, ModelError | CredentialsError>,
  usage: TokenUsage | undefined,
) {
  if (usage) {
    span.attribute("gen_ai.usage.input_tokens", promptTokens(usage));
    span.attribute("gen_ai.usage.output_tokens", usage.outputTokens);
    span.attribute("gen_ai.usage.cache_read.input_tokens", usage.cacheRead ?? 0);
    span.attribute("gen_ai.usage.cache_creation.input_tokens", usage.cacheWrite ?? 0);
  }
  if (Exit.isSuccess(exit)) span.attribute("gen_ai.response.finish_reasons", [exit.value.stopReason]);
  const error = Option.getOrUndefined(Exit.findErrorOption(exit));
  const kind =
    error?._tag === "ModelError" ? error.reason : (error?.code ?? (Exit.hasDies(exit) ? "defect" : undefined));
  if (kind !== undefined) span.attribute("error.type", kind);
  span.end(yield* Clock.currentTimeNanos, kind === undefined ? Exit.void : Exit.fail(kind));
});
