import { InterruptOnTermination } from "effect/cluster/ClusterSchema";
import * as Entity from "effect/cluster/Entity";
import * as Rpc from "effect/rpc/Rpc";
import * as Schema from "effect/Schema";
import { HubError, operations } from "../../services/hub/Hub.ts";

/** How long a request may look for its runner and wait for it: enough for a failover and then an agent's start. */
export const DEADLINE_MS = 90_000;

/** The frame with which a runner begins its answer to `events`. */
export const ARRIVED = "";

const error = HubError;

/** A session as the cluster sees it. Its entity id is the session's id. */
export const SessionEntity = Entity.make("TurnwiseSession", [
  Rpc.make("create", { ...operations.create, error }),
  Rpc.make("get", { ...operations.get, error }),
  Rpc.make("delete", { ...operations.delete, error }),
  Rpc.make("startTurn", { ...operations.startTurn, error }),
  Rpc.make("answer", { ...operations.answer, error }),
  Rpc.make("steer", { ...operations.steer, error }),
  Rpc.make("cancel", { ...operations.cancel, error }),
  Rpc.make("events", { ...operations.events, success: Schema.String, error, stream: true }).annotate(
    InterruptOnTermination,
    true,
  ),
  /** Lasts for as long as the session is open. */
  Rpc.make("hold").annotate(InterruptOnTermination, true),
]);
