import * as Predicate from "effect/Predicate";
import { ModelError } from "../../domain/model/model.ts";
import { reshapeBody, type Shape } from "./shaper.ts";

// JSON.stringify writes a surrogate as an escape only when it has no partner, and providers refuse such a body.
const repairJson = (json: string) =>
  json.includes("\\ud") ? json.replace(/\\(?:\\|(ud[89a-f]..))/g, (escape, lone) => (lone ? "\\ufffd" : escape)) : json;

/** The `fetch` that a provider's client is given. */
export const sendWith =
  (base: typeof fetch, shape: Shape): typeof fetch =>
  async (url, init) => {
    // A redirect is not followed: fetch would take the key's header along to the other host. With no window as
    // well, fetch does not copy the body, which holds the whole conversation.
    const response = await base(url, {
      ...init,
      redirect: "error",
      window: null,
      body: Predicate.isString(init?.body) ? repairJson(reshapeBody(init.body, shape)) : init?.body,
    });
    if (!response.ok || !response.headers.get("content-type")?.startsWith("text/html")) return response;
    await response.body?.cancel();
    const message = "The server answered with a web page. Check the base URL, and whether a proxy wants you to sign in";
    throw new ModelError({ reason: "rejected", message });
  };
