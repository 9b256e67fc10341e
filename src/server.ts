export { AcpServer, type AcpServerOptions, serveAcp, type ServeAcpOptions } from "./wiring/acpServer.ts";
export { openApiDocument } from "./adapters/http/api.ts";
export { ListenError } from "./adapters/http/errors.ts";
export type { Authorize, FetchHandler, HttpOptions, HttpServerOptions } from "./adapters/http/options.ts";
export {
  createHttpHandler,
  type HubFactory,
  type Serving,
  type ServingOptions,
  startHttpServer,
} from "./adapters/http/promise.ts";
export { Hub, type SessionDetail, type SessionInfo, type SessionRef } from "./services/hub/Hub.ts";
export type { HubOptions, ServedSessionOptions } from "./services/hub/local.ts";
export { HttpServer, LocalHub } from "./wiring/http.ts";
