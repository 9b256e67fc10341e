import type { RaceBasics, RaceHooks } from "../../services/changes/bestOf.ts";
import type { AnyStep, BestOfResult, ContextData, Step, StepFunction, StepSession } from "../../services/steps/Step.ts";
import type { AgentStepOptions, ModelStepOptions, Typed } from "./options.ts";

/** The options of `step.acpAgent`: those of the ACP backend, and those of a session and its turn. */
export type AcpAgentStepOptions<Data = ContextData, Input = unknown, Output = string> = Typed<
  typeof AgentStepOptions.Type,
  Data,
  Input,
  Output
>;

/** The options of `callModel`: those of the native backend, and those of a session and its turn. */
export type CallModelOptions<Data = ContextData, Input = unknown, Output = string> = Typed<
  typeof ModelStepOptions.Type,
  Data,
  Input,
  Output
>;

/** The options of `step.bestOf`. Each step brings its own prompt and rules. */
export interface BestOfStepOptions<Steps = ReadonlyArray<AnyStep>>
  extends
    Pick<RaceHooks<StepSession>, "check" | "pick" | "onAttempt">,
    Pick<RaceBasics, "budget" | "sandbox" | "isolate" | "checkpoints" | "keep"> {
  readonly id: string;
  /** Steps of `step.acpAgent` and `callModel`. Their ids are the attempts' labels. */
  readonly steps: Steps;
}

type DataOf<S> = [S] extends [Step<infer Data, never>] ? Data : never;
type InputOf<S> = [S] extends [Step<never, infer Input>] ? Input : never;
type OutputOf<S> = S extends Step<never, never, infer Output> ? Output : never;
type Last<S extends ReadonlyArray<unknown>> = S extends readonly [...unknown[], infer Final] ? Final : S[number];

type Chained<S> = S extends readonly [infer First, infer Next, ...infer Rest]
  ? Next extends Step<never, OutputOf<First>>
    ? Chained<[Next, ...Rest]>
    : "A step does not take the output of the step before it"
  : unknown;

/** A step that takes one turn of turnwise's own model loop. */
export const callModel = <Data = ContextData, Input = unknown, Output = string>(
  options: CallModelOptions<Data, Input, Output>,
): NoInfer<Step<Data, Input, Output>> => ({ ...options, kind: "call-model" });

/** Builds steps. A harness checks their options before it runs any of them. */
export const step = {
  /** One turn of an ACP agent. */
  acpAgent: <Data = ContextData, Input = unknown, Output = string>(
    options: AcpAgentStepOptions<Data, Input, Output>,
  ): NoInfer<Step<Data, Input, Output>> => ({ ...options, kind: "acp-agent" }),

  /** Each step takes the output of the one before. */
  sequence: <const S extends ReadonlyArray<AnyStep>>(options: {
    readonly id: string;
    readonly steps: S & Chained<S>;
  }): Step<DataOf<S[number]>, InputOf<S[0]>, OutputOf<Last<S>>> => ({ ...options, kind: "sequence" }),

  /** Every step takes the same input, and the outputs come in the same order. The first failure cancels the rest. */
  parallel: <const S extends ReadonlyArray<AnyStep>>(options: {
    readonly id: string;
    readonly steps: S;
    /** How many run at once. All of them when omitted. */
    readonly concurrency?: number | undefined;
  }): Step<DataOf<S[number]>, InputOf<S[number]>, { -readonly [K in keyof S]: OutputOf<S[K]> }> => ({
    ...options,
    kind: "parallel",
  }),

  /** Races the steps on the same input, each in a copy of its directory, and applies the winner's changes. */
  bestOf: <const S extends ReadonlyArray<AnyStep>>(
    options: BestOfStepOptions<S>,
  ): Step<DataOf<S[number]>, InputOf<S[number]>, BestOfResult<OutputOf<S[number]>>> => ({
    ...options,
    kind: "best-of",
  }),

  /** A function of yours, for a branch or a loop. Steps that it runs in its `context` belong to the same run. */
  run: <Data = ContextData, Input = unknown, Output = unknown>(options: {
    readonly id: string;
    readonly execute: StepFunction<Data, Input, Output>;
  }): NoInfer<Step<Data, Input, Output>> => ({ ...options, kind: "run" }),
};
