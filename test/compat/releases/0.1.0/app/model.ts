// An application's own model. It fails once, then asks for the time, then tells it.
import { Effect, Layer } from "effect";
import { type LanguageModel, Model, ModelError, type ModelReply } from "turnwise/effect";

export const timeTeller: Layer.Layer<Model> = Layer.sync(Model, () => {
  let requests = 0;
  const model: LanguageModel = {
    contextWindow: 100_000,
    price: { input: 1000, output: 2000 },
    image: false,
    generate: Effect.fnUntraced(function* ({ messages, tools }, listener): Effect.fn.Return<ModelReply, ModelError> {
      if (++requests === 1) return yield* new ModelError({ reason: "rate_limited", message: "Busy", retryAfterMs: 1 });
      listener.alive();
      listener.usage({ inputTokens: 500, outputTokens: 250 });
      const last = messages.at(-1);
      if (last?.role !== "tool") {
        const name = tools.find((tool) => tool.name === "clock")?.name ?? "missing";
        return { content: [{ type: "tool_call", callId: "time", name, input: {} }], stopReason: "end_turn" };
      }
      const text = `It is ${last.content.trim()}.`;
      listener.thinking("Easy.");
      listener.text(text);
      return { content: [{ type: "text", text }], stopReason: "end_turn" };
    }),
  };
  return { open: () => Effect.succeed(model) };
});
