export { AcpServer, type AcpServerOptions, serveAcp, type ServeAcpOptions } from "./entrypoints/acp-server/layer.ts";
export { openApiDocument } from "./entrypoints/http/api.ts";
export { ListenError } from "./entrypoints/http/errors.ts";
export type { Authorize, FetchHandler, HttpOptions, HttpServerOptions } from "./entrypoints/http/options.ts";
export {
  createHttpHandler,
  type HubFactory,
  type Serving,
  type ServingOptions,
  startHttpServer,
} from "./entrypoints/http/promise.ts";
export { Hub } from "./services/hub/Hub.ts";
export type { SessionDetail, SessionInfo, SessionRef } from "./services/hub/sessionInfo.ts";
export type { HubOptions, ServedSessionOptions } from "./services/hub/local.ts";
export { HttpServer, LocalHub } from "./entrypoints/http/layer.ts";
