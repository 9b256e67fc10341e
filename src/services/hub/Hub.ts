import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import * as SchemaTransformation from "effect/SchemaTransformation";
import type * as Stream from "effect/Stream";
import { errorClass, TurnwiseError } from "../../domain/errors.ts";
import { CostSource, Failure, SessionEvent, toFailure, TokenUsage, TurnStatus } from "../../domain/session/events.ts";
import { EventsOptions } from "../../domain/session/options.ts";
import { ApprovalReply } from "../../domain/permissions/permissions.ts";
import { Profile } from "../../domain/permissions/profile.ts";
import { QuestionReply } from "../../domain/session/requests.ts";

const { optional } = Schema;

/** As many sessions are open as the server allows. */
export class SessionLimitError extends errorClass("AGENT_SESSION_LIMIT_REACHED") {}

/** A request asks for more than the server grants. */
export class ForbiddenError extends errorClass("FORBIDDEN") {}

/** Carries any turnwise error between processes. It keeps its code and tag, but not its class. */
export const HubError = Failure.pipe(
  Schema.decodeTo(
    Schema.declare((value): value is TurnwiseError => value instanceof TurnwiseError),
    SchemaTransformation.transform({
      decode: ({ code, ...fields }): TurnwiseError => new (errorClass(code))(fields),
      encode: toFailure,
    }),
  ),
);

/** A session, and who is asking. To anyone but its owner, a session does not exist. */
export const SessionRef = Schema.Struct({ owner: Schema.NonEmptyString, sessionId: Schema.String });
export type SessionRef = typeof SessionRef.Type;

/** A session at a glance. */
export const SessionInfo = Schema.Struct({
  sessionId: Schema.String,
  createdAt: Schema.String,
  updatedAt: Schema.String,
  backend: Schema.String,
  /** The profile that it was created with. It runs under the server's if that has since become narrower. */
  profile: Profile,
  /** The start of its first prompt. */
  title: optional(Schema.String),
  turns: Schema.Int,
  /** Whether a turn has started and not ended. */
  running: Schema.Boolean,
  lastTurn: optional(Schema.Struct({ turnId: Schema.String, status: TurnStatus })),
  usage: TokenUsage,
  costUsd: Schema.Finite,
  costSource: CostSource,
});
export type SessionInfo = typeof SessionInfo.Type;

const isRequest = <Member extends (typeof SessionEvent.members)[number]>(
  member: Member,
): member is Extract<Member, { readonly fields: { readonly expiresAt: unknown } }> => "expiresAt" in member.fields;

/** A session, with the approvals and questions that wait for an answer. */
export const SessionDetail = Schema.Struct({
  ...SessionInfo.fields,
  pending: Schema.Array(Schema.Union(SessionEvent.members.filter(isRequest))),
});
export type SessionDetail = typeof SessionDetail.Type;

const withText = Schema.Struct({ ...SessionRef.fields, text: Schema.String });

/** What each operation on one session takes and gives. All of it is JSON, so a hub can be on another machine. */
export const operations = {
  /** The caller chooses the id, so that a request can be routed before its session exists. */
  create: { payload: Schema.Struct({ ...SessionRef.fields, profile: optional(Profile) }), success: Schema.Void },
  get: { payload: SessionRef, success: SessionDetail },
  delete: { payload: SessionRef, success: Schema.Void },
  startTurn: { payload: withText, success: Schema.Struct({ turnId: Schema.String }) },
  answer: {
    payload: Schema.Struct({
      ...SessionRef.fields,
      requestId: Schema.String,
      reply: Schema.Union([ApprovalReply, ...QuestionReply.members]),
    }),
    success: Schema.Literals(["accepted", "expired", "cancelled", "unknown"]),
  },
  steer: { payload: withText, success: Schema.Literals(["injected", "queued", "no_turn"]) },
  cancel: { payload: SessionRef, success: Schema.Void },
  /** A stream of `success`. */
  events: { payload: Schema.Struct({ ...SessionRef.fields, ...EventsOptions.fields }), success: SessionEvent },
};

type Operations = typeof operations;

type Call<Name extends keyof Operations> = (
  request: Operations[Name]["payload"]["Type"],
) => Effect.Effect<Operations[Name]["success"]["Type"], TurnwiseError>;

/** Sessions addressed by id and owner. Whether one is open at the moment, and where, is the hub's business. */
export class Hub extends Context.Service<
  Hub,
  {
    readonly create: Call<"create">;
    /** The owner's sessions, the most recently updated first. It reads only the store. */
    readonly list: (owner: string) => Effect.Effect<ReadonlyArray<SessionInfo>, TurnwiseError>;
    readonly get: Call<"get">;
    /** Cancels a running turn, ends the session's readers and removes its transcript. */
    readonly delete: Call<"delete">;
    /** Starts a turn that runs whether or not anyone reads it. */
    readonly startTurn: Call<"startTurn">;
    readonly answer: Call<"answer">;
    readonly steer: Call<"steer">;
    readonly cancel: Call<"cancel">;
    /** The events after a cursor. With `follow` it goes on, across closes and resumes, until the session is deleted. */
    readonly events: (request: Operations["events"]["payload"]["Type"]) => Stream.Stream<SessionEvent, TurnwiseError>;
  }
>()("turnwise/Hub") {}
