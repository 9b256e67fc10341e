export { AgentHarness, type AgentHarnessOptions, type Execution } from "./entrypoints/steps/AgentHarness.ts";
export { askUserForPermission, type AskUserOptions } from "./entrypoints/steps/askUser.ts";
export { type AcpAgentStepOptions, callModel, type CallModelOptions, step } from "./entrypoints/steps/builders.ts";
export { acpAgentTool, type AcpAgentToolOptions } from "./entrypoints/steps/delegate.ts";
export type { HarnessOptions } from "./entrypoints/steps/options.ts";
export {
  type AcpAgentRegistry,
  createAcpAgentRegistry,
  type ExecuteStepFn,
  type HydrateOptions,
  hydrateWorkflow,
  parseWorkflow,
} from "./entrypoints/steps/workflow.ts";
export { createAcpLoopbackPair, loopbackTransport } from "./adapters/acp/loopback.ts";
export { CapabilityUnsupportedError as AcpCapabilityError, TurnwiseError } from "./domain/errors.ts";
export type { Item } from "./domain/workflow/items.ts";
export { ModelParseError } from "./domain/session/output.ts";
export { isAbsolutePath, isWithinRoots, normalizePath } from "./domain/permissions/paths.ts";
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
} from "./domain/workflow/stepErrors.ts";
export {
  type KeepAlive,
  WORKFLOW_LIMITS,
  type WorkflowDocument,
  type WorkflowNode,
} from "./domain/workflow/workflow.ts";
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
export { Harness } from "./entrypoints/steps/layer.ts";
