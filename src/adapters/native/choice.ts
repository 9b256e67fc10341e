import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { CapabilityUnsupportedError, ModelMismatchError } from "../../domain/errors.ts";
import { Effort, formatModel, ModelString, parseModel } from "../../domain/model/model.ts";
import { decodeOptions } from "../../domain/validation.ts";
import type { Settings } from "../../ports/AgentBackend.ts";

/** The model string that the backend was given, and the one in use, which `configure` may have changed. */
export interface Choice {
  readonly option: string;
  readonly current: string;
}

/**
 * The choice that a session opens with. A resume may name the model that the session started on or the one that it
 * was moved to, and goes on with the latter. An effort that differs from last time's option is a new wish, and wins.
 */
export const openingChoice = (option: string, saved: Choice | undefined): Effect.Effect<Choice, ModelMismatchError> => {
  if (saved === undefined) return Effect.succeed({ option, current: option });
  const [given, before, current] = [parseModel(option), parseModel(saved.option), parseModel(saved.current)];
  if (given.name !== before.name && given.name !== current.name) {
    return Effect.fail(
      new ModelMismatchError({
        message: `The session uses "${current.name}", not "${given.name}". Resume it with that model, then call configure({ model }) to change it.`,
        stored: current.name,
        given: given.name,
      }),
    );
  }
  if (given.effort === before.effort) return Effect.succeed(saved);
  const { effort } = given;
  return Effect.succeed({ option: formatModel({ ...before, effort }), current: formatModel({ ...current, effort }) });
};

const decodeSettings = decodeOptions(
  Schema.Struct({
    model: Schema.optional(ModelString),
    effort: Schema.optional(Schema.Literals([...Effort.literals, "default"])),
  }),
  "settings",
);

/** The choice after `configure`. What the settings leave out stays, and the effort `default` clears it. */
export const configuredChoice = Effect.fnUntraced(function* (choice: Choice, { mode, ...settings }: Settings) {
  if (mode !== undefined) {
    return yield* new CapabilityUnsupportedError({
      message: "The native backend has no modes. Use the profile and permissions to limit what it may do.",
      capability: "mode",
    });
  }
  const { model = choice.current, effort } = yield* decodeSettings(settings);
  const named = parseModel(model);
  const level = effort === "default" ? undefined : (effort ?? named.effort ?? parseModel(choice.current).effort);
  return { option: choice.option, current: formatModel({ name: named.name, effort: level }) };
});
