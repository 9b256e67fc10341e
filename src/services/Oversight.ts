import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BudgetExceededError } from "../domain/errors.ts";
import type { EventBody } from "../domain/events.ts";
import type { Verdict } from "../domain/permissions.ts";
import type { Budget } from "../domain/spend.ts";
import type { Authorization, Channel } from "../ports/AgentBackend.ts";
import type { Referral, Resolution } from "./approvals/resolver.ts";

/** Whoever a turn works for besides its own session: a run of steps, or the turn that delegated to it. */
export interface Overseer {
  /** The limits that `checkBudget` holds, which the turn's backend must be able to measure. */
  readonly budget: Budget;
  readonly checkBudget: Effect.Effect<void, BudgetExceededError>;
  readonly onUsage: (usage: EventBody<"usage">) => void;
  /** Has the last word on a call that the turn's own rules would allow, or would put to a person. */
  readonly review?: ((request: Authorization, own: Verdict | Referral) => Effect.Effect<Resolution>) | undefined;
  /** Answers questions in place of `answer()`. */
  readonly ask: Channel["ask"];
}

/** Read when a turn is reserved. */
export const Oversight = Context.Reference<Overseer | undefined>("turnwise/Oversight", {
  defaultValue: () => undefined,
});
