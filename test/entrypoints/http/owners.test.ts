import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import * as Cause from "effect/Cause";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as ManagedRuntime from "effect/ManagedRuntime";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Credentials, MemoryStore, NativeBackend, NodeHost, Sessions } from "../../../src/effect.ts";
import { createFileTranscriptStore, nativeBackend, RateLimitedError, setAgentLogger } from "../../../src/index.ts";
import {
  createHttpHandler,
  ForbiddenError,
  HttpServer,
  Hub,
  LocalHub,
  NoBackend,
  startHttpServer,
  UnauthorizedError,
} from "../../../src/server.ts";
import { acpAgentTool } from "../../../src/steps.ts";
import { endOf, textOf } from "../../support/events.ts";
import { startModelServer } from "../../support/models/server.ts";
import { tempDir } from "../../support/temp.ts";
import { loopbackAgent, tokens } from "../steps/rig.ts";
import { clientOf, serve, servingOptions } from "./client.ts";
import { bearer, complete, manyOwners, MODEL, OVER_CAP } from "./owners.ts";

async function provider() {
  const server = await startModelServer();
  onTestFinished(server.close);
  return { url: server.url, keys: () => server.turns().map(({ headers }) => headers["x-api-key"]) };
}

const throwing = (error: unknown) => () => {
  throw error;
};

function stderr() {
  const spy = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.join("\n");
}

test("each owner's turns carry their own key, on a resume too, and one over the cap is refused alone", async () => {
  const { url, keys } = await provider();
  const spent = {};
  const api = await serve([], { ...manyOwners(url, spent), backend: undefined, maxOpenSessions: 1 });
  const [ada, bob] = [clientOf(api.server.url, "ada"), clientOf(api.server.url, "bob")];
  // There is room for one, so each turn resumes its session.
  const [hers, his] = [await ada.create(), await bob.create()];
  await complete(ada, hers);
  await complete(bob, his);
  expect(await ada.call("POST", `${hers}/turns`, { text: "More" })).toEqual(OVER_CAP);
  await complete(bob, his);
  expect(keys()).toEqual(["key-of-ada", "key-of-bob", "key-of-bob"]);

  const costs = { ada: (await ada.call("GET", hers)).body.costUsd, bob: (await bob.call("GET", his)).body.costUsd };
  await api.server.close();
  expect(spent).toEqual(costs);
  expect(costs.ada).toBeGreaterThan(0);
});

test("in Effect, hooks get the hub's services, and an owner's Credentials win over the server's and each other's", async () => {
  class Accounts extends Context.Service<Accounts, Array<string>>()("Accounts") {}
  const { url, keys } = await provider();
  const notes: Array<string> = [];
  const note = (what: string) => Accounts.useSync((accounts) => void accounts.push(what));
  const shared = NativeBackend.layer({
    model: MODEL,
    catalogOverrides: [{ provider: "anthropic", baseUrl: `${url}/v1` }],
  });
  const hub = LocalHub.layer({
    session: ({ owner }) =>
      Effect.as(note("session"), {
        profile: "none" as const,
        backend:
          owner === "guest" ? shared : Layer.provide(shared, Credentials.layer({ anthropic: `key-of-${owner}` })),
      }),
    beforeTurn: () => note("beforeTurn"),
    onEvent: () => note("onEvent"),
  });
  const runtime = ManagedRuntime.make(
    HttpServer.layer({ authorize: (request) => Effect.as(Accounts, bearer(request)) }).pipe(
      Layer.provide([Layer.provide(hub, Layer.succeed(Accounts, notes)), Layer.succeed(Accounts, [])]),
      Layer.provide(Sessions.layer),
      Layer.provide([shared, MemoryStore.layer]),
      Layer.provide([NodeHost.layer, Credentials.layer({ anthropic: "key-of-the-server" })]),
    ),
  );
  onTestFinished(() => runtime.dispose());
  for (const owner of ["ada", "bob", "guest"]) {
    const client = clientOf((await runtime.runPromise(HttpServer)).url, owner);
    await complete(client, await client.create());
  }
  expect(keys()).toEqual(["key-of-ada", "key-of-bob", "key-of-the-server"]);
  expect(notes.slice(0, 3)).toEqual(["session", "beforeTurn", "onEvent"]);
});

test("a delegate's spend reaches onEvent once, as its caller's", async () => {
  const { agent } = loopbackAgent(async ({ say }) => (await say("Done"), tokens(100, 10)));
  const usage: Array<unknown> = [];
  const api = await serve([[{ tool: { name: "delegate_to_fake", input: { prompt: "Do it" } } }]], {
    session: { profile: "ask", workdir: tempDir(), tools: [acpAgentTool({ agent })] },
    onEvent: (event, { owner }) => {
      if (event.type === "usage") usage.push({ ...event, owner });
    },
  });
  const path = await api.create();
  const { sessionId } = endOf(await complete(api, path));
  await api.server.close();
  expect(usage).toMatchObject([{ owner: "default", sessionId, inputTokens: 100, outputTokens: 10 }]);
});

