import { randomBytes } from "node:crypto";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as HttpEffect from "effect/http/HttpEffect";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import { makeApp } from "./app.ts";
import type { ListenError } from "./errors.ts";
import { type FetchHandler, HttpOptions, HttpServerOptions, type NodeHandler } from "./options.ts";
import { InvalidOptionsError } from "../../domain/errors.ts";
import type { Needs } from "../../domain/session/tools.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { Hub } from "../../services/hub/Hub.ts";
import { makeLocalHub } from "../../services/hub/local.ts";
import type { HubNeeds, HubOptions, Only } from "../../services/hub/options.ts";
import type { Sessions } from "../../services/sessions/Sessions.ts";
import type { Transcripts } from "../../services/transcripts/Transcripts.ts";

/** A hub whose sessions run in this process. */
export const LocalHub = {
  layer: <Options extends HubOptions<unknown>>(
    options: Only<Options, HubOptions>,
  ): Layer.Layer<Hub, InvalidOptionsError, Sessions | Transcripts | HubNeeds<Options>> =>
    Layer.effect(Hub, makeLocalHub(options)),
};

/** The HTTP API, listening. */
export class HttpServer extends Context.Service<
  HttpServer,
  {
    /** Such as `http://127.0.0.1:4000`, without `basePath`. */
    readonly url: string;
    /** The token that was given or made. There is none where `authorize` alone decides. */
    readonly token: string | undefined;
  }
>()("turnwise/HttpServer") {
  /** Serves the provided hub for as long as the layer lives. */
  static layer<R = never>(
    options: HttpServerOptions<R> = {},
  ): Layer.Layer<HttpServer, InvalidOptionsError | ListenError, Hub | Needs<R>> {
    return Layer.effect(
      HttpServer,
      Effect.gen(function* () {
        const checked = yield* decodeOptions(HttpServerOptions, "server options")(options);
        const token = checked.token ?? (checked.authorize ? undefined : randomBytes(24).toString("base64url"));
        const { listen } = yield* Effect.promise(() => import("./listen.ts"));
        return { url: yield* listen({ ...checked, token }), token };
      }),
    );
  }

  /** The API on the provided hub, as a function to mount in a server of your own. Its `node` is for `node:http`. */
  static handler<R = never>(
    options: HttpOptions<R>,
  ): Effect.Effect<FetchHandler & { readonly node: NodeHandler }, InvalidOptionsError, Hub | Scope.Scope | Needs<R>> {
    return Effect.gen(function* () {
      const checked = yield* decodeOptions(HttpOptions, "server options")(options);
      if (checked.token === undefined && checked.authorize === undefined) {
        return yield* new InvalidOptionsError({
          message: "Pass `token` or `authorize`: the API is never open to all.",
        });
      }
      const app = yield* makeApp(checked);
      const handle = HttpEffect.toWebHandlerWith<never, Effect.Services<typeof app>>(yield* Effect.context())(app);
      const { nodeHandler } = yield* Effect.promise(() => import("./listen.ts"));
      return Object.assign((request: Request) => handle(request), { node: yield* nodeHandler(app) });
    });
  }
}
