import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as ManagedRuntime from "effect/ManagedRuntime";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import { callback, decodeOptions } from "../../domain/validation.ts";
import type { Hub } from "../../services/hub/Hub.ts";
import type { HubOptions } from "../../services/hub/local.ts";
import { Sessions } from "../../services/sessions/Sessions.ts";
import type { Transcripts } from "../../services/transcripts/Transcripts.ts";
import { HttpServer, LocalHub } from "./layer.ts";
import { SessionBackend } from "../promise/AgentSession.ts";
import type { AgentSessionOptions } from "../promise/sessions.ts";
import { ExtraServices, slotsLayer } from "../promise/slots.ts";
import { StoreInput, storeLayer } from "../promise/stores.ts";
import type { FetchHandler, HttpOptions, HttpServerOptions } from "./options.ts";

/** Makes the hub that sessions are served from. */
export type HubFactory = (options: HubOptions) => Layer.Layer<Hub, unknown, Sessions | Transcripts>;

/** What served sessions run on. */
export interface ServingOptions
  extends HubOptions, Pick<AgentSessionOptions, "backend" | "transcriptStore" | "services"> {
  /** Where they run. In this process by default; `turnwise/cluster` spreads them over machines. */
  readonly hub?: HubFactory | undefined;
}

/** Something that serves sessions until it is closed. */
export interface Serving extends AsyncDisposable {
  /** Ends the event streams, cancels running turns and closes every session. */
  close(): Promise<void>;
}

const decodeWiring = decodeOptions(
  Schema.Struct({
    backend: SessionBackend,
    transcriptStore: StoreInput,
    services: Schema.optional(ExtraServices),
    hub: Schema.optional(callback<HubFactory>()),
  }),
  "server options",
);

/** Builds a runtime from the layers that an Effect application would compose, and starts something on its hub. */
const start = async <Options, A>(
  given: ServingOptions & Options,
  serve: (rest: Omit<typeof given, keyof ServingOptions>) => Effect.Effect<A, unknown, Hub | Scope.Scope>,
): Promise<A & Serving> => {
  const { backend, transcriptStore, services, hub, session, idleTimeoutMs, maxOpenSessions, ...rest } = { ...given };
  const wiring = Effect.runSync(decodeWiring({ backend, transcriptStore, services, hub }));
  const hubLayer = wiring.hub ?? LocalHub.layer;
  const runtime = ManagedRuntime.make(
    hubLayer({ session, idleTimeoutMs, maxOpenSessions }).pipe(
      Layer.provide(Sessions.layer),
      Layer.provide([wiring.backend, storeLayer(wiring.transcriptStore)]),
      Layer.provideMerge(slotsLayer(wiring.services)),
    ),
  );
  // The front closes first, so that no request arrives at sessions that are closing.
  const front = Scope.makeUnsafe();
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closing ??= Effect.runPromise(Effect.andThen(Scope.close(front, Exit.void), runtime.disposeEffect)));
  const started = await runtime.runPromise(Scope.provide(serve(rest), front)).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return { ...started, close, [Symbol.asyncDispose]: close };
};

/** Serves sessions over HTTP, on a port of its own. */
export const startHttpServer = (
  options: ServingOptions & HttpServerOptions,
): Promise<HttpServer["Service"] & Serving> =>
  start(options, (rest) => Effect.map(Layer.build(HttpServer.layer(rest)), Context.get(HttpServer)));

/** Makes the HTTP API as a function, to mount in a server of your own. */
export const createHttpHandler = (
  options: ServingOptions & HttpOptions,
): Promise<{ readonly fetch: FetchHandler } & Serving> =>
  start(options, (rest) => Effect.map(HttpServer.handler(rest), (fetch) => ({ fetch })));
