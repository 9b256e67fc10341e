import * as Schema from "effect/Schema";
import { NO_SPEND, type Spend } from "../spend/spend.ts";
import { TokenUsage } from "./events.ts";
import { initialState, type SessionState } from "./state.ts";
import { Parent, Tenancy } from "./transcript.ts";

/** A stored session at a glance. */
export interface SessionSummary
  extends
    Spend,
    Pick<
      SessionState,
      | "sessionId"
      | "createdAt"
      | "updatedAt"
      | "backend"
      | "workdir"
      | "title"
      | "turns"
      | "lastTurn"
      | "tenancy"
      | "parent"
    > {
  /** A turn with no end yet: it is running, or a crash cut it short and no resume has followed. */
  readonly unfinishedTurnId: string | undefined;
}

/** The part of a session's state that a listing shows. */
export const summaryOf = (state: SessionState): SessionSummary => {
  const { sessionId, createdAt, updatedAt, backend, workdir, title, turns, lastTurn, turn, spent = NO_SPEND } = state;
  return {
    sessionId,
    createdAt,
    updatedAt,
    backend,
    workdir,
    title,
    turns,
    lastTurn,
    unfinishedTurnId: turn?.turnId,
    ...spent,
    ...(state.tenancy && { tenancy: state.tenancy }),
    ...(state.parent && { parent: state.parent }),
  };
};

/** A summary as JSON. Its enumerations are open, like those of the log. One that does not fit is made again. */
export const StoredSummary = Schema.Struct({
  sessionId: Schema.String,
  createdAt: Schema.String,
  updatedAt: Schema.String,
  backend: Schema.String,
  workdir: Schema.optionalKey(Schema.String),
  title: Schema.optionalKey(Schema.String),
  turns: Schema.Int,
  lastTurn: Schema.optionalKey(Schema.Struct({ turnId: Schema.String, status: Schema.String })),
  unfinishedTurnId: Schema.optionalKey(Schema.String),
  usage: TokenUsage,
  costUsd: Schema.Finite,
  costSource: Schema.String,
  tenancy: Schema.optionalKey(Tenancy),
  parent: Schema.optionalKey(Parent),
} satisfies Record<keyof SessionSummary, Schema.Top>);
export type StoredSummary = typeof StoredSummary.Type;

/** A stored summary with the members that JSON left out. */
export const fromStored = (stored: StoredSummary): SessionSummary =>
  ({ ...summaryOf(initialState(stored)), ...stored }) as SessionSummary;
