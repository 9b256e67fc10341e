import * as Result from "effect/Result";
import type { Preset } from "./agents/Preset.ts";
import type { Disconnected } from "./connection.ts";
import { failureOf } from "./errors.ts";
import type { RpcError } from "./host/rpcError.ts";
import { stringAt } from "./json.ts";
import type { Exchange } from "./traffic.ts";

/** An agent's reply to a prompt. */
export type Reply = Result.Result<unknown, RpcError | Disconnected>;

/** The stop reasons of a prompt that the model answered, in whole or in part. */
const ANSWERED = new Set<unknown>(["end_turn", "max_tokens", "max_turn_requests"]);

/** JSON-RPC's codes for a request that was refused unread. */
const INVALID = new Set([-32700, -32600, -32601, -32602]);

/**
 * Whether a prompt is known to be in the agent's history. ACP does not say what becomes of one that fails, so that is the
 * preset's to tell. In doubt it is not: to hear something twice costs an agent less than never to hear it.
 */
export const isKept = (preset: Preset, exchange: Exchange, reply: Reply | undefined): boolean => {
  if (reply === undefined) return false;
  if (Result.isFailure(reply)) {
    const error = reply.failure;
    if (error._tag === "Disconnected" || INVALID.has(error.code)) return false;
    const { kind } = failureOf(error, preset);
    if (kind === "crashed" || kind === "not_found") return false;
  } else if (!exchange.stopping && !exchange.failure && ANSWERED.has(stringAt(reply.success, "stopReason")))
    return true;

  switch (preset.keepsFailedPrompt) {
    case "once_started":
      return exchange.active || !exchange.stopping;
    case "after_tool":
      return Result.isFailure(reply) && !exchange.stopping && exchange.usedTool;
    case undefined:
      return false;
  }
};
