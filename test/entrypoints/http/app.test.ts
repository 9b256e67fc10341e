import { Ajv2020 } from "ajv/dist/2020.js";
import { describe, expect, onTestFinished, test } from "vitest";
import { createAgentSession, createFileTranscriptStore, createMemoryTranscriptStore } from "../../../src/index.ts";
import { createHttpHandler, openApiDocument, startHttpServer } from "../../../src/server.ts";
import { brokenRule } from "../../../src/testing.ts";
import { endOf, ofType, textOf, typesOf } from "../../support/events.ts";
import { gate } from "../../support/sessions.ts";
import { tempDir } from "../../support/temp.ts";
import { clientOf, serve, servingOptions } from "./client.ts";

const EDIT = { tool: { name: "Edit", kind: "edit" } } as const;
const bearer = (request: Request) => request.headers.get("authorization")?.slice("Bearer ".length);
const refusal = (status: number, code: string, text = "") => ({
  status,
  body: { code, message: expect.stringContaining(text) },
});

describe("a turn", () => {
  test("is accepted at once, streamed, answered and summed up", async () => {
    const api = await serve([[{ text: "Let me." }, EDIT, { text: " Done." }, { usage: { costUsd: 0.25 } }]]);
    const path = await api.create();
    const reader = await api.follow(path);
    const started = await api.call("POST", `${path}/turns`, { text: "Fix it" });
    expect(started).toEqual({ status: 202, body: { turnId: expect.any(String) } });

    const before = await reader.until("approval_requested");
    const approval = ofType(before, "approval_requested")[0]!;
    expect((await api.call("GET", path)).body).toMatchObject({ running: true, pending: [approval] });
    const answer = { requestId: approval.requestId, decision: "allow" };
    expect(await api.call("POST", `${path}/answers`, answer)).toEqual({ status: 200, body: { result: "accepted" } });
    expect((await api.call("POST", `${path}/answers`, answer)).body).toEqual({ result: "unknown" });

    const events = [...before, ...(await reader.until("turn_end"))];
    expect(brokenRule(events)).toBeUndefined();
    expect(endOf(events)).toMatchObject({ ...started.body, status: "completed", output: "Let me. Done." });
    const { pending, ...info } = (await api.call("GET", path)).body;
    expect(pending).toEqual([]);
    expect(info).toMatchObject({ title: "Fix it", turns: 1, running: false, costUsd: 0.25, profile: "ask" });
    expect((await api.call("GET", "/sessions")).body).toEqual({ sessions: [info] });
  });

  test("goes on when its reader leaves, and a reader that returns gets exactly the rest", async () => {
    const { open, step } = gate();
    const api = await serve([[{ text: "One\n\nid: 9\r\n" }, step, { text: "two 🙂" }]]);
    const path = await api.create();
    const first = await api.follow(path);
    await api.call("POST", `${path}/turns`, { text: "Count" });
    const before = await first.until("text_delta");
    await first.leave();
    open();

    const { cursor } = before.at(-1)!;
    const rest = await (await api.follow(path, cursor)).until("turn_end");
    expect([textOf(before), textOf(rest)]).toEqual(["One\n\nid: 9\r\n", "two 🙂"]);
    expect(endOf(rest).status).toBe("completed");
    expect(await api.stored(path, `&after=${cursor}`)).toEqual(rest);
  });

  test("lets a question be declined", async () => {
    const api = await serve([[{ question: "Which?" }]]);
    const path = await api.create();
    const reader = await api.follow(path);
    await api.call("POST", `${path}/turns`, { text: "Ask" });
    const { requestId } = ofType(await reader.until("question"), "question")[0]!;
    await api.call("POST", `${path}/answers`, { requestId, declined: true });
    expect(ofType(await reader.until("turn_end"), "question_resolved")).toMatchObject([{ outcome: "declined" }]);
  });

  test("takes the answer to a question, and keeps it open after an answer of the wrong kind", async () => {
    const api = await serve([[{ question: "Which?" }]]);
    const path = await api.create();
    const reader = await api.follow(path);
    await api.call("POST", `${path}/turns`, { text: "Ask" });
    const { requestId } = ofType(await reader.until("question"), "question")[0]!;
    expect(await api.call("POST", `${path}/answers`, { requestId, decision: "allow" })).toEqual(
      refusal(400, "AGENT_SESSION_INVALID_ANSWER"),
    );
    await api.call("POST", `${path}/answers`, { requestId, text: "That one" });
    expect(endOf(await reader.until("turn_end")).output).toBe("That one");
  });

  test("refuses a second turn, and can be steered and cancelled", async () => {
    const api = await serve([[{ text: "Working" }, { hang: true }]]);
    const path = await api.create();
    const reader = await api.follow(path);
    expect((await api.call("POST", `${path}/steer`, { text: "Early" })).body).toEqual({ result: "no_turn" });
    await api.call("POST", `${path}/turns`, { text: "Go" });
    await reader.until("text_delta");
    expect(await api.call("POST", `${path}/turns`, { text: "Again" })).toEqual(refusal(409, "AGENT_SESSION_BUSY"));
    expect((await api.call("POST", `${path}/steer`, { text: "Faster" })).body).toEqual({ result: "queued" });
    expect((await api.call("POST", `${path}/cancel`)).status).toBe(202);
    expect(endOf(await reader.until("turn_end")).status).toBe("cancelled");
  });

  test("is cancelled by deleting its session, which ends the readers", async () => {
    const api = await serve([[{ text: "Working" }, { hang: true }]]);
    const path = await api.create();
    const reader = await api.follow(path);
    await api.call("POST", `${path}/turns`, { text: "Go" });
    await reader.until("text_delta");
    expect((await api.call("DELETE", path)).status).toBe(204);
    expect(await reader.until()).toMatchObject([{ type: "turn_end", status: "cancelled" }]);
    expect(await api.call("GET", path)).toEqual(refusal(404, "AGENT_SESSION_NOT_FOUND"));
  });
});

