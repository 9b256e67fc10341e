import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import type { TurnwiseError } from "../../domain/errors.ts";
import { callback, decodeOptions } from "../../domain/validation.ts";
import { Concurrency } from "../../domain/workflow/workflow.ts";
import type { ContextData, Plan, StepFunction } from "../../services/steps/Step.ts";
import { AgentStepOptions, ModelStepOptions } from "./options.ts";
import { planAgent, planModel, type HarnessSetup } from "./planTurn.ts";

const id = Schema.NonEmptyString;
const group = { id, steps: Schema.Array(Schema.Unknown).check(Schema.isMinLength(1)) };
const Sequence = Schema.Struct(group);
const Parallel = Schema.Struct({ ...group, concurrency: Schema.optional(Concurrency) });
const Run = Schema.Struct({ id, execute: callback<StepFunction<ContextData, unknown, unknown>>() });

const decodeHead = decodeOptions(
  Schema.StructWithRest(
    Schema.Struct({ id, kind: Schema.Literals(["acp-agent", "call-model", "sequence", "parallel", "run"]) }),
    [Schema.Record(Schema.String, Schema.Unknown)],
  ),
  "step",
);

/** Checks a step and every step in it, so that a mistake in the last is found before the first has spent anything. */
export const planStep = Effect.fnUntraced(function* (
  step: unknown,
  harness: HarnessSetup,
): Effect.fn.Return<Plan, TurnwiseError> {
  const { kind, ...given } = yield* decodeHead(step);
  const decode = <S extends Schema.ConstraintDecoder<unknown>>(schema: S) =>
    decodeOptions(schema, `step "${given.id}"`)(given);
  const planAll = (steps: ReadonlyArray<unknown>) => Effect.forEach(steps, (inner) => planStep(inner, harness));
  switch (kind) {
    case "acp-agent":
      return yield* planAgent(yield* decode(AgentStepOptions), harness);
    case "call-model":
      return planModel(yield* decode(ModelStepOptions), harness);
    case "run":
      return { kind, ...(yield* decode(Run)) };
    case "sequence":
      return { kind, steps: yield* planAll((yield* decode(Sequence)).steps) };
    case "parallel": {
      const { steps, concurrency = "unbounded" } = yield* decode(Parallel);
      return { kind, steps: yield* planAll(steps), concurrency };
    }
  }
});