describe("an error from a hook", () => {
  test.each([
    ["authorize", new UnauthorizedError({ message: "Your login expired." }), 401],
    ["session", new ForbiddenError({ message: "Add a key first." }), 403],
  ])("of turnwise's own is the answer: %s", async (hook, error, status) => {
    const api = await serve([], { [hook]: throwing(error) });
    expect(await api.call("POST", "/sessions")).toEqual({ status, body: { code: error.code, message: error.message } });
  });

  test("says when to try again", async () => {
    const api = await serve([], {
      beforeTurn: () => new RateLimitedError({ message: "Slow down.", retryAfterMs: 1500 }),
    });
    const init = { body: '{"text":"Go"}', headers: { "content-type": "application/json" } };
    const response = await api.request("POST", `${await api.create()}/turns`, init);
    expect([response.status, response.headers.get("retry-after")]).toEqual([429, "2"]);
  });

  test.each([
    ["a throw", { session: throwing(new Error("The vault is down")) }, /The vault is down\n.*owners\.test\.ts/s],
    ["bad options", { session: () => ({ profile: "ask" }) }, /workdir: Required/],
    ["a bad backend", { session: () => ({ profile: "none", backend: nativeBackend({ model: "" }) }) }, /nativeBackend/],
    ["no backend", { session: () => ({ profile: "none" }), backend: undefined }, /has no backend/],
  ])("is otherwise a 500, whose cause goes to standard error alone: %s", async (_, options, cause) => {
    const printed = stderr();
    const { status, body } = await (await serve([], options)).call("POST", "/sessions");
    expect([status, body]).toEqual([500, { code: "INTERNAL", message: "The server failed. Its log says why." }]);
    expect(printed()).toContain("POST /sessions failed.");
    expect(printed()).toMatch(cause);
  });

  test("is logged where it is the fallback's too", async () => {
    const printed = stderr();
    const api = await serve([], { fallback: throwing(new Error("No such page")) });
    expect((await api.call("GET", "/page")).status).toBe(500);
    expect(printed()).toContain("No such page");
  });

  test("goes to the installed logger instead, where there is one", async () => {
    const [printed, error, cause] = [stderr(), vi.fn(), new Error("The vault is down")];
    setAgentLogger({ ...console, debug: () => {}, error });
    onTestFinished(() => setAgentLogger(null));
    await (await serve([], { authorize: throwing(cause) })).call("GET", "/sessions");
    expect([error.mock.calls, printed()]).toMatchObject([[["GET /sessions failed.", { cause }]], ""]);
  });

  test("goes to an Effect application's logger", async () => {
    const causes: Array<string> = [];
    const runtime = ManagedRuntime.make(
      HttpServer.layer({ token: "t" }).pipe(
        Layer.provide(LocalHub.layer({ session: () => Effect.fail(new Error("The vault is down")) })),
        Layer.provide(Sessions.layer),
        Layer.provide([NoBackend.layer, MemoryStore.layer, NodeHost.layer]),
        Layer.provide(Logger.layer([Logger.make(({ cause }) => causes.push(Cause.pretty(cause)))])),
      ),
    );
    onTestFinished(() => runtime.dispose());
    await clientOf((await runtime.runPromise(HttpServer)).url, "t").call("POST", "/sessions");
    expect(causes).toEqual([expect.stringContaining("The vault is down")]);
  });
});

test("a server says at its start that it could have no backend, or which new option is wrong", async () => {
  const starting = (options: object) => expect(startHttpServer({ ...servingOptions([]), ...options })).rejects;
  await starting({ backend: undefined }).toThrow("backend: Required");
  await starting({ session: { profile: "none", backend: "claude" } }).toThrow("backend");
  await starting({ onEvent: true }).toThrow("onEvent");
  await starting({ maxOpenSessionsPerOwner: 0 }).toThrow("maxOpenSessionsPerOwner");
});

test("an application's own hub gets each operation's input, and may lack one", async () => {
  const answer = vi.fn(() => Effect.succeed("accepted"));
  const api = await serve([], { hub: () => Layer.succeed(Hub, { answer } as never) });
  const answered = await api.call("POST", "/sessions/a/answers", { requestId: "r", text: "Yes" });
  expect(answered).toEqual({ status: 200, body: { result: "accepted" } });
  expect(answer).toHaveBeenCalledWith({ owner: "default", sessionId: "a", requestId: "r", reply: { text: "Yes" } });
  expect((await api.call("POST", "/sessions/a/cancel")).body.code).toBe("AGENT_SESSION_CAPABILITY_UNSUPPORTED");
});

