import type * as Acp from "@agentclientprotocol/sdk";
import * as Effect from "effect/Effect";
import type { EventOf, PermissionOption } from "../../domain/session/events.ts";
import { type ApprovalReply, optionsMeaning } from "../../domain/permissions/permissions.ts";
import type { QuestionReply } from "../../domain/session/requests.ts";
import { at, stringAt } from "../../adapters/acp/json.ts";
import type { Peer } from "./peer.ts";

const OWN_OPTIONS = {
  allow: { optionId: "allow", name: "Allow", kind: "allow_once" },
  deny: { optionId: "deny", name: "Deny", kind: "reject_once" },
} as const;

interface Choice {
  readonly option: PermissionOption;
  readonly reply: ApprovalReply;
}

/** The agent's own answers where the core would pass them on, and otherwise ours. */
const offersOf = (agentOptions: ReadonlyArray<PermissionOption>, persist: boolean): ReadonlyArray<Choice> =>
  (["allow", "deny"] as const).flatMap((decision): ReadonlyArray<Choice> => {
    const usable = optionsMeaning(agentOptions, decision).filter(({ kind }) => persist || kind.endsWith("_once"));
    if (usable.length === 0) return [{ option: OWN_OPTIONS[decision], reply: { decision } }];
    return usable.map((option) => ({ option, reply: { decision, optionId: option.optionId } }));
  });

/** Asks the client for an approval. Anything but an option that was offered denies. */
export const askPermission = (
  { sessionId, request }: Peer,
  approval: EventOf<"approval_requested">,
  { toolCall, persist }: { readonly toolCall: Acp.ToolCallUpdate; readonly persist: boolean },
): Effect.Effect<ApprovalReply | "cancelled"> => {
  const offers = offersOf(approval.options ?? [], persist);
  const options = offers.map(({ option }) => option);
  return Effect.match(request("session/request_permission", { sessionId, toolCall, options }), {
    onFailure: (message) => ({ decision: "deny", reason: `The client could not ask: ${message}` }),
    onSuccess: (response) => {
      const outcome = at(response, "outcome", "outcome");
      if (outcome === "cancelled") return outcome;
      // An agent chooses the ids. If it gives two options the same one, the denial wins.
      const chosen = offers.findLast(({ option }) => option.optionId === at(response, "outcome", "optionId"));
      return outcome === "selected" && chosen !== undefined
        ? chosen.reply
        : { decision: "deny", reason: "The client chose no option that was offered." };
    },
  });
};

// A question that is left open would hold the turn until it expires.
const DECLINED = { declined: true } as const;

const formOf = (choices: ReadonlyArray<string>): Acp.ElicitationSchema =>
  choices.length === 0
    ? { type: "object", properties: { answer: { type: "string", title: "Answer" } }, required: ["answer"] }
    : {
        type: "object",
        properties: {
          choice: { type: "string", title: "Answer", enum: [...new Set(choices)] },
          answer: { type: "string", title: "Or in your own words" },
        },
      };

/** Puts a question to the client as a form. */
export const askQuestion = (
  { sessionId, capabilities, request }: Peer,
  { text, choices = [] }: EventOf<"question">,
): Effect.Effect<QuestionReply> => {
  if (!capabilities.elicitation?.form) return Effect.succeed(DECLINED);
  const form = { sessionId, mode: "form", message: text, requestedSchema: formOf(choices) } as const;
  return Effect.match(request("elicitation/create", form), {
    onFailure: () => DECLINED,
    onSuccess: (response) => {
      const given = ["choice", "answer"].map((field) => stringAt(response, "content", field)).filter(Boolean);
      return at(response, "action") === "accept" && given.length > 0 ? { text: given.join("\n") } : DECLINED;
    },
  });
};
