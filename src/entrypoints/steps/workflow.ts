import { runInNewContext } from "node:vm";
import * as Effect from "effect/Effect";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema";
import { InvalidOptionsError, messageOf } from "../../domain/errors.ts";
import { InvalidWorkflowError, UnknownAgentError, UnknownToolError } from "../../domain/workflow/stepErrors.ts";
import type { Awaitable, EmbedderTool } from "../../domain/session/tools.ts";
import {
  decodeWorkflow,
  readWorkflow,
  type WorkflowDocument,
  type WorkflowNode,
} from "../../domain/workflow/workflow.ts";
import type { Step, StepContext } from "../../services/steps/Step.ts";
import type { AcpAgent } from "../../adapters/acp/options.ts";
import { compile } from "../../adapters/node/jsonSchema.ts";
import { callModel, step } from "./builders.ts";

/** The agents that a workflow may name. */
export type AcpAgentRegistry = ReadonlyMap<string, AcpAgent>;

/** Runs one of the steps inside a sequence or a parallel, usually by way of `harness.run(step, input, context)`. */
export type ExecuteStepFn = (step: Step, input: unknown, context: StepContext) => Awaitable<unknown>;

/** What the names in a workflow stand for. */
export interface HydrateOptions {
  readonly acpAgents?: AcpAgentRegistry | undefined;
  readonly tools?: ReadonlyMap<string, EmbedderTool> | undefined;
  /** Omitted, the harness runs inner steps itself. */
  readonly executeStep?: ExecuteStepFn | undefined;
}

/** Registers each agent under its `agentId`, and under the name of its preset where that is free. */
export const createAcpAgentRegistry = (...agents: ReadonlyArray<AcpAgent>): AcpAgentRegistry => {
  const registry = new Map<string, AcpAgent>();
  for (const agent of agents) {
    if (registry.has(agent.agentId)) {
      throw new InvalidOptionsError({ message: `Two agents have the agentId "${agent.agentId}". Give each its own.` });
    }
    registry.set(agent.agentId, agent);
  }
  for (const agent of agents) if (agent.preset && !registry.has(agent.preset)) registry.set(agent.preset, agent);
  return registry;
};

/** Reads and checks the text of a workflow. */
export const parseWorkflow = (text: string): WorkflowDocument => Effect.runSync(readWorkflow(text));

const CHECK_TIMEOUT_MS = 1000;

const outputSchema = (schema: Record<string, unknown>, path: string): StandardSchemaV1 & StandardJSONSchemaV1 => {
  const check = Effect.runSync(
    Effect.try({
      try: () => compile(schema),
      catch: (cause) => new InvalidWorkflowError({ message: `Invalid workflow. ${path}: ${messageOf(cause)}`, cause }),
    }),
  );
  return {
    "~standard": {
      version: 1,
      vendor: "turnwise",
      jsonSchema: { input: () => schema, output: () => schema },
      validate: (value) => {
        // A document's `pattern` can backtrack for ever, and only a script's timeout stops a regular expression.
        const message: string | undefined = runInNewContext(
          "check(value)",
          { check, value },
          { timeout: CHECK_TIMEOUT_MS },
        );
        return message === undefined ? { value } : { issues: [{ message }] };
      },
    },
  };
};

const lookUp = <A>(
  known: ReadonlyMap<string, A> = new Map(),
  name: string,
  path: string,
  Unknown: typeof UnknownAgentError | typeof UnknownToolError,
): A => {
  const found = known.get(name);
  if (found !== undefined) return found;
  const names = [...known.keys()].join(", ") || "none";
  throw new Unknown({ message: `Invalid workflow. ${path}: "${name}" is not registered. Registered: ${names}.` });
};

const hydrate = (node: WorkflowNode, path: string, options: HydrateOptions): Step => {
  if (node.kind === "sequence" || node.kind === "parallel") {
    const { executeStep } = options;
    const steps = node.steps
      .map((inner, index) => hydrate(inner, `${path}steps.${index}.`, options))
      .map((inner) =>
        executeStep
          ? step.run({ id: inner.id, execute: (input, context) => executeStep(inner, input, context) })
          : inner,
      );
    return step[node.kind]({ ...node, steps });
  }
  const resolved = {
    output: node.output && outputSchema(node.output, `${path}output`),
    tools: node.tools?.map((name, index) => lookUp(options.tools, name, `${path}tools.${index}`, UnknownToolError)),
  };
  return node.kind === "call-model"
    ? callModel({ ...node, ...resolved })
    : step.acpAgent({
        ...node,
        ...resolved,
        agent: lookUp(options.acpAgents, node.agent, `${path}agent`, UnknownAgentError),
      });
};

/** Checks a document and turns it into a step. An error names the path of the field at fault. */
export const hydrateWorkflow = (document: WorkflowDocument, options: HydrateOptions = {}): Step => {
  const { $schema: _, ...node } = Effect.runSync(decodeWorkflow(document));
  return hydrate(node, "", options);
};
