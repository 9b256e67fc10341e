// Stands in for Anthropic's API, so that the example needs no real key. It answers with the key that it was sent.
import type { RequestListener } from "node:http";

export const provider: RequestListener = (request, response) => {
  const text = `This was paid for with ${String(request.headers["x-api-key"])}.`;
  const events = [
    { type: "message_start", message: { id: "msg_1", usage: { input_tokens: 10_000 } } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 2000 } },
    { type: "message_stop" },
  ];
  request.resume();
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
};