describe("access", () => {
  const ROUTES = [
    ["GET", ""],
    ["GET", "/events"],
    ["DELETE", ""],
    ["POST", "/turns", { text: "Hello" }],
    ["POST", "/steer", { text: "Hello" }],
    ["POST", "/answers", { requestId: "r", decision: "allow" }],
    ["POST", "/cancel"],
  ] as const;

  test("needs the token, which the server makes if it is given none, on loopback", async () => {
    const api = await serve([]);
    expect(api.server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    expect(api.server.token).toMatch(/^[\w-]{32}$/);
    const path = await api.create();
    for (const token of [undefined, "wrong"]) {
      const { call } = clientOf(api.server.url, token);
      for (const method of ["GET", "POST"])
        expect(await call(method, "/sessions")).toEqual(refusal(401, "UNAUTHORIZED"));
      for (const [method, tail, body] of ROUTES) expect((await call(method, path + tail, body)).status).toBe(401);
    }
  });

  test("hides a session from other owners as a wrong id is hidden, after a restart too", async () => {
    const options = { transcriptStore: createFileTranscriptStore(tempDir()), authorize: bearer };
    let { server } = await serve([], options);
    const path = await clientOf(server.url, "ada").create();
    for (const _ of ["open", "stored"]) {
      const [ada, bob] = [clientOf(server.url, "ada"), clientOf(server.url, "bob")];
      const unknown = JSON.stringify(await bob.call("GET", "/sessions/unknown"));
      const hidden = JSON.parse(unknown.replace("unknown", path.split("/")[2]!));
      expect(hidden.status).toBe(404);
      for (const [method, tail, body] of ROUTES) expect(await bob.call(method, path + tail, body)).toEqual(hidden);
      expect((await bob.call("GET", "/sessions")).body.sessions).toEqual([]);
      expect((await ada.call("GET", "/sessions")).body.sessions).toMatchObject([{ turns: 0 }]);
      await server.close();
      ({ server } = await serve([], options));
    }
  });

  test("does not serve a session that no server created", async () => {
    const { session, ...wiring } = servingOptions([]);
    await (await createAgentSession({ ...wiring, ...session, sessionId: "mine" })).close();
    const api = await serve([], wiring);
    expect((await api.call("GET", "/sessions/mine")).status).toBe(404);
    expect((await api.call("GET", "/sessions")).body.sessions).toEqual([]);
  });

  test.each([
    ["nobody", () => undefined, 401],
    ["an empty name", () => "", 401],
    ["true", () => true, 401],
    ["a rejection", () => Promise.reject(new Error("password=hunter2")), 500],
  ])("refuses a request that authorize answers with %s", async (_, authorize, status) => {
    const response = await (await serve([], { authorize })).call("POST", "/sessions");
    expect(response.status).toBe(status);
    expect(response.body.message).not.toContain("hunter2");
  });

  test("needs both a token and an owner when both are configured", async () => {
    const api = await serve([], { token: "secret", authorize: (request) => request.headers.get("x-user") });
    const headers = { "x-user": "ada" };
    expect((await api.request("GET", "/sessions")).status).toBe(401);
    expect((await clientOf(api.server.url, "wrong").request("GET", "/sessions", { headers })).status).toBe(401);
    expect((await api.request("GET", "/sessions", { headers })).status).toBe(200);
  });

  test("does not let another site act on a cookie", async () => {
    const api = await serve([], { authorize: (request) => request.headers.get("cookie") });
    const from = (site: string) =>
      api.request("POST", "/sessions", { headers: { cookie: "ada", "sec-fetch-site": site } });
    expect([(await from("cross-site")).status, (await from("same-origin")).status]).toEqual([403, 201]);
  });

  test("lets a request narrow the profile and change nothing else", async () => {
    const api = await serve([]);
    expect(await api.call("POST", "/sessions", { profile: "full" })).toEqual(
      refusal(403, "FORBIDDEN", '"ask" at most'),
    );
    for (const key of ["workdir", "backend", "sessionId", "owner", "permissions"]) {
      expect(await api.call("POST", "/sessions", { [key]: "x" })).toEqual(
        refusal(400, "AGENT_SESSION_INVALID_OPTIONS", key),
      );
    }
    expect((await api.call("GET", "/sessions")).body.sessions).toEqual([]);
  });

  test.each([
    ["read", "ask"],
    ["ask", "read"],
  ] as const)("resumes a %s session under read when the server allows %s", async (created, allowed) => {
    const transcriptStore = createMemoryTranscriptStore();
    const first = await serve([], { transcriptStore });
    const path = await first.create({ profile: created });
    await first.server.close();

    const api = await serve([[EDIT]], { transcriptStore, session: { profile: allowed, workdir: tempDir() } });
    await api.call("POST", `${path}/turns`, { text: "Edit" });
    const events = await (await api.follow(path)).until("approval_resolved");
    expect(events.at(-1)).toMatchObject({ decision: "deny", decidedBy: "profile" });
  });
});

describe.each(["server", "handler"])("bad input to the %s", (kind) => {
  const start = async () => {
    if (kind === "server") return serve(() => "Hi", { maxBodyBytes: 100 });
    const handler = await createHttpHandler({ ...servingOptions(() => "Hi"), token: "t", maxBodyBytes: 100 });
    onTestFinished(() => handler.close());
    return clientOf("http://localhost", "t", handler.fetch);
  };
  const post = async (body: RequestInit["body"], type = "application/json") => {
    const api = await start();
    const init = { body, headers: { "content-type": type }, duplex: "half" as const };
    const response = await api.request("POST", `${await api.create()}/turns`, init);
    return { status: response.status, body: await response.json() };
  };

  test.each([
    ["{", "JSON"],
    ["{}", "text"],
    ['{"text":" "}', "empty"],
    ['{"text":"a","profile":"full"}', "profile"],
  ])("is named: %s", async (body, cause) => {
    expect(await post(body)).toEqual(refusal(400, "AGENT_SESSION_INVALID_OPTIONS", cause));
  });

  test("does not include a byte-order mark or a charset", async () => {
    expect((await post('\uFEFF{"text":"a"}\r\n', "application/json; charset=utf-8")).status).toBe(202);
  });

  test("includes a body that is not JSON", async () => {
    expect(await post("text=a", "application/x-www-form-urlencoded")).toEqual(refusal(415, "UNSUPPORTED_MEDIA_TYPE"));
  });

  test("includes a body past the limit, which is refused before its end", async () => {
    const sized = (bytes: number) => JSON.stringify({ text: "x".repeat(bytes - 11) });
    expect((await post(sized(100))).status).toBe(202);
    expect(await post(sized(101))).toEqual(refusal(413, "BODY_TOO_LARGE", "100 bytes"));
    const endless = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from(sized(200))) });
    expect(await post(endless)).toEqual(refusal(413, "BODY_TOO_LARGE"));
  });

  test("includes a wrong cursor, id or path", async () => {
    const api = await start();
    const path = await api.create();
    for (const wrong of [`${path}/events?after=99`, `${path}/events?after=x`, "/sessions/..%2Fa"]) {
      expect(await api.call("GET", wrong)).toEqual(refusal(400, "AGENT_SESSION_INVALID_OPTIONS"));
    }
    expect(await api.call("GET", "/session")).toEqual(refusal(404, "NO_SUCH_ROUTE"));
  });
});

