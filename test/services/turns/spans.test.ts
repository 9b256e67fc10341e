import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import * as FetchHttpClient from "effect/http/FetchHttpClient";
import * as Layer from "effect/Layer";
import * as OtlpSerialization from "effect/observability/OtlpSerialization";
import * as OtlpTracer from "effect/observability/OtlpTracer";
import { expect, it, onTestFinished } from "vitest";
import { acpAgentTool } from "../../../src/steps.ts";
import { loopbackAgent } from "../../entrypoints/steps/rig.ts";
import { collect } from "../../support/events.ts";
import { providerSession } from "../../support/models/sessions.ts";
import { tempDir } from "../../support/temp.ts";

async function otlpReceiver() {
  const spans: Array<any> = [];
  const server = createServer(async (request, response) => {
    const { resourceSpans }: any = await json(request);
    spans.push(...resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans)));
    response.end("{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { spans, url: `http://127.0.0.1:${(server.address() as any).port}/v1/traces` };
}

it("sessions, turns, model calls and tool calls reach an OTLP receiver as one tree, with no text", async () => {
  const { spans, url } = await otlpReceiver();
  const services = OtlpTracer.layer({ url, resource: { serviceName: "app" } }).pipe(
    Layer.provide([OtlpSerialization.layerJson, FetchHttpClient.layer]),
  );
  const { agent } = loopbackAgent(async ({ update }) => {
    await update({
      sessionUpdate: "tool_call",
      toolCallId: "c",
      title: "cat PRIVATE.txt",
      kind: "execute",
      status: "failed",
    });
    return "PRIVATE report";
  });
  const extras = { services, profile: "full", workdir: tempDir(), tools: [acpAgentTool({ agent })] } as const;
  const { session, server } = await providerSession("anthropic", { allowUnsandboxed: true }, extras);
  server.script(
    { tool: { name: "delegate_to_fake", input: { prompt: "PRIVATE task" } } },
    { status: 400, error: { message: "PRIVATE" } },
  );
  await collect(session.send("PRIVATE prompt"));
  await session.close();

  const pathOf = (span): Array<string> =>
    span ? [...pathOf(spans.find(({ spanId }) => spanId === span.parentSpanId)), span.name] : [];
  const turn = "session > invoke_agent native";
  const delegate = `${turn} > execute_tool delegate_to_fake`;
  expect(spans.map((span) => pathOf(span).join(" > ")).sort()).toEqual([
    "session",
    turn,
    `${turn} > chat claude-sonnet-5-5`,
    `${turn} > chat claude-sonnet-5-5`,
    delegate,
    `${delegate} > session`,
    `${delegate} > session > invoke_agent acp:fake`,
    `${delegate} > session > invoke_agent acp:fake > execute_tool execute`,
  ]);

  const attributesOf = (name: string) =>
    Object.fromEntries(
      spans
        .find((span) => span.name === name)
        .attributes.map(({ key, value }) => [key, String(Object.values(value)[0])]),
    );
  expect(attributesOf("invoke_agent native")).toMatchObject({
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.conversation.id": session.id,
    "gen_ai.usage.output_tokens": "50",
    "error.type": "AGENT_SESSION_TURN_FAILED",
  });
  expect(attributesOf("chat claude-sonnet-5-5")).toMatchObject({
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
  });
  expect(attributesOf("execute_tool execute")).toMatchObject({
    "gen_ai.tool.call.id": "c",
    "error.type": "tool_error",
  });
  expect(JSON.stringify(spans)).not.toContain("PRIVATE");
});
