import { type Api, firstHalf, isBlank, list, openAiError, sign, sse, unpaired, unusable } from "./api.ts";

const INCOMPLETE: Record<string, string> = { max_tokens: "max_output_tokens", refusal: "content_filter" };

const isCall = (item: any) => item.type === "function_call" || item.type === "custom_tool_call";
const isOutput = (item: any) => item.type?.endsWith("_output");

/** OpenAI Responses. */
export const responses: Api = {
  name: "responses",
  serves: (path) => path.endsWith("/responses"),
  tools: (body) =>
    list<any>(body.tools)
      .flatMap((tool) => (tool.type === "namespace" ? tool.tools : [tool]))
      .map((tool) => tool.name ?? tool.type),
  toolResult: (body) => list<any>(body.input).findLast(isOutput)?.output,
  error: openAiError,
  overflow: () => ({
    message: "Your input exceeds the context window of this model. Please adjust your input and try again.",
    code: "context_length_exceeded",
  }),

  *problems(body, thoughts) {
    yield* unusable(list<any>(body.tools).map((tool) => tool.parameters));
    const items = list<any>(body.input);
    if (items.length === 0) yield "input is empty";
    const idsOf = (matches: (item: any) => boolean) => items.filter(matches).map((item) => item.call_id);
    yield* unpaired(idsOf(isCall), idsOf(isOutput));
    for (const [index, item] of items.entries()) {
      if (item.type === "item_reference") yield `item ${item.id} not found: this server stores nothing`;
      if (item.role && list<any>(item.content).length === 0) yield `input.${index} is empty`;
      if (
        item.role &&
        list<any>(item.content).some((part) => part.type !== "input_image" && isBlank(part.text ?? part))
      )
        yield `input.${index} has blank text`;
      if (item.type === "reasoning") {
        const summary = item.summary.map((part: any) => part.text).join("");
        if (item.encrypted_content !== sign(summary)) yield "the encrypted content could not be verified";
        if (!(isCall(items[index + 1] ?? {}) || items[index + 1]?.role === "assistant"))
          yield "a reasoning item was provided without its required following item";
      }
      const thought = isCall(item) ? thoughts.get(item.call_id) : undefined;
      if (thought && item.id && !items.some((other) => other.encrypted_content === sign(thought)))
        yield "a function call was provided without its required reasoning item";
    }
  },

  reply(response, answer, { body }) {
    const write = sse(response);
    let sequence_number = 0;
    const send = (type: string, data: object) => write({ type, sequence_number: sequence_number++, ...data }, type);
    let output_index = 0;
    const added = (item: object) => send("response.output_item.added", { output_index, item });
    const done = (item: object) => send("response.output_item.done", { output_index: output_index++, item });

    const head = { id: `resp_${answer.id}`, created_at: 1, model: body.model };
    send("response.created", { response: head });
    if (answer.thinking) {
      const item = { type: "reasoning", id: `rs_${answer.id}`, summary: [] };
      const at = { item_id: item.id, output_index, summary_index: 0 };
      const part = { type: "summary_text", text: answer.thinking };
      added(item);
      send("response.reasoning_summary_part.added", { ...at, part: { ...part, text: "" } });
      send("response.reasoning_summary_text.delta", { ...at, delta: answer.thinking });
      if (answer.cut === "thinking") return;
      send("response.reasoning_summary_part.done", { ...at, part });
      done({ ...item, summary: [part], encrypted_content: sign(answer.thinking) });
    }
    const message = { type: "message", id: `msg_${answer.id}`, role: "assistant", content: [] };
    if (answer.text.length > 0) added(message);
    for (const delta of answer.text)
      send("response.output_text.delta", { item_id: message.id, output_index, content_index: 0, delta });
    if (answer.streamError) return send("error", openAiError(answer.streamError, answer.error));
    if (answer.hang || answer.cut === "text") return;
    if (answer.text.length > 0) done({ ...message, content: [{ type: "output_text", text: answer.text.join("") }] });
    for (const { id, name, namespace, input, json } of answer.calls) {
      const custom = typeof input === "string";
      const field = custom ? "input" : "arguments";
      const type = custom ? "custom_tool_call" : "function_call";
      const item = { type, id: `${custom ? "ctc" : "fc"}_${id}`, call_id: id, name, namespace };
      added({ ...item, [field]: "" });
      send(`response.${custom ? "custom_tool_call_input" : "function_call_arguments"}.delta`, {
        item_id: item.id,
        output_index,
        delta: answer.cut ? firstHalf(json) : json,
      });
      if (answer.cut) return;
      done({ ...item, [field]: json, status: "completed" });
    }
    const { input, output, cacheRead, reasoning } = answer.usage;
    const reason = answer.finish ?? INCOMPLETE[answer.stopReason ?? ""];
    send(reason ? "response.incomplete" : "response.completed", {
      response: {
        ...head,
        incomplete_details: reason ? { reason } : null,
        usage: {
          input_tokens: input + cacheRead,
          input_tokens_details: { cached_tokens: cacheRead },
          output_tokens: output,
          output_tokens_details: { reasoning_tokens: reasoning },
          total_tokens: input + cacheRead + output,
        },
      },
    });
  },
};
