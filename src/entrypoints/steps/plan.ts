import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { InvalidOptionsError, type TurnwiseError } from "../../domain/errors.ts";
import { callback, decodeOptions } from "../../domain/validation.ts";
import { Concurrency } from "../../domain/workflow/workflow.ts";
import { raceFields } from "../../services/changes/bestOf.ts";
import type { ContextData, Plan, RacePlan, StepFunction, TurnPlan } from "../../services/steps/Step.ts";
import { raceHostOf } from "../../wiring/bestOf.ts";
import { AgentStepOptions, ModelStepOptions } from "./options.ts";
import { planAgent, planModel, type HarnessSetup } from "./planTurn.ts";

const id = Schema.NonEmptyString;
const group = { id, steps: Schema.Array(Schema.Unknown).check(Schema.isMinLength(1)) };
const Sequence = Schema.Struct(group);
const Parallel = Schema.Struct({ ...group, concurrency: Schema.optional(Concurrency) });
const BestOf = Schema.Struct({ ...group, ...raceFields });
const Run = Schema.Struct({ id, execute: callback<StepFunction<ContextData, unknown, unknown>>() });

const decodeHead = decodeOptions(
  Schema.StructWithRest(
    Schema.Struct({ id, kind: Schema.Literals(["acp-agent", "call-model", "sequence", "parallel", "run", "best-of"]) }),
    [Schema.Record(Schema.String, Schema.Unknown)],
  ),
  "step",
);

const isEntrant = (plan: Plan): plan is TurnPlan => plan.kind === "turn" && plan.keepAlive === "step" && !plan.loads;

const planRace = (options: typeof BestOf.Type, steps: ReadonlyArray<Plan>, harness: HarnessSetup) => {
  const { id, isolate = true, checkpoints, sandbox, steps: _given, ...rules } = options;
  const refuse = (message: string) => new InvalidOptionsError({ message: `Step "${id}" ${message}` });
  if (!steps.every(isEntrant))
    return refuse("can race only step.acpAgent and callModel, each in a new session: no session.keepAlive or load.");
  if (new Set(steps.map((step) => step.id)).size < steps.length)
    return refuse("tells its steps apart by their ids. Give each its own.");
  const session = { isolate, checkpoints, sandbox, budget: rules.budget };
  const host = Effect.map(harness.host, raceHostOf);
  return Effect.succeed({ ...rules, kind: "best-of", id, steps, session, host } as RacePlan);
};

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
    case "best-of": {
      const options = yield* decode(BestOf);
      return yield* planRace(options, yield* planAll(options.steps), harness);
    }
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
