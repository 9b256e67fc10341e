import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Scope from "effect/Scope";
import * as Tracer from "effect/Tracer";
import { DEFAULT_APPROVAL_TIMEOUT_MS, type SendOptions, type SessionOptions } from "../../domain/options.ts";
import { isSupervised } from "../../domain/permissions.ts";
import { type Budget, overspent, type SpendMeter } from "../../domain/spend.ts";
import type { Channel } from "../../ports/AgentBackend.ts";
import type { Approvals } from "../approvals/decide.ts";
import { type CallingSession, CallingTurn } from "./delegation.ts";
import type { Inbox } from "../approvals/inbox.ts";
import { Oversight } from "../Oversight.ts";
import type { TurnSpans } from "./spans.ts";
import type { ToolSet } from "../tools/Tools.ts";
import type { TurnOptions } from "./turn.ts";

/** What all the turns of a session are connected to. */
export interface Switchboard {
  readonly sessionId: string;
  readonly options: SessionOptions;
  readonly tools: ToolSet;
  readonly meter: SpendMeter;
  readonly calling: CallingSession;
  readonly approvals: Approvals["Service"];
  readonly inbox: Inbox;
}

/** One turn's rules and limits, and the channel that applies them. */
export interface TurnLine extends Pick<TurnOptions, "connect" | "supervised" | "checkBudget"> {
  /** Has every limit that `checkBudget` holds. */
  readonly budget: Budget;
}

const withoutOwnership = Context.omit(Scope.Scope, Tracer.ParentSpan, Oversight);

/** Connects a turn. `context` is that of the fiber that sent it, whose services its embedder tools get. */
export const turnLine = (
  { sessionId, options, tools, meter, calling, approvals, inbox }: Switchboard,
  turn: { readonly turnId: string; readonly send: SendOptions; readonly spans: TurnSpans },
  context: Context.Context<never>,
): TurnLine => {
  const { turnId, send, spans } = turn;
  const overseer = Context.get(context, Oversight);
  const rules = {
    profile: options.profile,
    timeoutMs: options.approvalTimeoutMs ?? DEFAULT_APPROVAL_TIMEOUT_MS,
    permissions: send.permissions ?? options.permissions,
    beforeToolCall: send.beforeToolCall ?? options.beforeToolCall,
    onPermissionRequest: send.onPermissionRequest ?? options.onPermissionRequest,
  };
  const budget = {
    maxCostUsd: options.budget?.maxCostUsd ?? overseer?.budget.maxCostUsd,
    maxTokens: options.budget?.maxTokens ?? overseer?.budget.maxTokens,
  };
  const checkBudget = Effect.suspend(
    () => overspent(options.budget ?? {}, meter.total) ?? overseer?.checkBudget ?? Effect.void,
  );

  const connect: TurnOptions["connect"] = (recorder, stopping) => {
    const desk = approvals.desk({ inbox, record: recorder.record, turn: { rules, overseer, ...stopping } });
    const emit: Channel["emit"] = (event) => {
      recorder.emit(event);
      if (event.type === "usage") overseer?.onUsage(event);
    };
    const run = tools.during({ sessionId, turnId, authorize: desk.authorize, stopped: stopping.stopped });
    const callTool: Channel["callTool"] = (call) =>
      run(call).pipe(
        Effect.provideService(CallingTurn, {
          ...desk,
          emit,
          budget,
          checkBudget,
          session: calling,
          callId: call.callId,
        }),
        Effect.withParentSpan(spans.of(call.callId)),
        Effect.provideContext(withoutOwnership(context)),
      );
    return { ...desk, emit, callTool };
  };

  return { connect, budget, checkBudget, supervised: isSupervised(rules) || overseer?.review !== undefined };
};
