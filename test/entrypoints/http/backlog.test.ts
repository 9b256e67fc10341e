import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createFileTranscriptStore } from "../../../src/index.ts";
import { createHttpHandler, Hub, LocalHub } from "../../../src/server.ts";
import { endOf, ofType } from "../../support/events.ts";
import { tempDir } from "../../support/temp.ts";
import { clientOf, servingOptions } from "./client.ts";

const plans = (count: number, size: number) =>
  Array.from({ length: count }, (_, index) => ({
    emit: { type: "plan", entries: [{ content: `${index}`.padEnd(size, "é"), status: "pending", priority: "low" }] },
  }));

/** A handler with one session, and a count of what its hub is asked. A handler's stream moves only as it is read. */
async function serveLog(steps, options = {}) {
  const asked = { reads: 0, following: 0 };
  const counting = Effect.map(Hub, (hub) => ({
    ...hub,
    events: (request) => {
      if (!request.follow) return (asked.reads++, hub.events(request));
      asked.following++;
      return Stream.ensuring(
        hub.events(request),
        Effect.sync(() => asked.following--),
      );
    },
  }));
  const hub = (given) => Layer.provide(Layer.effect(Hub, counting), LocalHub.layer(given));
  const handler = await createHttpHandler({ ...servingOptions(() => steps), token: "t", hub, ...options });
  onTestFinished(() => handler.close());
  const api = clientOf("http://localhost", "t", handler.fetch);
  const path = await api.create();
  const reader = await api.follow(path);
  const turn = () => api.call("POST", `${path}/turns`, { text: "Go" });
  await turn();
  const log = await reader.until("turn_end");
  await reader.leave();
  await vi.waitUntil(() => asked.following === 0);
  asked.reads = 0;
  return { api, path, log, asked, turn };
}

describe("readers that are behind", () => {
  it.for([
    [300_000, true],
    [false, false],
  ])("get every event once with maxBacklogBytes %s", async ([maxBacklogBytes, readsAgain]) => {
    const { api, path, log, asked } = await serveLog(plans(100, 5000), { maxBacklogBytes });
    const readers = await Promise.all([1, 2, 3].map(() => api.follow(path)));
    expect(await api.stored(path)).toEqual(log);
    for (const reader of readers) expect(await reader.until("turn_end")).toEqual(log);
    expect(asked.reads > 4).toBe(readsAgain);
  });

  it("share a read of the log when they come together", async () => {
    const { api, path, log, asked } = await serveLog(plans(10, 10), {
      transcriptStore: createFileTranscriptStore(tempDir()),
    });
    const logs = await Promise.all(Array.from({ length: 20 }, () => api.stored(path)));
    expect(logs).toEqual(Array(20).fill(log));
    expect(asked.reads).toBeLessThan(10);
  });

  it("are cut off in an event that there is no room for, while the newest gets it whole", async () => {
    const { api, path, log } = await serveLog(plans(1, 500_000), { maxBacklogBytes: 100_000 });
    const before = log[log.indexOf(ofType(log, "plan")[0]!) - 1]!.cursor;
    const stalled = (await api.request("GET", `${path}/events?follow=false&after=${before}`)).body!.getReader();
    await stalled.read();
    expect(await api.stored(path)).toEqual(log);
    const drain = async () => {
      while (!(await stalled.read()).done);
    };
    await expect(drain()).rejects.toThrow("maxBacklogBytes");
  });

  it("stop following when they stall, and lose nothing by it", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"], shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    const { api, path, log, asked, turn } = await serveLog(plans(100, 5000));
    const reader = await api.follow(path, endOf(log).cursor);
    await vi.waitUntil(() => asked.following === 1);
    await turn();
    await vi.waitUntil(async () => (await api.call("GET", path)).body.running === false);
    await vi.advanceTimersByTimeAsync(15_000);
    await vi.waitUntil(() => asked.following === 0);
    expect(await reader.until("turn_end")).toEqual(await api.stored(path, `&after=${endOf(log).cursor}`));
  });
});