describe("the server", () => {
  test("refuses a session past its limit while all are at work, until one is deleted", async () => {
    const api = await serve(() => [{ hang: true }], { maxOpenSessions: 2 });
    const [first, second] = [await api.create(), await api.create()];
    for (const path of [first, second]) await api.call("POST", `${path}/turns`, { text: "Go" });
    const refused = await Promise.all([1, 2].map(() => api.call("POST", "/sessions")));
    expect(refused).toEqual([1, 2].map(() => refusal(429, "AGENT_SESSION_LIMIT_REACHED", "2 sessions")));
    await api.call("DELETE", first);
    await api.create();
    expect((await api.call("GET", "/sessions")).body.sessions).toHaveLength(2);
  });

  test("closes under a reader and a running turn, and the next server goes on from the reader's cursor", async () => {
    const transcriptStore = createFileTranscriptStore(tempDir());
    const first = await serve([[{ text: "Working" }, { hang: true }]], { transcriptStore });
    const path = await first.create();
    await first.call("POST", `${path}/turns`, { text: "One" });
    const before = await (await first.follow(path)).until("text_delta");
    await first.server.close();

    const api = await serve(["Back"], { transcriptStore });
    const reader = await api.follow(path, before.at(-1)!.cursor);
    expect(await reader.until("turn_end")).toMatchObject([{ status: "cancelled", output: "Working" }]);
    await api.call("POST", `${path}/turns`, { text: "Two" });
    expect(typesOf(await reader.until("turn_end"))).toEqual(["turn_start", "text_delta", "turn_end"]);
  });

  test("leaves other paths to the fallback", async () => {
    const fallback = (request: Request) => new Response(new URL(request.url).pathname);
    const { server } = await serve([], { basePath: "/api", fallback });
    expect(await (await fetch(`${server.url}/sessions`)).text()).toBe("/sessions");
    expect((await fetch(`${server.url}/api/sessions`)).status).toBe(401);
  });

  test("says why it cannot start", async () => {
    const port = Number(new URL((await serve([])).server.url).port);
    const starting = (options: object) => expect(startHttpServer({ ...servingOptions([]), ...options })).rejects;
    await starting({ port }).toMatchObject({ code: "LISTEN_FAILED", message: expect.stringContaining(`${port}`) });
    await starting({ token: "" }).toThrow("token");
    await starting({ prot: 80 }).toThrow("prot");
    await starting({ session: { profile: "ask" } }).toThrow("workdir");
    await expect(createHttpHandler(servingOptions([]))).rejects.toThrow("`token` or `authorize`");
  });
});

