import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder";
import * as HttpEffect from "effect/http/HttpEffect";
import * as HttpRouter from "effect/http/HttpRouter";
import * as HttpServer from "effect/http/HttpServer";
import * as Layer from "effect/Layer";
import { Hub } from "../../services/hub/Hub.ts";
import { Api, Owner } from "./api.ts";
import { errorResponse, NoRouteError } from "./errors.ts";
import { type EventStreams, makeEventStreams } from "./eventStream.ts";
import { middlewareLayer } from "./middleware.ts";
import type { HttpServerOptions } from "./options.ts";

const handlersOf = (hub: Hub["Service"], eventStream: EventStreams) =>
  HttpApiBuilder.group(Api, "sessions", (handlers) =>
    handlers.handleAll({
      create: ({ payload }) =>
        Owner.use((owner) => {
          const sessionId = crypto.randomUUID();
          return Effect.as(hub.create({ owner, sessionId, profile: payload?.profile }), { sessionId });
        }),
      list: () => Effect.map(Owner.use(hub.list), (sessions) => ({ sessions })),
      get: ({ params }) => Owner.use((owner) => hub.get({ ...params, owner })),
      delete: ({ params }) => Owner.use((owner) => hub.delete({ ...params, owner })),
      startTurn: ({ params, payload: { text } }) => Owner.use((owner) => hub.startTurn({ ...params, owner, text })),
      answer: ({ params, payload: { requestId, ...reply } }) =>
        Owner.use((owner) => Effect.map(hub.answer({ ...params, owner, requestId, reply }), (result) => ({ result }))),
      steer: ({ params, payload: { text } }) =>
        Owner.use((owner) => Effect.map(hub.steer({ ...params, owner, text }), (result) => ({ result }))),
      cancel: ({ params }) => Owner.use((owner) => hub.cancel({ ...params, owner })),
      // An EventSource repeats its URL when it reconnects, so the header is the later of the two.
      events: ({ params, headers, query }) => {
        const after = headers["last-event-id"] || query.after || undefined;
        const follow = query.follow !== "false";
        return Owner.use((owner) => eventStream({ ...params, owner, after, follow }));
      },
    }),
  );

const noRoute = errorResponse(
  new NoRouteError({ message: "The API has no such method and path. Its OpenAPI document lists them." }),
);

/** The API as one effect from a request to its response. Closing the scope ends its event streams. */
export const makeApp = Effect.fnUntraced(function* (options: HttpServerOptions) {
  const { basePath = "", fallback } = options;
  const closing = yield* Effect.acquireRelease(Deferred.make<void>(), (done) => Deferred.succeed(done, undefined));
  const hub = yield* Hub;
  const eventStream = yield* makeEventStreams(hub, options, Deferred.await(closing));
  const underBasePath = Layer.effect(
    HttpRouter.HttpRouter,
    HttpRouter.HttpRouter.useSync((router) => (basePath === "" ? router : router.prefixed(basePath))),
  );
  const app = yield* HttpRouter.toHttpEffect(
    HttpApiBuilder.layer(Api).pipe(
      Layer.provide(handlersOf(hub, eventStream)),
      Layer.provide([middlewareLayer(options), HttpServer.layerServices, underBasePath]),
    ),
  );
  const otherwise = fallback
    ? HttpEffect.fromWebHandler(async (request) => fallback(request))
    : Effect.succeed(noRoute);
  return Effect.catchIf(
    app,
    (error) => error.reason._tag === "RouteNotFound",
    () => otherwise,
  );
});
