import * as Effect from "effect/Effect";
import type { SessionOptions } from "../../domain/session/options.ts";
import type { ApprovalReply } from "../../domain/permissions/permissions.ts";
import type { Profile } from "../../domain/permissions/profile.ts";
import type { Question } from "../../ports/AgentBackend.ts";
import type { PendingRequest, Reply } from "../../domain/session/requests.ts";
import { canAsk, type Keyboard, takeKeyboard } from "./keyboard.ts";
import { screen } from "./screen.ts";

/** Gets the reply to a request that has been shown. There is none if the person pressed Ctrl-C or Ctrl-D. */
export type Person = (
  request: Pick<PendingRequest, "type"> & Pick<Question, "choices">,
) => Effect.Effect<Reply | undefined>;

/** Long enough for the terminal to hand over the keys that were pressed before it was read. */
const TYPED_AHEAD_MS = 50;

const NO_TERMINAL: ApprovalReply = {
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

/** The person at a keyboard. */
export const atKeyboard = (keyboard: Keyboard, onInterrupt: () => void): Person =>
  Effect.fnUntraced(function* (request) {
    const isQuestion = request.type === "question";
    const typed = yield* keyboard.reply([["yellow", isQuestion ? "  Answer: " : "  Allow? [y/N, or say why not] "]]);
    // A terminal that has gone reads as Ctrl-D, and the turn must not go on without it.
    if (typeof typed === "string") {
      onInterrupt();
      return undefined;
    }
    const text = typed.text.trim();
    return isQuestion ? answerIn(text, request.choices) : decisionIn(text);
  });

/** What stands in for a person where there is no terminal. */
export const nobody: Person = (request) =>
  Effect.sync(() => {
    if (request.type === "approval_requested") return NO_TERMINAL;
    screen.note([["yellow", "  There is no terminal to ask on, so the question goes unanswered."]]);
    return { declined: true };
  });

/** Whoever ran the command. The keys are taken only to ask, so that a pager can have them meanwhile. */
export const caller: Person = (request) => {
  if (!canAsk()) return nobody(request);
  const interrupt = (): void => void process.kill(process.pid, "SIGINT");
  return takeKeyboard(interrupt).pipe(
    Effect.tap(Effect.sleep(TYPED_AHEAD_MS)),
    Effect.flatMap((keyboard) => atKeyboard(keyboard, interrupt)(request)),
    Effect.scoped,
  );
};

/** With no terminal the denial is the command's own, and the transcript must not put it down to a person. */
export const unattended = (profile: Profile): Pick<SessionOptions, "onPermissionRequest"> =>
  profile === "ask" && !canAsk() ? { onPermissionRequest: () => NO_TERMINAL } : {};
