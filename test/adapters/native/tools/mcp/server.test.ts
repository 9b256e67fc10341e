import type { ServerResponse } from "node:http";
import { pathToFileURL } from "node:url";
import { describe, expect, it } from "vitest";
import { freePort } from "../../../../support/postgres.ts";
import { collect, endOf } from "../../../../support/events.ts";
import { event, noticesOf, oddServer, say, startStream, tool, until, withServers } from "./servers.ts";

const MAY_HAVE_RUN = { isError: true, content: expect.stringContaining("The call may have run") };
const noStream = {
  GET: (_: unknown, response: ServerResponse) => void response.writeHead(405).end(),
};

describe("a server that has restarted", () => {
  it.each([400, 401, 404, 410])("and answers %d to the old session runs the call once", async (status) => {
    const server = await oddServer(noStream);
    const { call, offered } = await withServers([server.entry]);
    Object.assign(server, { session: 2, unknownSessionStatus: status, tools: [tool("go"), tool("new")] });
    expect((await call("mcp__odd__go", {})).content).toBe("Ran go");
    expect(server.all("tools/call")).toHaveLength(1);
    expect(await offered()).toEqual(["mcp__odd__go", "mcp__odd__new"]);
  });

  it("and answers 503 to the old session costs one call", async () => {
    const server = await oddServer(noStream);
    const { call } = await withServers([server.entry]);
    Object.assign(server, { session: 2, unknownSessionStatus: 503 });
    expect(await call("mcp__odd__go", {})).toMatchObject(MAY_HAVE_RUN);
    expect(server.all("tools/call")).toEqual([]);
    expect((await call("mcp__odd__go", {})).content).toBe("Ran go");
  });

  it("is found out by the idle stream, before any call", async () => {
    const server = await oddServer();
    const { offered } = await withServers([server.entry]);
    const stream = await until(() => server.streams[0]);
    await offered();
    Object.assign(server, { session: 2, unknownSessionStatus: 400, tools: [tool("new")] });
    stream.end();
    await expect.poll(offered).toEqual(["mcp__odd__new"]);
    await until(() => server.all("GET").some(({ headers }) => headers["mcp-session-id"] === "2"));
  });
});

describe("a call that may have run is not repeated", () => {
  it.each([400, 404, 500])("after HTTP %d from a server that still has the session", async (status) => {
    const fail = (_: unknown, response: ServerResponse) => void response.writeHead(status).end("Half done");
    const server = await oddServer({ "tools/call": fail, ping: fail });
    const { call } = await withServers([server.entry]);
    expect(await call("mcp__odd__go", {})).toMatchObject({
      isError: true,
      content: expect.stringContaining(`${status}. Half done`),
    });
    expect([server.all("tools/call").length, server.all("initialize").length]).toEqual([1, 1]);
  });

  it.each(["before the headers", "inside the stream", "inside a stream that cannot be resumed"])(
    "when the server restarts %s",
    async (when) => {
      const server = await oddServer({
        "tools/call": (_, response) => {
          if (server.session++ > 1) return say("Ran");
          if (when === "before the headers") return void response.destroy();
          const start = when === "inside the stream" ? ": Working\n\n" : "id: 1\nretry: 1\ndata:\n\n";
          startStream(response).write(start, () => response.destroy());
        },
      });
      const { call } = await withServers([server.entry]);
      expect(await call("mcp__odd__go", {})).toMatchObject(MAY_HAVE_RUN);
      expect(server.all("tools/call")).toHaveLength(1);
      expect((await call("mcp__odd__go", {})).content).toBe("Ran");
    },
  );

  it("when the server forgets a task's session", async () => {
    const server = await oddServer(
      { "tools/call": () => ({ task: { taskId: `${server.session++}` } }) },
      { capabilities: { tools: {}, tasks: { requests: { tools: { call: {} } } } } },
    );
    server.tools = [tool("go", { execution: { taskSupport: "required" } })];
    expect(await (await withServers([server.entry])).call("mcp__odd__go", {})).toMatchObject(MAY_HAVE_RUN);
    expect(server.all("tools/call")).toHaveLength(1);
  });
});

it("takes up an answer that was cut off, after its last event", async () => {
  const server = await oddServer({
    "tools/call": (_, response) => void startStream(response).end("id: a\nretry: 1\ndata:\n\n"),
    GET: ({ headers }, response) => {
      if (headers["last-event-id"] === undefined) return void response.writeHead(405).end();
      const answer = event({ id: server.all("tools/call")[0]!.id, result: say("At last") });
      startStream(response).end(headers["last-event-id"] === "a" ? "id: b\ndata:\n\n" : answer);
    },
  });
  expect((await (await withServers([server.entry])).call("mcp__odd__go", {})).content).toBe("At last");
  expect(server.all("tools/call")).toHaveLength(1);
});

