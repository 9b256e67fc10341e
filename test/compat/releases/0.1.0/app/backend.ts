// An application's own backend. It greets, and keeps the prompts as its memory.
import { Effect, Layer } from "effect";
import { AgentBackend, type BackendSession, type BackendTurn, RateLimitedError } from "turnwise/effect";

const greet = Effect.fnUntraced(function* (turn: BackendTurn) {
  const name = yield* turn.ask({ text: "Whom?", choices: ["Ada"] });
  const call = { callId: "wave", name: "Wave", kind: "execute" } as const;
  turn.emit({ type: "tool_call", ...call, input: { name } });
  const { decision } = yield* turn.authorize({ call: { ...call, title: `Wave at ${name}`, rawInput: { name } } });
  turn.emit({ type: "tool_result", callId: "wave", isError: decision === "deny", preview: decision });

  turn.emit({ type: "tool_call", callId: "time", name: "clock", kind: "other", input: {}, embedderTool: "clock" });
  const { content } = yield* turn.callTool({ name: "clock", input: {}, callId: "time" });
  turn.emit({ type: "tool_result", callId: "time", isError: false, preview: content });
  return `Hello ${name}, it is ${content.trim()}.`;
});

export const greeter: Layer.Layer<AgentBackend> = Layer.succeed(AgentBackend, {
  kind: "greeter",
  open: (context) =>
    Effect.sync((): BackendSession => {
      const prompts = context.saved.map(({ data }) => String(data));
      let model: string | undefined;
      return {
        status: () => ({
          model,
          capabilities: {
            resume: true,
            tools: true,
            image: false,
            audio: false,
            embeddedContext: false,
            steering: false,
            tokens: true,
            cost: true,
          },
          enforcement: { writes: "none", approvals: "host", network: "none" },
        }),
        runTurn: Effect.fnUntraced(function* (turn) {
          yield* turn.checkBudget;
          if (turn.prompt === "Fail") return yield* new RateLimitedError({ message: "Later", retryAfterMs: 5 });
          const text = prompts.length === 0 ? yield* greet(turn) : `You said: ${prompts.join()}`;
          prompts.push(turn.prompt);
          context.save(turn.prompt);
          turn.emit({ type: "text_delta", round: 0, text });
          turn.emit({ type: "usage", round: 0, inputTokens: 3, outputTokens: 4, costUsd: 0.5, costSource: "reported" });
          return { stopReason: "end_turn" };
        }),
        steer: () => Effect.succeed(false),
        configure: (settings) => Effect.sync(() => void (model = settings.model)),
      };
    }),
});
