import { type Api, firstHalf, isBlank, json, list, openAiError, sse, unpaired, unusable } from "./api.ts";

const FINISH: Record<string, string> = {
  end_turn: "stop",
  tool_use: "tool_calls",
  max_tokens: "length",
  refusal: "content_filter",
};

/** OpenAI chat completions, as compatible servers speak it. */
export const chat: Api = {
  name: "chat",
  serves: (path) => path.endsWith("/chat/completions"),
  tools: (body) => list<any>(body.tools).map((tool) => tool.function?.name),
  toolResult: (body) => list<any>(body.messages).findLast((message) => message.role === "tool")?.content,
  error: openAiError,
  overflow: (tokens, limit) => ({
    message: `This model's maximum context length is ${limit} tokens. However, your messages resulted in ${tokens} tokens.`,
  }),

  *problems(body, thoughts) {
    yield* unusable(list<any>(body.tools).map((tool) => tool.function?.parameters));
    const messages = list<any>(body.messages);
    for (const [index, message] of messages.entries()) {
      if (message.role === "tool") continue;
      const calls = list<any>(message.tool_calls);
      const next = messages.findIndex((other, at) => at > index && other.role !== "tool");
      const results = messages.slice(index + 1, next === -1 ? undefined : next);
      yield* unpaired(
        calls.map((call) => call.id),
        results.map((result) => result.tool_call_id),
      );
      const parts = list<any>(message.content);
      const blank = parts.length === 0 || parts.some((part) => part.type !== "image_url" && isBlank(part.text ?? part));
      if (blank && calls.length === 0) yield `messages.${index} is empty or has blank text`;
      for (const call of calls) {
        if (JSON.parse(call.function.arguments)?.constructor !== Object) yield "arguments must be a JSON object";
        if (thoughts.has(call.id) && message.reasoning_content !== thoughts.get(call.id))
          yield "reasoning_content must be passed back as it was";
      }
    }
    if (messages[0]?.role === "tool") yield "the first message is a tool result";
  },

  reply(response, answer, { body }) {
    const { input, output, cacheRead, reasoning } = answer.usage;
    const usage = {
      prompt_tokens: input + cacheRead,
      completion_tokens: output,
      total_tokens: input + cacheRead + output,
      prompt_tokens_details: { cached_tokens: cacheRead },
      completion_tokens_details: { reasoning_tokens: reasoning },
    };
    const head = { id: `chatcmpl-${answer.id}`, created: 1, model: body.model };
    const finish = answer.finish ?? FINISH[answer.stopReason ?? (answer.calls.length > 0 ? "tool_use" : "end_turn")];
    const calls = answer.calls.map(({ id, name, json }, index) => ({
      index: answer.sameIndex ? 0 : index,
      id,
      type: "function",
      function: { name, arguments: answer.cut ? firstHalf(json) : json },
    }));
    if (!body.stream) {
      const message = { role: "assistant", content: answer.text.join(""), ...(calls[0] && { tool_calls: calls }) };
      const choices = [{ index: 0, finish_reason: finish, message }];
      return json(response, 200, { ...head, object: "chat.completion", usage, choices });
    }

    const write = sse(response);
    const send = (chunk: object) => write({ ...head, object: "chat.completion.chunk", ...chunk });
    const delta = (delta: object, finish_reason: string | null = null) =>
      send({ choices: [{ index: 0, delta, finish_reason }] });
    delta({ role: "assistant", content: "" });
    if (answer.thinking) delta({ reasoning_content: answer.thinking });
    for (const piece of list(answer.reasoningDetails)) delta({ reasoning_details: [piece] });
    if (answer.cut === "thinking") return;
    for (const content of answer.text) delta({ content });
    if (answer.streamError) return write(openAiError(answer.streamError, answer.error));
    if (answer.hang || answer.cut === "text") return;
    for (const call of calls) {
      delta({ tool_calls: [call] });
      if (answer.cut) return;
    }
    delta({}, finish);
    send({ choices: [], ...(answer.lastChunk ?? { usage }) });
    response.write("data: [DONE]\n\n");
  },
};
