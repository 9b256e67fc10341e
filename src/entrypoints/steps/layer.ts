import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { HarnessOptions } from "./options.ts";
import { planStep } from "./plan.ts";
import type { HarnessSetup } from "./planTurn.ts";
import type { InvalidOptionsError } from "../../domain/errors.ts";
import { decodeOptions } from "../../domain/validation.ts";
import { makeSteps, Steps } from "../../services/steps/Steps.ts";
import type { HostServices } from "../../wiring/host.ts";

const decode = decodeOptions(HarnessOptions, "harness options");

/** Puts steps on the two backends, on this host. */
export const makeHarness = Effect.fnUntraced(function* (given: HarnessOptions, host: HarnessSetup["host"]) {
  const options = yield* decode(given);
  return yield* makeSteps({
    plan: (step) => planStep(step, { ...options, host }),
    placement: { workdir: options.workdir ?? process.cwd(), ceiling: options.profile ?? "full", hidden: [] },
    budget: options.budget,
    onQuestion: options.onQuestion,
  });
});

/** `Steps` for Effect programs. Its sessions are kept in the `TranscriptStore` that it is given, or else in memory. */
export const Harness = {
  layer: (options: HarnessOptions = {}): Layer.Layer<Steps, InvalidOptionsError, HostServices> =>
    Layer.effect(
      Steps,
      Effect.gen(function* () {
        const host = yield* Effect.context<HostServices>();
        return (yield* makeHarness(options, Effect.succeed(host))).steps;
      }),
    ),
};
