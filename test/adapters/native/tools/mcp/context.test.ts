import { it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as FetchHttpClient from "effect/http/FetchHttpClient";
import * as Queue from "effect/Queue";
import * as TestClock from "effect/testing/TestClock";
import type { ServerResponse } from "node:http";
import { expect } from "vitest";
import { openServer } from "../../../../../src/adapters/native/tools/mcp/server.ts";
import type { ToolSession } from "../../../../../src/adapters/native/tools/toolSession.ts";
import { event, oddServer, startStream, until } from "./servers.ts";

// A server over HTTP needs no more of its session than this.
const session = { context: { workdir: "/" } } as ToolSession;
const go = { name: "go", inputSchema: {}, isTask: false };

it.effect("makes every request with the Fetch that the session opened with, after a restart too", () =>
  Effect.gen(function* () {
    const odd = yield* Effect.promise(() => oddServer());
    const marked: typeof fetch = (url, init) =>
      fetch(url, { ...init, headers: [...new Headers(init?.headers), ["via", "proxy"]] });
    const server = yield* Effect.provideService(
      openServer(odd.entry, session, () => {}),
      FetchHttpClient.Fetch,
      marked,
    );
    yield* Effect.promise(() => until(() => odd.streams[0]));
    odd.session++;
    yield* server.call(go, {}, () => {});
    yield* Effect.promise(() => until(() => odd.streams[1]));
    expect(odd.all("initialize")).toHaveLength(2);
    expect(new Set(odd.received.map(({ headers }) => headers.via))).toEqual(new Set(["proxy"]));
  }),
);

it.effect.each([
  { reports: 1, message: "It did not answer within 10 minutes." },
  { reports: 6, message: "It did not answer within 60 minutes." },
])("waits 10 minutes after each of $reports reports of progress, and an hour in all", ({ reports, message }) =>
  Effect.gen(function* () {
    let stream: ServerResponse | undefined;
    const odd = yield* Effect.promise(() =>
      oddServer({ "tools/call": (_, response) => void (stream = startStream(response)) }),
    );
    const server = yield* openServer(odd.entry, session, () => {});
    const heard = yield* Queue.unbounded<unknown>();
    const call = yield* Effect.forkChild(
      Effect.flip(server.call(go, {}, (report) => Queue.offerUnsafe(heard, report))),
    );
    const { params } = yield* Effect.promise(() => until(() => odd.all("tools/call")[0]));
    for (let report = 0; report < reports; report++) {
      yield* TestClock.adjust("9 minutes");
      stream!.write(event({ method: "notifications/progress", params: params!._meta }));
      yield* Queue.take(heard);
    }
    yield* TestClock.adjust("5 minutes");
    expect(call.pollUnsafe()).toBeUndefined();
    yield* TestClock.adjust("5 minutes");
    expect(yield* Fiber.join(call)).toMatchObject({ outcome: "unknown", message });
  }),
);
