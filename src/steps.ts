export { AgentHarness, type AgentHarnessOptions, type Execution } from "./entrypoints/steps/AgentHarness.ts";
export { askUserForPermission, type AskUserOptions } from "./entrypoints/steps/askUser.ts";
export {
  type AcpAgentStepOptions,
  type BestOfStepOptions,
  callModel,
  type CallModelOptions,
  step,
} from "./entrypoints/steps/builders.ts";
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
export {
  createAcpLoopbackPair,
  type LoopbackConnection as AcpClientHost,
  loopbackTransport,
} from "./adapters/acp/loopback.ts";
export { CapabilityUnsupportedError as AcpCapabilityError, TurnwiseError } from "./domain/errors.ts";
export type { Item } from "./domain/workflow/items.ts";
export { ModelParseError } from "./domain/session/output.ts";
export type {
  OnPermissionRequest,
  PermissionPolicy,
  PermissionRequest,
  PermissionRule,
} from "./domain/permissions/permissions.ts";
export type { ContentBlock } from "./domain/session/content.ts";
export type { PermissionOption, ToolKind } from "./domain/session/events.ts";
export type { McpServer } from "./domain/mcp.ts";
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
export type { BestOfResult, ContextData, Step, StepContext, StepEvent, StepMeta } from "./services/steps/Step.ts";
export type { FeedOptions } from "./services/steps/feed.ts";
export type { ContextOptions } from "./services/steps/frame.ts";
export type { AcpSessionInfo, AcpSessionInfo as AcpSession } from "./services/steps/pool.ts";
export type { PermissionDecision, PermissionPrompt } from "./services/steps/requests.ts";
export { type OnQuestion, Steps } from "./services/steps/Steps.ts";
export {
  type AcpAgent,
  type AcpTransport,
  type AcpTransportFactory,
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
