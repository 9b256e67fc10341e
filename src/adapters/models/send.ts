import { Buffer } from "node:buffer";
import * as Predicate from "effect/Predicate";
import { ModelError } from "../../domain/model/model.ts";
import { type Limit, limitOf } from "../../domain/validation.ts";
import { reshapeBody, type Shape } from "./shaper.ts";

// JSON.stringify writes a surrogate as an escape only when it has no partner, and providers refuse such a body.
const repairJson = (json: string) =>
  json.includes("\\ud") ? json.replace(/\\(?:\\|(ud[89a-f]..))/g, (escape, lone) => (lone ? "\\ufffd" : escape)) : json;

/** It grows with `maxReplyChars`, since one event may hold a whole reply, escaped. */
const MAX_EVENT_BYTES = 64 * 2 ** 20;
/** Far more than is read of an error. */
const MAX_ERROR_BYTES = 2 ** 20;

const endsEvent = (bytes: Buffer): boolean => ["\n\n", "\n\r\n", "\r\r"].some((blank) => bytes.includes(blank));

/** A client keeps a server-sent event until a blank line ends it, and shows nothing of it before. */
const boundEvents = (limit: number): TransformStream<Uint8Array, Uint8Array> => {
  let open = 0;
  let ending: Uint8Array = new Uint8Array();
  return new TransformStream({
    transform: (chunk, out) => {
      const bytes = Buffer.concat([ending, chunk]);
      ending = bytes.subarray(-2);
      open = endsEvent(bytes) ? 0 : open + chunk.length;
      if (open <= limit) return out.enqueue(chunk);
      const message = `One event of the server's stream is larger than ${Math.floor(limit / 2 ** 20)} MiB, which is the limit`;
      out.error(new ModelError({ reason: "bad_reply", message }));
    },
  });
};

/** A client reads all of an error's body before it looks at the status. */
const boundError = (): TransformStream<Uint8Array, Uint8Array> => {
  let size = 0;
  return new TransformStream({
    transform: (chunk, out) => {
      out.enqueue(chunk);
      if ((size += chunk.length) > MAX_ERROR_BYTES) out.terminate();
    },
  });
};

const bounded = (response: Response, maxReplyChars: Limit | undefined): Response =>
  response.body
    ? new Response(
        response.body.pipeThrough(
          response.ok ? boundEvents(Math.max(MAX_EVENT_BYTES, 8 * limitOf(maxReplyChars, 0))) : boundError(),
        ),
        response,
      )
    : response;

/** The `fetch` that a provider's client is given. */
export const sendWith =
  (base: typeof fetch, shape: Shape, maxReplyChars?: Limit): typeof fetch =>
  async (url, init) => {
    // A redirect is not followed: fetch would take the key's header along to the other host. With no window as
    // well, fetch does not copy the body, which holds the whole conversation.
    const response = await base(url, {
      ...init,
      redirect: "error",
      window: null,
      body: Predicate.isString(init?.body) ? repairJson(reshapeBody(init.body, shape)) : init?.body,
    });
    if (!response.ok || !response.headers.get("content-type")?.startsWith("text/html"))
      return bounded(response, maxReplyChars);
    await response.body?.cancel();
    const message = "The server answered with a web page. Check the base URL, and whether a proxy wants you to sign in";
    throw new ModelError({ reason: "rejected", message });
  };
