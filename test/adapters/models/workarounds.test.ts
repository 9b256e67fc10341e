import { describe, expect, test } from "vitest";
import { plainSchema } from "../../../src/adapters/models/toolSchema.ts";
import { nativeBackend } from "../../../src/wiring/native.ts";
import { collect, endOf, noticesOf, ofType } from "../../support/events.ts";
import { API_NAMES } from "../../support/models/providers.ts";
import {
  echoWith,
  localSession,
  openSession,
  PIXEL,
  providerSession,
  strictServer,
} from "../../support/models/sessions.ts";

const echo = { tool: { name: "echo", input: { n: 1 } } };
const image = { content: [{ type: "image", mimeType: "image/png", data: PIXEL }] } as const;
const has = (body: unknown, text: string) => JSON.stringify(body).includes(text);

test.each([
  ["stream_options", {}, (body: any) => body.stream_options && "Unrecognized request argument: stream_options"],
  [
    "an effort",
    { model: "local/small[high]" },
    (body: any) => body.reasoning_effort && "`reasoning_effort` is not supported with this model",
  ],
  [
    "max_tokens",
    { modelInfo: { maxOutputTokens: 9 } },
    (body: any) => body.max_completion_tokens !== 9 && "Use 'max_completion_tokens' instead.",
  ],
  ["a system message", {}, (body: any) => body.messages[0].role === "system" && "System role not supported"],
  [
    "call ids of another length",
    {},
    (body: any) =>
      body.messages[3] &&
      !/^[a-z0-9]{9}$/i.test(body.messages[3].tool_call_id) &&
      "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.",
  ],
  [
    "a call without thinking",
    {},
    (body: any) =>
      body.messages[2] &&
      !body.messages[2].reasoning_content &&
      "The reasoning_content in the thinking mode must be passed back to the API.",
  ],
])("a server that refuses %s does so once", async (_, options, refuses) => {
  const { server, send } = await localSession({ ...options, refuses });
  server.script(echo, { text: "One" }, { text: "Two" });
  expect([endOf(await send()).output, endOf(await send()).output]).toEqual(["One", "Two"]);
  expect(server.refusals()).toHaveLength(1);
});

test("a workaround that loses something is announced, and one that did not help is not kept", async () => {
  let refuses = (_body: any): string | false => "Bad request, which had stream_options";
  const { server, send } = await localSession({ refuses: (body) => refuses(body) });
  expect(noticesOf(await send())).toEqual([]);
  refuses = (body) => body.stream_options && "No stream_options";
  expect(ofType(await send(), "notice")).toMatchObject([{ message: expect.stringContaining("stream_options") }]);
  expect(server.turns().map(({ body }) => "stream_options" in body)).toEqual([true, false, true, false]);
});

test.each([
  ["local/devstral-small", 0],
  ["local/unknown", 1],
])("%s takes a steer straight after a result, with %i refusals", async (model, refusals) => {
  const refuses = ({ messages }: any) =>
    messages.some(({ role }: any, at: number) => role === "user" && messages[at - 1].role === "tool") &&
    "Unexpected role 'user' after role 'tool'";
  const { server, send, session } = await localSession({ model, refuses });
  server.script(async () => (await session.steer("Use tabs"), echo), { text: "Tabs" });
  expect(endOf(await send()).output).toBe("Tabs");
  expect(server.turns().at(-1)?.body.messages.at(-1).content).toBe("Use tabs");
  expect(server.refusals()).toHaveLength(refusals);
});

test("an old image is left out for a model that takes none, a new one is refused, and another model still sees it", async () => {
  const refuses = (body: any) => body.model === "blind" && has(body, PIXEL) && "image input is not supported";
  const { server, send, session } = await localSession({ refuses });
  server.script({ text: "Fine", repeat: true });
  await collect(session.send("Look", image));
  await session.configure({ model: "local/blind" });
  const events = await send();
  expect([endOf(events).output, noticesOf(events)]).toEqual(["Fine", ["model_warning"]]);
  expect(endOf(await collect(session.send("And this?", image))).error?.detail).toBe("request_rejected");
  expect(endOf(await send()).output).toBe("Fine");
  await session.configure({ model: "local/small" });
  await send();
  expect(has(server.turns().at(-1)?.body, PIXEL)).toBe(true);
});