it("keeps its tools and its session through an outage, and says so once", async () => {
  const [server, other] = [await oddServer(), await oddServer()];
  const { call, session } = await withServers([server.entry, { ...other.entry, name: "other" }]);
  server.outageStatus = 502;
  (await until(() => server.streams[0])).write(event({ method: "notifications/tools/list_changed" }));
  await expect
    .poll(async () => noticesOf(await collect(session.send("Hi"))))
    .toEqual([expect.stringMatching(/^mcp_unavailable: .*"odd".*502/)]);
  const during = await call("mcp__odd__go", {});
  expect(during.content).toContain("The call was not run");
  expect(noticesOf(during.events)).toEqual([]);
  expect((await call("mcp__other__go", {})).content).toBe("Ran go");

  server.outageStatus = undefined;
  expect((await call("mcp__odd__go", {})).content).toBe("Ran go");
  expect(server.all("tools/call")).toHaveLength(1);
});

it("names the cause when nothing listens, or the version is unknown", async () => {
  const url = `http://127.0.0.1:${await freePort()}/mcp`;
  await expect(withServers([{ type: "http", name: "gone", url }])).rejects.toThrow(/"gone".*ECONNREFUSED/);
  const { entry } = await oddServer({}, { protocolVersion: "2099-01-01" });
  await expect(withServers([entry])).rejects.toThrow(/speaks 2099-01-01/);
});

it.each([true, false])("answers a server's own requests, with roots: %s", async (roots) => {
  const methods = ["ping", "roots/list", "sampling/createMessage", "elicitation/create"];
  const server = await oddServer();
  const { workdir } = await withServers([{ ...server.entry, features: { roots } }]);
  (await until(() => server.streams[0])).write(methods.map((method) => event({ id: method, method })).join(""));
  const refused = { error: { code: -32601 } };
  await expect
    .poll(() => server.received.filter(({ id }) => methods.includes(String(id))))
    .toMatchObject([
      { result: {} },
      roots ? { result: { roots: [{ uri: pathToFileURL(workdir).href }] } } : refused,
      refused,
      refused,
    ]);
  expect(server.all("initialize")[0]!.params!.capabilities).toEqual(roots ? { roots: {} } : {});
});

it("finds the answer among whatever else a stream carries, and reports progress sparingly", async () => {
  const server = await oddServer({
    "tools/call": ({ id, params }, response) => {
      const progress = (step: number) =>
        event({
          method: "notifications/progress",
          params: { ...(params!._meta as object), progress: step, total: 2, message: "Indexing" },
        });
      const answer = { jsonrpc: "2.0", id: String(id), error: null, extra: 1, result: say("Found") };
      startStream(response).write(
        [
          "retry: 500\n\ndata: not JSON\n\n",
          event({ id: 999, result: {} }),
          progress(1),
          progress(2),
          `data: ${JSON.stringify([answer])}\n\n`,
        ].join(""),
      );
    },
  });
  const { content, events } = await (await withServers([server.entry])).call("mcp__odd__go", {});
  expect(content).toBe("Found");
  expect(noticesOf(events)).toEqual(["mcp_progress: mcp__odd__go: 1 of 2. Indexing"]);
});

it.each(["application/json", "text/event-stream"])("refuses an endless answer in %s, and goes on", async (type) => {
  const server = await oddServer({
    "tools/call": ({ params }, response) =>
      params?.name === "go"
        ? say("Ran")
        : void response.setHeader("content-type", type).write(`data: ${"x".repeat(2 ** 24)}`),
  });
  server.tools.push(tool("flood"));
  const { call } = await withServers([server.entry]);
  expect((await call("mcp__odd__flood", {})).content).toContain("larger than 16 MiB");
  expect((await call("mcp__odd__go", {})).content).toBe("Ran");
  expect(server.all("initialize")).toHaveLength(1);
});

it.each([
  { waitsIn: "tools/call", cancel: "notifications/cancelled", taskSupport: "optional" },
  { waitsIn: "tasks/result", cancel: "tasks/cancel", taskSupport: "required" },
])(
  "sends $cancel when the turn is cancelled, and ends the session at the close",
  async ({ waitsIn, cancel, taskSupport }) => {
    const server = await oddServer(
      { "tools/call": () => ({ task: { taskId: "t" } }), [waitsIn]: () => {} },
      { capabilities: { tools: {}, tasks: { requests: { tools: { call: {} } } } } },
    );
    server.tools = [tool("go", { execution: { taskSupport } })];
    const { call, session } = await withServers([server.entry]);
    const turn = call("mcp__odd__go", {});
    const { id } = await until(() => server.all(waitsIn)[0]);
    session.cancel();
    expect(endOf((await turn).events).status).toBe("cancelled");
    const { params } = await until(() => server.all(cancel)[0]);
    expect(params).toEqual(cancel === "tasks/cancel" ? { taskId: "t" } : { requestId: id });
    await session.close();
    expect(server.all("DELETE")).toHaveLength(1);
  },
);
