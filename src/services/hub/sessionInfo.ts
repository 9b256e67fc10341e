import * as Schema from "effect/Schema";
import { Profile } from "../../domain/permissions/profile.ts";
import { CostSource, SessionEvent, TokenUsage, TurnStatus } from "../../domain/session/events.ts";

const { optional } = Schema;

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
  /** What its client created it with, less the keys that the server set. */
  metadata: Schema.optionalKey(Schema.JsonObject),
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
