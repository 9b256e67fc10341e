import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { SessionOptions } from "../../domain/session/options.ts";
import type { ApprovalReply } from "../../domain/permissions/permissions.ts";
import type { Profile } from "../../domain/permissions/profile.ts";
import type { Question } from "../../ports/AgentBackend.ts";
import type { PendingRequest, Reply } from "../../domain/session/requests.ts";
import { GRANTED, type Grants } from "./grants.ts";
import { canAsk, type Keyboard, takeKeyboard } from "./keyboard.ts";
import { screen } from "./screen.ts";

/** Gets the reply to a request that has been shown. There is none if the person pressed Ctrl-C or Ctrl-D. */
export type Person = (
  request: Pick<PendingRequest, "type"> & Pick<Question, "choices"> & { readonly requestId?: string },
) => Effect.Effect<Reply | undefined>;

/** Long enough for the terminal to hand over the keys that were pressed before it was read. */
const TYPED_AHEAD_MS = 50;

/** The answer to an approval that nobody can be asked for. */
export const NO_TERMINAL: ApprovalReply = {
  decision: "deny",
  reason: "There is no terminal to ask on, so approvals are denied.",
};

/** Only a plain yes allows. Other words tell the agent why not. */
const decisionIn = (text: string): ApprovalReply => {
  if (/^y(es)?$/i.test(text)) return { decision: "allow" };
  return /^(no?)?$/i.test(text) ? { decision: "deny" } : { decision: "deny", reason: text };
};

/** A number picks a choice, unless it is a choice itself. */
const answerIn = (text: string, choices: ReadonlyArray<string> = []): Reply => ({
  text: (/^\d+$/.test(text) && !choices.includes(text) ? choices[Number(text) - 1] : undefined) ?? text,
});

const ALWAYS = /^a(lways)?$/i;

/** The person at a keyboard. With `grants` they can also allow a call for the session. */
export const atKeyboard =
  (keyboard: Keyboard, onInterrupt: () => void, grants?: Grants): Person =>
  ({ type, choices, requestId = "" }) => {
    const offer = grants?.offerFor(requestId);
    const prompt = type === "question" ? "  Answer: " : `  Allow? [${offer ? "y/a/N" : "y/N"}, or say why not] `;
    const hint = offer && `  a: allow this exact ${offer.subject} for this session, until you exit or hand it off`;

    const ask = Effect.fnUntraced(function* (note: string | undefined): Effect.fn.Return<Reply | undefined> {
      if (note !== undefined) screen.note([["dim", note]]);
      const typed = yield* keyboard.reply([["yellow", prompt]]);
      // A terminal that has gone reads as Ctrl-D, and the turn must not go on without it.
      if (typeof typed === "string") {
        onInterrupt();
        return undefined;
      }
      const text = typed.text.trim();
      if (type === "question") return answerIn(text, choices);
      if (grants === undefined || !ALWAYS.test(text)) return decisionIn(text);
      if (offer === undefined)
        return yield* ask("  This can be allowed only once. --allow sets a rule for a whole chat.");
      offer.accept();
      return { decision: "allow", reason: GRANTED };
    });
    return ask(hint);
  };

/** What stands in for a person where there is no terminal. */
export const nobody: Person = (request) =>
  Effect.sync(() => {
    if (request.type === "approval_requested") return NO_TERMINAL;
    screen.note([["yellow", "  There is no terminal to ask on, so the question goes unanswered."]]);
    return { declined: true };
  });

const interrupt = (): void => void process.kill(process.pid, "SIGINT");

/** Whoever ran the command, with the keys taken for as long as the scope lasts. What they type meanwhile does not show. */
export const callerAtHand: Effect.Effect<Person, never, Scope.Scope> = Effect.map(takeKeyboard(interrupt), (keyboard) =>
  atKeyboard(keyboard, interrupt),
);

/** Whoever ran the command. The keys are taken only to ask, so that a pager can have them meanwhile. */
export const caller: Person = (request) => {
  if (!canAsk()) return nobody(request);
  return callerAtHand.pipe(
    Effect.tap(Effect.sleep(TYPED_AHEAD_MS)),
    Effect.flatMap((person) => person(request)),
    Effect.scoped,
  );
};

/** With no terminal the denial is the command's own, and the transcript must not put it down to a person. */
export const unattended = (profile: Profile): Pick<SessionOptions, "onPermissionRequest"> =>
  profile === "ask" && !canAsk() ? { onPermissionRequest: () => NO_TERMINAL } : {};
