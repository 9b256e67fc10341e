// Watches what a provider really answers. It shares no code with turnwise's own reading of it, so that the two can disagree.

/** The prompt's tokens, cached ones included, and the reply's, as the last word on each in one response. */
function tokensIn(stream) {
  const tokens = { prompt: 0, reply: 0 };
  for (const [, data] of stream.matchAll(/^data: ?(\{.*\})\r?$/gm)) {
    const chunk = JSON.parse(data);
    const usage =
      chunk.usage ??
      (chunk.message ?? chunk.response ?? chunk.x_groq ?? chunk.choices?.[0])?.usage ??
      chunk.usageMetadata;
    if (!usage) continue;
    const cached = (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);
    const prompt = usage.prompt_tokens ?? usage.input_tokens ?? usage.promptTokenCount;
    const total = usage.total_tokens ?? usage.totalTokenCount;
    if (prompt !== undefined) tokens.prompt = prompt + cached;
    tokens.reply = total === undefined ? (usage.completion_tokens ?? usage.output_tokens ?? 0) : total - tokens.prompt;
  }
  return tokens;
}

/** Wraps the global `fetch`. The result takes the exchanges with a model that there have been since it was last called. */
export function wiretap() {
  const { fetch } = globalThis;
  const exchanges = [];
  globalThis.fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (init?.method !== "POST") return response;
    const exchange = { status: response.status, body: "" };
    exchanges.push(exchange);
    const decoder = new TextDecoder();
    const copy = new TransformStream({
      transform(bytes, stream) {
        exchange.body += decoder.decode(bytes, { stream: true });
        stream.enqueue(bytes);
      },
    });
    return new Response(response.body?.pipeThrough(copy), response);
  };
  return () =>
    exchanges.splice(0).map((exchange) => ({ ...exchange, ...tokensIn(exchange.body.replace(/[^\n]*$/, "")) }));
}
