import * as MessageStorage from "effect/cluster/MessageStorage";
import * as RunnerAddress from "effect/cluster/RunnerAddress";
import * as RunnerHealth from "effect/cluster/RunnerHealth";
import * as Runners from "effect/cluster/Runners";
import * as RunnerServer from "effect/cluster/RunnerServer";
import * as ShardId from "effect/cluster/ShardId";
import { Sharding } from "effect/cluster/Sharding";
import * as ShardingConfig from "effect/cluster/ShardingConfig";
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
import * as Schedule from "effect/Schedule";
import { SqlClient } from "effect/sql/SqlClient";
import { RunnerStorage } from "effect/cluster/RunnerStorage";
import { attempt, type Database } from "../../adapters/stores/sql/Database.ts";
import { sharedKey } from "./key.ts";
import type { Address } from "./options.ts";
import { makeTransport } from "./transport.ts";

/** All runners must agree on this, across releases too. */
const SHARDS = 300;

const SETTINGS = {
  shardsPerGroup: SHARDS,
  // A silent runner is replaced after this long, where Effect's default is 35 s. A third of it is how long the database
  // may take over a heartbeat before a runner gives up its sessions, so less would make for false alarms.
  shardLockExpiration: "9 seconds",
  refreshAssignmentsInterval: "500 millis",
  // No messages are stored to poll for, but this also sets how soon a runner takes back shards that it has just let go,
  // as after a pause. Until then nobody serves their sessions, and Effect's default is 10 s.
  entityMessagePollInterval: "1 second",
  // The local hub limits open sessions, and an entity without one is small and soon reaped.
  maxResidentEntities: "unbounded",
} as const;

/** Joins the cluster that meets in `database`. Messages are not stored: the transcript is the only state. */
export const layer = (database: Database, { announced, bound }: { announced: Address; bound: Address }) =>
  Layer.unwrap(
    Effect.gen(function* () {
      const run = attempt(database.name);
      const transport = yield* makeTransport(bound, yield* run(sharedKey));
      const address = RunnerAddress.make(announced.host, announced.port || transport.port);
      const storage = Layer.effect(RunnerStorage, run(SqlRunnerStorage.make({ prefix: "turnwise_cluster" })));
      return RunnerServer.layerWithClients.pipe(
        Layer.provide(Layer.provide(RunnerHealth.layerPing, Runners.layerRpc)),
        Layer.provide([transport.layer, storage, MessageStorage.layerNoop]),
        Layer.provide(ShardingConfig.layer({ ...SETTINGS, runnerAddress: Option.some(address) })),
      );
    }),
  ).pipe(Layer.provide(Layer.succeed(SqlClient, database.sql)));

/**
 * Waits until the others have handed this runner its share. A turn that it started before then could be on a session
 * that is about to move. It can route without a share, so it does not wait for ever.
 */
export const joined: Effect.Effect<void, never, Sharding> = Effect.gen(function* () {
  const sharding = yield* Sharding;
  const shards = Array.from({ length: SHARDS }, (_, index) => ShardId.make("default", index + 1));
  yield* Effect.sync(() => shards.some(sharding.hasShardId)).pipe(
    Effect.repeat({ until: (hasShare) => hasShare, schedule: Schedule.spaced("50 millis") }),
    Effect.timeoutOption("30 seconds"),
  );
});
