import { errorClass, type TurnwiseError } from "../errors.ts";
import type { EventOf } from "../session/events.ts";
import { errorOfCode } from "../session/result.ts";

/** The model or the agent declined to answer. */
export class ModelRefusedError extends errorClass("model_refused") {}
/** The context was aborted, or the step's turn was cancelled. */
export class CancelledError extends errorClass("cancelled") {}
/** The step's turn ran past its `turnTimeoutMs`. */
export class StepTimedOutError extends errorClass("timed_out") {}
/** The function of a `step.run`, or of a `prompt`, failed. `cause` is what it threw. */
export class StepFailedError extends errorClass("step_failed") {}
/** `session.reuse` was given without a `keepAlive` that outlasts the step. */
export class ReuseWithoutKeepAliveError extends errorClass("ACP_REUSE_WITHOUT_KEEPALIVE") {}
/** A step joins a kept session that runs another agent. */
export class SessionAgentConflictError extends errorClass("ACP_SESSION_AGENT_CONFLICT") {}
/** A step joins a kept session that was opened with other options; `detail` names the first. */
export class SessionCapabilityConflictError extends errorClass("ACP_SESSION_CAPABILITY_CONFLICT") {}
/** A workflow names an agent that is not in the registry. */
export class UnknownAgentError extends errorClass("UNKNOWN_ACP_AGENT_REFERENCE") {}
/** A workflow names a tool that it was not given. */
export class UnknownToolError extends errorClass("UNKNOWN_TOOL_REFERENCE") {}
/** A workflow document is malformed or past a limit. */
export class InvalidWorkflowError extends errorClass("INVALID_WORKFLOW") {}

/** Whether a turn was cut short by a limit on its length, which leaves a usable answer. */
export const reachedLimit = ({ stopReason }: EventOf<"turn_end">): boolean =>
  stopReason === "max_tokens" || stopReason === "max_turn_requests";

/** The error that a step raises for a turn that ended this way, if any. */
export const errorOfTurn = (stepId: string, end: EventOf<"turn_end">): TurnwiseError | undefined => {
  const { status, stopReason, error, output } = end;
  if (status === "completed" || reachedLimit(end)) return undefined;
  if (status === "timed_out") return new StepTimedOutError({ message: `Step "${stepId}" ran past its turnTimeoutMs.` });
  if (error === undefined || stopReason === "cancelled") {
    return new CancelledError({ message: `Step "${stepId}" was cancelled.` });
  }
  const { code, ...rest } = error;
  const fields = { ...rest, message: `Step "${stepId}" failed. ${error.message}` };
  if (stopReason === "refusal") return new ModelRefusedError(fields);
  return errorOfCode(code, fields, output);
};