test("the handler streams a turn under its base path, and ends its streams when it closes", async () => {
  const handler = await createHttpHandler({ ...servingOptions(["Hello"]), authorize: bearer, basePath: "/agent/v1" });
  const api = clientOf("http://localhost/agent/v1", "ada", handler.fetch);
  const path = await api.create();
  const reader = await api.follow(path);
  await api.call("POST", `${path}/turns`, { text: "Hi" });
  expect(textOf(await reader.until("turn_end"))).toBe("Hello");
  await handler.close();
  expect(await reader.until()).toEqual([]);
  expect(await api.call("POST", "/sessions")).toEqual(refusal(503, "AGENT_SESSION_CLOSED"));
});

test("responses fit the OpenAPI document", async () => {
  const document: any = openApiDocument();
  const ajv = new Ajv2020({ strict: false });
  const api = await serve([[EDIT]]);
  const path = await api.create();
  const check = async (method: string, route: string, body?: unknown) => {
    const response = await api.call(method, route.replace("/sessions/{sessionId}", path), body);
    const { schema } =
      document.paths[route][method.toLowerCase()].responses[response.status].content["application/json"];
    ajv.validate({ ...schema, components: document.components }, response.body);
    expect(ajv.errors).toBeNull();
  };
  await check("POST", "/sessions");
  await check("POST", "/sessions/{sessionId}/turns", { text: "Go" });
  await (await api.follow(path)).until("approval_requested");
  await check("POST", "/sessions/{sessionId}/turns", { text: "Busy" });
  await check("GET", "/sessions/{sessionId}");
  await check("GET", "/sessions");
});

test("a client that asks for ask cannot approve what the server's rules deny", async () => {
  const session = { profile: "full", workdir: tempDir(), permissions: { allow: [{ kind: "read" }] } } as const;
  const api = await serve([[{ tool: { name: "Bash", kind: "execute" } }]], { session });
  const path = `/sessions/${(await api.call("POST", "/sessions", { profile: "ask" })).body.sessionId}`;
  await api.call("POST", `${path}/turns`, { text: "Go" });
  const events = await (await api.follow(path)).until("turn_end");
  expect(ofType(events, "approval_resolved")).toMatchObject([{ decision: "deny", decidedBy: "policy" }]);
});

test("a handler gives up on a body that never ends", async () => {
  const handler = await createHttpHandler({ ...servingOptions([]), token: "t", bodyTimeoutMs: 20 });
  onTestFinished(() => handler.close());
  const init = { body: new ReadableStream(), duplex: "half" as const };
  const response = await clientOf("http://localhost", "t", handler.fetch).request("POST", "/sessions", init);
  expect({ status: response.status, body: await response.json() }).toEqual(refusal(408, "BODY_TIMEOUT", "20 ms"));
});
