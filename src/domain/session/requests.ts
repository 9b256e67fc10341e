import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { InvalidAnswerError } from "../errors.ts";
import type { EventOf } from "./events.ts";
import { ApprovalReply, optionsMeaning } from "../permissions/permissions.ts";
import { describeSchemaError } from "../validation.ts";

/** A request that waits for a person. */
export type PendingRequest = EventOf<"approval_requested" | "question">;

/** A question is answered with text, or declined, so that the agent goes on without an answer. */
export const QuestionReply = Schema.Union([
  Schema.Struct({ text: Schema.String }),
  Schema.Struct({ declined: Schema.Literal(true) }),
]);
export type QuestionReply = typeof QuestionReply.Type;

/** The answer to an approval or to a question. */
export type Reply = ApprovalReply | QuestionReply;

/** What became of an answer. A request that was already answered is `unknown`. */
export type AnswerResult = "accepted" | "expired" | "cancelled" | "unknown";

const strict = { onExcessProperty: "error" } as const;
const decodeApproval = Schema.decodeUnknownResult(ApprovalReply, strict);
const decodeAnswer = Schema.decodeUnknownResult(QuestionReply, strict);

const problemWith = (request: PendingRequest, reply: Reply): string | undefined => {
  if (request.type === "question") {
    return Result.isFailure(decodeAnswer(reply)) ? "A question takes { text } or { declined: true }." : undefined;
  }
  const decoded = decodeApproval(reply);
  if (Result.isFailure(decoded)) {
    return `An approval takes { decision: "allow" | "deny" }. ${describeSchemaError(decoded.failure)}`;
  }
  const { decision, optionId } = decoded.success;
  const fitting = optionsMeaning(request.options ?? [], decision);
  return optionId === undefined || fitting.some((option) => option.optionId === optionId)
    ? undefined
    : `The request offers no option "${optionId}" that means "${decision}".`;
};

/** Why a reply cannot answer a request, if it cannot. */
export const misfit = (request: PendingRequest, reply: Reply): InvalidAnswerError | undefined => {
  const problem = problemWith(request, reply);
  return problem === undefined
    ? undefined
    : new InvalidAnswerError({ message: `${problem} The request is still open.`, requestId: request.requestId });
};
