import * as Effect from "effect/Effect";
import { expect, it, onTestFinished } from "vitest";
import {
  getAgentRuntime,
  getLogger,
  getSafeLogger,
  nodeRuntime,
  setAgentLogger,
  setAgentRuntime,
} from "../../../src/index.ts";
import { collect, endOf } from "../../support/events.ts";
import { scriptedSession } from "../../support/sessions.ts";

const logging = [[{ wait: () => Effect.annotateLogs(Effect.logWarning("Careful"), { attempt: 2 }) }, { text: "Done" }]];
const loggerOf = (warn) => ({ debug() {}, info() {}, warn, error() {} });

it("the logger slot takes effect on sessions that are open, and null clears it", async () => {
  onTestFinished(() => setAgentLogger(null));
  const session = await scriptedSession([...logging, ...logging]);
  const warnings: Array<unknown> = [];
  const logger = loggerOf((...args) => warnings.push(args));

  setAgentLogger(logger);
  expect([getLogger(), getSafeLogger()]).toEqual([logger, logger]);
  await collect(session.send("One"));
  setAgentLogger(null);
  await collect(session.send("Two"));
  getLogger().warn("Unheard");
  expect([warnings, getSafeLogger()]).toEqual([[["Careful", { attempt: 2 }]], null]);
});

it("a logger that throws does not fail a turn", async () => {
  onTestFinished(() => setAgentLogger(null));
  setAgentLogger(loggerOf(() => JSON.parse("")));
  expect(endOf(await collect((await scriptedSession(logging)).send("Go"))).status).toBe("completed");
});

it("the runtime slot falls back to nodeRuntime", () => {
  const runtime = { ...nodeRuntime };
  setAgentRuntime(runtime);
  expect(getAgentRuntime()).toBe(runtime);
  setAgentRuntime(null);
  expect(getAgentRuntime()).toBe(nodeRuntime);
});
