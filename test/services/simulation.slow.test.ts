import * as Effect from "effect/Effect";
import * as Logger from "effect/Logger";
import * as TestClock from "effect/testing/TestClock";
import fc from "fast-check";
import { expect, it } from "vitest";
import { schedules, simulate } from "./simulation.ts";

it("keeps every promise about events and transcripts, under thousands of schedules", async () => {
  const reached = new Set<string>();
  const play = async (schedule) => {
    const log = await Effect.runPromise(Effect.provide(simulate(schedule), [TestClock.layer(), Logger.layer([])]));
    for (const event of log) {
      if (event.type === "turn_end") reached.add(event.error?.code ?? event.status);
      if (event.type === "approval_resolved") reached.add(`${event.decision} by ${event.decidedBy}`);
      if (event.type === "steer") reached.add(event.delivery);
    }
  };
  await fc.assert(fc.asyncProperty(schedules, play), { seed: Number(process.env.SEED ?? 1), numRuns: 3000 });

  // The schedules are worth something only if they get to every ending.
  expect([...reached].sort()).toEqual([
    "AGENT_SESSION_BACKEND_UNAVAILABLE",
    "AGENT_SESSION_TURN_FAILED",
    "TRANSCRIPT_STORE_FAILED",
    "allow by human",
    "cancelled",
    "completed",
    "deny by cancelled",
    "deny by human",
    "deny by timeout",
    "injected",
    "interrupted",
    "queued",
    "timed_out",
    "undelivered",
  ]);
});

it("recovers from a kill at every append, with the allow of each tool that ran", async () => {
  let allows = 0;
  const play = async (schedule) => {
    const log = await Effect.runPromise(
      Effect.provide(simulate(schedule, true), [TestClock.layer(), Logger.layer([])]),
    );
    allows += log.filter((event) => event.type === "approval_resolved" && event.decision === "allow").length;
  };
  await fc.assert(fc.asyncProperty(schedules, play), { seed: Number(process.env.SEED ?? 1), numRuns: 500 });
  expect(allows).toBeGreaterThan(30);
});
