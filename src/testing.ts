export {
  layer as scriptedBackend,
  type Script,
  type ScriptedBackendOptions,
  type ScriptedCall,
  type ScriptedStep,
  type ScriptedTurn,
} from "./adapters/memory/ScriptedBackend.ts";
export * as ScriptedBackend from "./adapters/memory/ScriptedBackend.ts";
export { MemoryHost, MemorySessions } from "./wiring/memory.ts";
export { MemoryStore } from "./wiring/stores.ts";
export { backendContract, type BackendSubject, type ModelAction } from "./entrypoints/promise/contracts/backend.ts";
export type { ContractCase } from "./entrypoints/promise/contracts/case.ts";
export { storeContract } from "./entrypoints/promise/contracts/store.ts";
export { brokenRule } from "./domain/session/invariants.ts";
export {
  ScriptedModel,
  scriptedModelBackend,
  type ScriptedModelOptions,
  type ScriptedModelStep,
  type ScriptedReply,
} from "./wiring/scriptedModel.ts";
export {
  createAcpLoopbackPair,
  type LoopbackAgent,
  type LoopbackConnection,
  type LoopbackEnd,
  loopbackTransport,
} from "./adapters/acp/loopback.ts";
