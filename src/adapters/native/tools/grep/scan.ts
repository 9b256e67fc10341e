import { Worker } from "node:worker_threads";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Queue from "effect/Queue";
import * as Stream from "effect/Stream";
import { messageOf } from "../../../../domain/errors.ts";
import { ToolError } from "../tool.ts";
import type { Finding, ScanRequest } from "./messages.ts";
import { PROGRAM } from "./worker.gen.ts";

/**
 * Searches files line by line on a thread of its own. A regular expression can take exponential time and cannot be
 * interrupted, but a thread can be ended. An empty batch is a sign of life.
 */
export const scan = (workerData: ScanRequest): Stream.Stream<ReadonlyArray<Finding>, ToolError> =>
  Stream.callback<ReadonlyArray<Finding>, ToolError>((queue) =>
    Effect.acquireRelease(
      Effect.sync(() =>
        new Worker(PROGRAM, { eval: true, workerData, execArgv: [], env: {} })
          .on("message", (batch: ReadonlyArray<Finding>) => Queue.offerUnsafe(queue, batch))
          .on("error", (error) =>
            Queue.failCauseUnsafe(
              queue,
              Cause.fail(new ToolError({ message: `The search failed: ${messageOf(error)}` })),
            ),
          )
          .on("exit", () => Queue.endUnsafe(queue)),
      ),
      (worker) => Effect.promise(() => worker.terminate()),
    ),
  );
