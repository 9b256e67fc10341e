import type { Endpoint } from "../generate.ts";
import { at } from "../../../domain/json.ts";

/**
 * Where a model's chat template has no place for tools, llama.cpp accepts them and leaves them out, and the model makes its
 * answers up. Only its `/props` tells. That is asked once, and of no other server.
 */
export const llamaCppDropsTools = (
  { baseUrl, id }: { readonly baseUrl: string; readonly id: string },
  get: (url: URL, signal: AbortSignal) => Promise<Response>,
): NonNullable<Endpoint["dropsTools"]> => {
  let drops: boolean | undefined;
  return async (headers, signal) => {
    if (headers?.server !== "llama.cpp") return false;
    const url = new URL(`${baseUrl.replace(/(\/v1)?\/?$/, "")}/props?model=${encodeURIComponent(id)}`);
    drops ??= await get(url, signal)
      .then((response) => response.json())
      .then(
        (props) => at(props, "chat_template_caps", "supports_tools") === false,
        () => undefined,
      );
    return drops ?? false;
  };
};
