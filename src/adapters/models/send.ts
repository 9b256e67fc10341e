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

/** Sees each piece of a body, and says whether to go on after it. If it throws, the body fails. */
type Bound = (chunk: Uint8Array) => boolean;

/** A client keeps a server-sent event until a blank line ends it, and shows nothing of it before. */
const boundEvents = (limit: number): Bound => {
  let open = 0;
  let ending: Uint8Array = new Uint8Array();
  return (chunk) => {
    const bytes = Buffer.concat([ending, chunk]);
    ending = bytes.subarray(-2);
    open = endsEvent(bytes) ? 0 : open + chunk.length;
    if (open <= limit) return true;
    const message = `One event of the server's stream is larger than ${Math.floor(limit / 2 ** 20)} MiB, which is the limit`;
    throw new ModelError({ reason: "bad_reply", message });
  };
};

/** A client reads all of an error's body before it looks at the status. */
const boundError = (): Bound => {
  let size = 0;
  return (chunk) => (size += chunk.length) <= MAX_ERROR_BYTES;
};

// A `TransformStream` would be two more streams for each request, and twice the Promises for each piece.
const bounded = (response: Response, maxReplyChars: Limit | undefined): Response => {
  const reader = response.body?.getReader() as ReadableStreamDefaultReader<Uint8Array> | undefined;
  if (reader === undefined) return response;
  const goesOn = response.ok ? boundEvents(Math.max(MAX_EVENT_BYTES, 8 * limitOf(maxReplyChars, 0))) : boundError();
  const pull = async (out: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const { done, value } = await reader.read();
    if (done) return out.close();
    let more = false;
    try {
      more = goesOn(value);
      out.enqueue(value);
      if (!more) out.close();
    } finally {
      if (!more) await reader.cancel();
    }
  };
  return new Response(
    new ReadableStream({ pull, cancel: (why) => reader.cancel(why) }, { highWaterMark: 0 }),
    response,
  );
};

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
