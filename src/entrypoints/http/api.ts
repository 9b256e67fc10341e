import * as Context from "effect/Context";
import * as HttpApi from "effect/http-api/HttpApi";
import * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint";
import * as HttpApiGroup from "effect/http-api/HttpApiGroup";
import * as HttpApiMiddleware from "effect/http-api/HttpApiMiddleware";
import * as HttpApiSchema from "effect/http-api/HttpApiSchema";
import * as HttpApiSecurity from "effect/http-api/HttpApiSecurity";
import * as OpenApi from "effect/http-api/OpenApi";
import * as Schema from "effect/Schema";
import { Failure, SessionEvent } from "../../domain/session/events.ts";
import { ApprovalReply } from "../../domain/permissions/permissions.ts";
import { Profile } from "../../domain/permissions/profile.ts";
import { operations, SessionDetail, SessionInfo } from "../../services/hub/Hub.ts";
import { QuestionReply } from "../../domain/session/requests.ts";

const { optionalKey } = Schema;

/** Whom the request was made for. */
export class Owner extends Context.Service<Owner, string>()("turnwise/http/Owner") {}

const ErrorBody = Failure.annotate({ identifier: "Error" });
const failures = (...statuses: ReadonlyArray<number>) => statuses.map((code) => HttpApiSchema.status(code)(ErrorBody));

/** Stands before every endpoint: it finds the owner, and refuses a body that is not worth reading. */
export class Gate extends HttpApiMiddleware.Service<Gate, { provides: Owner; requires: never }>()(
  "turnwise/http/Gate",
  { security: { bearer: HttpApiSecurity.bearer }, error: failures(401, 403) },
) {}

/** Turns whatever fails into a response. It is apart from `Gate`, from which Effect hides an endpoint's errors. */
export class Respond extends HttpApiMiddleware.Service<Respond>()("turnwise/http/Respond", {
  error: failures(400, 500, 503),
}) {}

const params = { sessionId: Schema.String };
const Text = Schema.Struct({ text: Schema.String });
const requestId = Schema.String;
const [Answered, Declined] = QuestionReply.members;
const about = (summary: string) => OpenApi.annotations({ summary });

const endpoints = HttpApiGroup.make("sessions").add(
  HttpApiEndpoint.post("create", "/sessions", {
    payload: [Schema.Struct({ profile: optionalKey(Profile) }), HttpApiSchema.NoContent],
    success: Schema.Struct(params).pipe(HttpApiSchema.status(201)),
    error: failures(408, 413, 429),
  }).annotateMerge(about("Create a session, under the server's profile or a narrower one")),

  HttpApiEndpoint.get("list", "/sessions", {
    success: Schema.Struct({ sessions: Schema.Array(SessionInfo.annotate({ identifier: "SessionInfo" })) }),
  }).annotateMerge(about("List the caller's sessions, the most recently updated first")),

  HttpApiEndpoint.get("get", "/sessions/:sessionId", {
    params,
    success: SessionDetail.annotate({ identifier: "SessionDetail" }),
    error: failures(404),
  }).annotateMerge(about("Describe a session, with the requests that wait for an answer")),

  HttpApiEndpoint.delete("delete", "/sessions/:sessionId", {
    params,
    success: HttpApiSchema.NoContent,
    error: failures(404, 409),
  }).annotateMerge(about("Cancel a session's turn and remove its transcript")),

  HttpApiEndpoint.post("startTurn", "/sessions/:sessionId/turns", {
    params,
    payload: Text,
    success: operations.startTurn.success.pipe(HttpApiSchema.status(202)),
    error: failures(404, 408, 409, 413, 429),
  }).annotateMerge(about("Start a turn, which runs whether or not anyone reads it")),

  HttpApiEndpoint.post("answer", "/sessions/:sessionId/answers", {
    params,
    payload: Schema.Union([
      Schema.Struct({ requestId, ...ApprovalReply.fields }),
      Schema.Struct({ requestId, ...Answered.fields }),
      Schema.Struct({ requestId, ...Declined.fields }),
    ]),
    success: Schema.Struct({ result: operations.answer.success }),
    error: failures(404, 408, 413),
  }).annotateMerge(about("Answer an approval or a question")),

  HttpApiEndpoint.post("steer", "/sessions/:sessionId/steer", {
    params,
    payload: Text,
    success: Schema.Struct({ result: operations.steer.success }),
    error: failures(404, 408, 413),
  }).annotateMerge(about("Add text to the running turn")),

  HttpApiEndpoint.post("cancel", "/sessions/:sessionId/cancel", {
    params,
    success: HttpApiSchema.Accepted,
    error: failures(404),
  }).annotateMerge(about("Ask the running turn to stop")),

  HttpApiEndpoint.get("events", "/sessions/:sessionId/events", {
    params,
    headers: { "last-event-id": optionalKey(Schema.String) },
    query: { after: optionalKey(Schema.String), follow: optionalKey(Schema.Literals(["true", "false"])) },
    success: HttpApiSchema.StreamSse({ data: SessionEvent.annotate({ identifier: "SessionEvent" }) }),
    error: failures(404, 409, 429),
  }).annotateMerge(about("Stream a session's events from the start or from a cursor, then live")),
);

/** The HTTP API. The server and the OpenAPI document both derive from it. */
export const Api = HttpApi.make("turnwise")
  .add(endpoints.middleware(Gate).middleware(Respond))
  .annotate(HttpApi.PayloadParseOptions, { onExcessProperty: "error", errors: "all" })
  .annotateMerge(OpenApi.annotations({ title: "turnwise", version: "1", description: "Agent sessions over HTTP." }));

/** The OpenAPI 3.1 document of the HTTP API, as JSON. */
export const openApiDocument = (): Record<string, unknown> => ({ ...OpenApi.fromApi(Api) });