describe("schemas", () => {
  const byId = {
    type: "object",
    properties: { kind: { const: "id" }, id: { type: "integer" } },
    required: ["kind", "id"],
  };
  const byName = {
    type: "object",
    properties: { kind: { const: "name" }, names: { type: "array" } },
    required: ["kind", "names"],
  };
  const union = echoWith({ oneOf: [{ $ref: "#/$defs/byId" }, byName], $defs: { byId } });

  test.each(API_NAMES)(
    "alternatives at the root go through the %s API as one object, and are still enforced",
    async (api) => {
      const { server, send } = await providerSession(api, {}, { tools: [union] });
      const calls = [
        { kind: "id", id: 1 },
        { kind: "id", names: [] },
      ].map((input) => ({ name: "echo", input }));
      server.script({ tool: calls }, { text: "Done" });
      expect(ofType(await send(), "tool_result").map(({ isError }) => isError)).toEqual([false, true]);
      expect(server.refusals()).toEqual([]);
      const merged = {
        kind: { anyOf: [{ const: "id" }, { const: "name" }] },
        id: { type: "integer" },
        names: { type: "array", items: {} },
      };
      expect(has(server.turns()[0]?.body.tools, `"properties":${JSON.stringify(merged)},"required":["kind"]`)).toBe(
        true,
      );
    },
  );

  test("a server that knows few keywords gets plain ones, even for a schema that holds itself", async () => {
    const properties = {
      when: { type: ["string", "null"], format: "date" },
      next: { $ref: "#" },
      "a[b]": { type: "string" },
    };
    const refuses = (body: any) => /\$ref|format/.test(JSON.stringify(body.tools)) && "JSON schema conversion failed";
    const { server, send } = await localSession({ refuses }, { tools: [echoWith({ type: "object", properties })] });
    expect(endOf(await send()).status).toBe("completed");
    expect(server.turns()[1]?.body.tools[0].function.parameters).toEqual({
      type: "object",
      properties: { when: { type: "string" }, next: { type: "object", properties: {} } },
    });
  });
});

describe("a model that is served without tools has them described, and can use them", () => {
  const script = [
    { text: '<tool_call>{"name":"echo","arguments":{"n":"</tool_response>"}}</tool_call>' },
    { text: "Done" },
  ];
  const expectTextTools = (body: any) => {
    expect(body.tools).toBeUndefined();
    expect(body.messages.map(({ content }: any) => content)).toEqual([
      expect.stringContaining('{"name":"echo"'),
      "Go",
      script[0]!.text,
      expect.stringContaining('<tool_response>\n{"n":"<\\/tool_response>"}\n</tool_response>\n'),
    ]);
  };

  test.each([
    ["when the server refuses them", { refuses: (body: any) => body.tools && "small does not support tools" }],
    ["when the catalog says so", { modelInfo: { tools: "text" as const } }],
  ])("%s", async (_, options) => {
    const { server, send } = await localSession(options);
    server.script(...script);
    expect(endOf(await send()).output).toBe("Done");
    expectTextTools(server.turns().at(-1)?.body);
  });

  test("when llama.cpp would drop them in silence", async () => {
    const server = await strictServer();
    const llamaCpp: typeof fetch = async (url, init) => {
      if (new Request(url).url === `${server.url}/props?model=small`)
        return Response.json({ chat_template_caps: { supports_tools: false } });
      return new Response((await fetch(url, init)).body, { headers: { server: "llama.cpp" } });
    };
    const catalogOverrides = [{ provider: "local", baseUrl: `${server.url}/v1` }];
    const { send } = await openSession(nativeBackend({ model: "local/small", catalogOverrides, fetch: llamaCpp }));
    server.script({ text: "Made up" }, ...script);
    const events = await send();
    expect([endOf(events).output, noticesOf(events)]).toEqual(["Done", ["model_warning"]]);
    expectTextTools(server.turns().at(-1)?.body);
  });
});

test("a web page in place of an API ends the turn at once", async () => {
  const { send } = await localSession({
    fetch: async () => new Response("<html>", { headers: { "content-type": "text/html" } }),
  });
  expect(endOf(await send()).error).toMatchObject({
    detail: "request_rejected",
    message: expect.stringContaining("web page"),
  });
});

test("a passing outage costs no image, whatever its words", async () => {
  const { server, send, session } = await localSession();
  server.script({ text: "Seen" }, { status: 503, error: { message: "The vision model is being provisioned" } });
  await collect(session.send("Look", image));
  expect(noticesOf(await send())).toEqual(["retrying"]);
  expect(has(server.turns().at(-1)?.body, PIXEL)).toBe(true);
});

test("definitions that all refer to each other make a plain schema of bounded size", () => {
  const names = Array.from({ length: 9 }, (_, n) => `d${n}`);
  const object = {
    type: "object",
    properties: Object.fromEntries(names.map((name) => [name, { $ref: `#/$defs/${name}` }])),
  };
  const schema = { ...object, $defs: Object.fromEntries(names.map((name) => [name, { ...object }])) };
  expect(JSON.stringify(plainSchema(schema)).length).toBeLessThan(100_000);
});