describe("a client's metadata", () => {
  test("is on every event, under the server's, and outlives the server", async () => {
    const transcriptStore = createFileTranscriptStore(tempDir());
    const start = (metadata: {}) => serve(() => "Hi", { transcriptStore, session: { profile: "none", metadata } });
    const first = await start({ plan: "free" });
    const path = await first.create({ metadata: { ticket: 7, plan: "gold", team: "mine" } });
    for (const event of await complete(first, path)) {
      expect(event.metadata).toEqual({ ticket: 7, plan: "free", team: "mine" });
    }
    await first.server.close();

    const second = await start({ team: "ours" });
    expect(endOf(await complete(second, path)).metadata).toEqual({ ticket: 7, team: "ours" });
    const { metadata } = (await second.call("GET", path)).body;
    expect(metadata).toEqual({ ticket: 7, team: "mine" });
    expect((await second.call("GET", "/sessions")).body.sessions).toMatchObject([{ metadata }]);
  });

  test("is data whatever its keys are called", async () => {
    const api = await serve(() => "Hi", { session: { profile: "none", metadata: { plan: "free" } } });
    const path = await api.create(JSON.parse('{"metadata":{"__proto__":{"admin":true},"constructor":1}}'));
    const { metadata } = endOf(await complete(api, path));
    expect(JSON.stringify(metadata)).toBe('{"__proto__":{"admin":true},"constructor":1,"plan":"free"}');
  });

  test.each([
    ["large", JSON.stringify({ a: "é".repeat(2045) })],
    ["deep", `{"a":${"[".repeat(300)}${"]".repeat(300)}}`],
    ["far too deep", `{"a":${"[".repeat(200_000)}${"]".repeat(200_000)}}`],
    ["no object", "[]"],
  ])("is refused if it is %s", async (_, json) => {
    const api = await serve([]);
    const init = { body: `{"metadata":${json}}`, headers: { "content-type": "application/json" } };
    const response = await api.request("POST", "/sessions", init);
    expect([response.status, (await response.json()).message]).toEqual([400, expect.stringContaining("metadata")]);
    expect((await api.call("GET", "/sessions")).body.sessions).toEqual([]);
    await api.create({ metadata: { a: "é".repeat(2044) } });
  });
});

describe("handler.node", () => {
  async function mount(around = (node: RequestListener) => node) {
    const options = { ...servingOptions(["Hello"]), token: "t", basePath: "/api", maxBodyBytes: 100 };
    const handler = await createHttpHandler(options);
    const server = createServer(around(handler.node)).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => (server.close().closeAllConnections(), handler.close()));
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/api`;
    return { handler, url, ...clientOf(url, "t") };
  }

  test("streams a turn, holds the limits, and ends its streams when it closes", async () => {
    const api = await mount();
    const path = await api.create();
    const reader = await api.follow(path);
    await api.call("POST", `${path}/turns`, { text: "Hi" });
    expect(textOf(await reader.until("turn_end"))).toBe("Hello");
    expect((await api.call("POST", `${path}/turns`, { text: "x".repeat(100) })).status).toBe(413);
    expect((await clientOf(api.url, "wrong").call("GET", path)).status).toBe(401);
    expect((await api.call("GET", "/nowhere")).body.code).toBe("NO_SUCH_ROUTE");
    await api.handler.close();
    expect(await reader.until()).toEqual([]);
    expect(await api.call("POST", "/sessions")).toMatchObject({ status: 503, body: { code: "AGENT_SESSION_CLOSED" } });
  });

  test("says so when a body parser got there first, and does not take the body for an empty one", async () => {
    const printed = stderr();
    const api = await mount((node) => (request, response) => void text(request).then(() => node(request, response)));
    expect((await api.call("POST", "/sessions", { profile: "read" })).status).toBe(500);
    expect(printed()).toContain("before any body parser");
    expect((await api.call("POST", "/sessions")).status).toBe(201);
  });
});

describe("what goes wrong on the host is for its log, and not for a client", () => {
  test("a workdir that is missing", async () => {
    const log = stderr();
    const api = await serve([], { session: () => ({ profile: "ask", workdir: "/srv/users/ada" }) });
    const { status, body } = await api.call("POST", "/sessions", {});
    expect([status, JSON.stringify(body).includes("/srv"), log().includes("/srv/users/ada")]).toEqual([
      503,
      false,
      true,
    ]);
  });

  test("a defect in a turn", async () => {
    const log = stderr();
    const api = await serve([[{ wait: throwing(new Error("db.internal refused")) }]]);
    const path = await api.create();
    const reader = await api.follow(path);
    await api.call("POST", `${path}/turns`, { text: "Go" });
    const { error } = endOf(await reader.until("turn_end"));
    await reader.leave();
    expect([error?.detail, error?.message.includes("db.internal"), log().includes("db.internal")]).toEqual([
      "defect",
      false,
      true,
    ]);
  });

  test("a session function that hangs, after which the session opens again", async () => {
    stderr();
    let calls = 0;
    const options = { profile: "none" } as const;
    const session = () => (++calls === 3 ? new Promise<never>(() => {}) : options);
    const api = await serve(() => "Hello.", { session, hookTimeoutMs: 50, maxOpenSessions: 1 });
    const first = await api.create();
    await api.create();
    expect((await api.call("POST", `${first}/turns`, { text: "Go" })).status).toBe(503);
    expect(endOf(await complete(api, first)).status).toBe("completed");
  });
});
