import { NO_SPEND, type Spend } from "../spend/spend.ts";
import type { SessionState } from "./state.ts";

/** A stored session at a glance. */
export interface SessionSummary
  extends
    Spend,
    Pick<
      SessionState,
      "sessionId" | "createdAt" | "updatedAt" | "backend" | "workdir" | "title" | "turns" | "lastTurn"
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
  };
};
