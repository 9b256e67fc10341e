import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import { InvalidOptionsError } from "../../domain/errors.ts";
import { narrowest, Profile } from "../../domain/permissions/profile.ts";

const MODES: Record<Profile, { readonly name: string; readonly description: string }> = {
  none: { name: "No access", description: "Talks, and touches no files" },
  read: { name: "Read only", description: "Reads and searches, and changes nothing" },
  ask: { name: "Ask", description: "Asks before it edits a file or runs a command" },
  full: { name: "Full access", description: "Edits files and runs commands without asking" },
};

/** The profiles that are no wider than `ceiling`. */
export const modesUpTo = (ceiling: Profile): ReadonlyArray<Profile> =>
  Profile.literals.filter((profile) => narrowest(profile, ceiling) === profile);

/** `value`, if it is one of those on offer. */
export const choose = <A extends string>(
  what: string,
  offered: ReadonlyArray<A>,
  value: unknown,
): Effect.Effect<A, InvalidOptionsError> => {
  const found = offered.find((each) => each === value);
  const message = `The ${what} ${JSON.stringify(value)} is not on offer. Choose from: ${offered.join(", ") || "nothing"}.`;
  return found === undefined ? Effect.fail(new InvalidOptionsError({ message })) : Effect.succeed(found);
};

/** What a session offers, and where it stands. */
export interface Offer {
  readonly ceiling: Profile;
  readonly profile: Profile;
  readonly models: ReadonlyArray<string>;
  readonly model: string | undefined;
}

/** The mode is stated twice, because a client that knows config options ignores `modes`. */
export const settingsOf = ({ ceiling, profile, models, model }: Offer) => {
  const availableModes = modesUpTo(ceiling).map((id) => ({ id, ...MODES[id] }));
  const select = (id: string, name: string, currentValue: string, options: Array<Acp.SessionConfigSelectOption>) =>
    ({ type: "select", id, category: id, name, currentValue, options }) satisfies Acp.SessionConfigOption;
  const modeOptions = availableModes.map(({ id, ...mode }) => ({ value: id, ...mode }));
  const modelOptions = models.map((value) => ({ value, name: value }));
  return {
    modes: { currentModeId: profile, availableModes },
    configOptions: [
      select("mode", "Mode", profile, modeOptions),
      ...(model === undefined ? [] : [select("model", "Model", model, modelOptions)]),
    ],
  };
};
