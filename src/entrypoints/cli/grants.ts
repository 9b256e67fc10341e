import * as Predicate from "effect/Predicate";
import * as Struct from "effect/Struct";
import type { OnPermissionRequest, ToolCall } from "../../domain/permissions/permissions.ts";
import { isEdit } from "./rules.ts";

/** The reason that a transcript gives for a grant, and for each call that it then allows. */
export const GRANTED = "Allowed for this session.";

/** A chance to allow one call for the rest of a chat. */
export interface Offer {
  readonly subject: "command" | "call";
  readonly accept: () => void;
}

/** The calls that a person has allowed for the rest of a chat. Nothing is stored. */
export interface Grants {
  /** The resolver asks this after the profile and the deny rules, so a grant beats neither. */
  readonly onPermissionRequest: OnPermissionRequest;
  readonly offerFor: (requestId: string) => Offer | undefined;
  readonly clear: () => void;
}

/** What a command's input says besides the command, such as where it runs. A card shows it, and a grant is bound to it. */
export const besidesCommand = (input: unknown): object => {
  if (!Predicate.isObject(input)) return {};
  // Beside a command, a description is the model's remark, and is worded anew each time.
  return "command" in input ? Struct.omit(input, ["command", "description"]) : input;
};

/**
 * All that a call does, unmasked, so that only its very like matches. There is none for an edit, whose next diff nobody
 * has seen, or for a call of which only a title is known.
 */
const identityOf = ({ name, kind, title, command, paths, diff, rawInput, delegate }: ToolCall): string | undefined => {
  const input = Predicate.isObject(rawInput) ? rawInput : {};
  if (diff !== undefined || isEdit(kind) || (command === undefined && Object.keys(input).length === 0))
    return undefined;
  const what = kind === "execute" && "command" in input ? [input.command, besidesCommand(input)] : [title, rawInput];
  return JSON.stringify([name, kind, command, paths, delegate, what]);
};

/** Makes a chat's grants. There are none at first. */
export const makeGrants = (): Grants => {
  const granted = new Set<string>();
  const offers = new Map<string, Offer>();
  return {
    onPermissionRequest: ({ requestId, toolCall }) => {
      const identity = identityOf(toolCall);
      if (identity === undefined) return undefined;
      if (granted.has(identity)) return { decision: "allow", reason: GRANTED };
      const subject = toolCall.command === undefined ? "call" : "command";
      offers.set(requestId, { subject, accept: () => void granted.add(identity) });
      return undefined;
    },
    offerFor: (requestId) => {
      const offer = offers.get(requestId);
      offers.delete(requestId);
      return offer;
    },
    clear: () => granted.clear(),
  };
};
