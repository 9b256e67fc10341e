import { createRequire } from "node:module";
import { Ajv2020 } from "ajv/dist/2020.js";

const require = createRequire(import.meta.url);
const schema = require("@agentclientprotocol/sdk/schema/v1/schema.json");
const ajv = new Ajv2020({ strict: false, validateFormats: false })
  .addSchema(schema, "acp")
  .addSchema(require("@agentclientprotocol/sdk/schema/v1/schema.unstable.json"), "unstable");
const definitions = Object.entries<{ "x-method"?: string }>(schema.$defs);

/** Extensions, and a method that the protocol has dropped although agents still need it. */
const OUTSIDE_THE_SCHEMA = ["_session/steering", "session/set_model"];

function problemsWith(value: unknown, method: string, kind: RegExp) {
  // It is not stable yet, and goes only to an agent whose preset calls for it.
  if (method === "session/fork")
    return ajv.validate("unstable#/$defs/ForkSessionRequest", value) ? [] : [ajv.errorsText()];
  const name = definitions.find(([name, definition]) => definition["x-method"] === method && kind.test(name))?.[0];
  if (name === undefined) return OUTSIDE_THE_SCHEMA.includes(method) ? [] : [`${method} is not in the schema`];
  return ajv.validate(`acp#/$defs/${name}`, value) ? [] : [`${name}: ${ajv.errorsText()}`];
}

/**
 * Watches both directions of one connection. The schema as a whole lets anything pass as an extension, so each frame
 * of ours is checked against the definition for its own method.
 */
export function watchFrames() {
  const sent: Array<any> = [];
  const problems: Array<string> = [];
  const unanswered = new Map<unknown, string>();
  const lines = (onFrame: (frame: any) => void) => {
    const decoder = new TextDecoder();
    let partial = "";
    return (data: Uint8Array | string) => {
      const complete = (partial + (typeof data === "string" ? data : decoder.decode(data, { stream: true }))).split(
        "\n",
      );
      partial = complete.pop()!;
      const frames = complete.flatMap((line) => (line.startsWith("{") ? [JSON.parse(line)] : []));
      for (const frame of frames) onFrame(frame);
      return frames;
    };
  };
  const fromAgent = lines((frame) => "method" in frame && "id" in frame && unanswered.set(frame.id, frame.method));
  const fromClient = lines((frame) => {
    sent.push(frame);
    if (frame.jsonrpc !== "2.0") problems.push("a frame is not JSON-RPC 2.0");
    if ("method" in frame) {
      problems.push(...problemsWith(frame.params, frame.method, "id" in frame ? /Request$/ : /Notification$/));
      return;
    }
    const method = unanswered.get(frame.id);
    unanswered.delete(frame.id);
    if (method === undefined) problems.push(`a reply to ${frame.id}, which is not an open request`);
    else if ("result" in frame) problems.push(...problemsWith(frame.result, method, /Response$/));
    else if (!ajv.validate("acp#/$defs/Error", frame.error)) problems.push(`Error: ${ajv.errorsText()}`);
  });
  return { sent, problems, fromAgent, fromClient };
}
