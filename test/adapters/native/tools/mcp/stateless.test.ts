import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { pathToFileURL } from "node:url";
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer";
import * as McpProtocol from "effect/ai/McpProtocol";
import * as McpSchema from "effect/ai/McpSchema";
import * as McpServer from "effect/ai/McpServer";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as HttpRouter from "effect/http/HttpRouter";
import * as Layer from "effect/Layer";
import * as ManagedRuntime from "effect/ManagedRuntime";
import { expect, it, onTestFinished } from "vitest";
import { listen, say, tool, withServers } from "./servers.ts";
import { json } from "node:stream/consumers";

it("follows Effect's server of 2026-07-28, which checks that the headers mirror the request", async () => {
  const http = createServer();
  const runtime = ManagedRuntime.make(
    HttpRouter.serve(
      McpServer.layerHttp({ name: "new", version: "1", path: "/mcp", protocols: [McpProtocol.v2026_07_28] }),
      {
        disableLogger: true,
        disableListenLog: true,
      },
    ).pipe(Layer.provide(NodeHttpServer.layer(() => http, { host: "127.0.0.1", port: 0 }))),
  );
  onTestFinished(() => runtime.dispose());
  const registry = await runtime.runPromise(Effect.service(McpServer.McpServer));
  const add = (name: string) =>
    runtime.runPromise(
      registry.addTool({
        tool: new McpSchema.Tool({
          name,
          inputSchema: { type: "object", properties: { city: { type: "string", "x-mcp-header": "City" } } },
        }),
        annotations: Context.empty(),
        handle: (input: unknown) =>
          Effect.succeed(new McpSchema.CallToolResult({ content: [{ type: "text", text: JSON.stringify(input) }] })),
      }),
    );
  await add("first");

  const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`;
  const { call, offered } = await withServers([{ type: "http", name: "new", url }]);
  for (const city of ["Bern", " Zürich", "=?base64?QQ==?="]) {
    expect((await call("mcp__new__first", { city })).content).toBe(JSON.stringify({ city }));
  }
  await add("second");
  await expect.poll(offered).toEqual(["mcp__new__first", "mcp__new__second"]);
});

it.each([true, false])("goes on with a call that pauses for the roots, with roots: %s", async (roots) => {
  const url = await listen(async (request, response) => {
    const { id, method, params } = (await json(request)) as {
      id: number;
      method: string;
      params: Record<string, unknown>;
    };
    const pause = {
      resultType: "input_required",
      requestState: "half",
      inputRequests: { where: { method: "roots/list" } },
    };
    const result = {
      "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
      "tools/list": { tools: [tool("go")] },
      "tools/call": params.requestState === "half" ? say(JSON.stringify(params.inputResponses)) : pause,
    }[method];
    response.writeHead(result ? 200 : 400).end(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });
  const { call, workdir } = await withServers([{ type: "http", name: "new", url, features: { roots } }]);
  expect((await call("mcp__new__go", {})).content).toContain(
    roots
      ? JSON.stringify({ where: { roots: [{ uri: pathToFileURL(workdir).href }] } })
      : "input that this client cannot give",
  );
});
