export { AgentHarness, type AgentHarnessOptions, type Execution } from "./adapters/steps/AgentHarness.ts";
export { askUserForPermission, type AskUserOptions } from "./adapters/steps/askUser.ts";
export { type AcpAgentStepOptions, callModel, type CallModelOptions, step } from "./adapters/steps/builders.ts";
export { acpAgentTool, type AcpAgentToolOptions } from "./adapters/steps/delegate.ts";
export type { HarnessOptions } from "./adapters/steps/options.ts";
export {
  type AcpAgentRegistry,
  createAcpAgentRegistry,
  type ExecuteStepFn,
  type HydrateOptions,
  hydrateWorkflow,
  parseWorkflow,
} from "./adapters/steps/workflow.ts";
export { createAcpLoopbackPair, loopbackTransport } from "./adapters/acp/loopback.ts";
export { CapabilityUnsupportedError as AcpCapabilityError, TurnwiseError } from "./domain/errors.ts";
export type { Item } from "./domain/items.ts";
export { ModelParseError } from "./domain/output.ts";
export { isAbsolutePath, isWithinRoots, normalizePath } from "./domain/paths.ts";
export {
  CancelledError,
  InvalidWorkflowError,
  ModelRefusedError,
  ReuseWithoutKeepAliveError,
  SessionAgentConflictError,
  SessionCapabilityConflictError,
  StepFailedError,
  StepTimedOutError,
  UnknownAgentError,
  UnknownToolError,
} from "./domain/stepErrors.ts";
export { type KeepAlive, WORKFLOW_LIMITS, type WorkflowDocument, type WorkflowNode } from "./domain/workflow.ts";
export type { ContextData, Step, StepContext, StepEvent, StepMeta } from "./services/steps/Step.ts";
export type { FeedOptions } from "./services/steps/feed.ts";
export type { ContextOptions } from "./services/steps/frame.ts";
export type { AcpSessionInfo } from "./services/steps/pool.ts";
export type { PermissionDecision, PermissionPrompt } from "./services/steps/requests.ts";
export { type OnQuestion, Steps } from "./services/steps/Steps.ts";
export {
  type AcpAgent,
  claudeCode,
  codex,
  customAcpAgent,
  defineAcpAgent,
  gemini,
  opencode,
  pi,
  qwen,
} from "./wiring/acp.ts";
export { Harness } from "./wiring/steps.ts";
