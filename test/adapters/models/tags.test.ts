import fc from "fast-check";
import { expect, test } from "vitest";
import { readTags } from "../../../src/adapters/models/tags.ts";
import { endOf, noticesOf, ofType, typesOf } from "../../support/events.ts";
import { echoWith, localSession } from "../../support/models/sessions.ts";

const tools = [{ name: "Read", description: "", inputSchema: {} }];

function read(deltas: ReadonlyArray<string>) {
  const heard = { text: "", thinking: "" };
  const reader = readTags(
    { text: (delta) => (heard.text += delta), thinking: (delta) => (heard.thinking += delta) },
    tools,
  );
  deltas.forEach(reader.add);
  const calls = reader.end(true);
  return {
    ...heard,
    calls: calls === "unclear" ? calls : calls.map(({ name, input, malformed }) => [name, malformed ?? input]),
  };
}

const json = '{"name": "Read", "arguments": {"path": "a"}}';
const xml = "<function=Read>\n<parameter=path>\na\n</parameter>\n</function>";
const one = [["Read", { path: "a" }]];
const plain = (text: string) => [text, { text }] as const;

test.each([
  ["\n<think>Hm < 2</think>\n\nYes", { thinking: "Hm < 2", text: "Yes" }],
  ["[THINK]Hm[/THINK]Yes", { thinking: "Hm", text: "Yes" }],
  ["<think>Cut off </th", { thinking: "Cut off </th" }],
  [
    `<think>Try <tool_call>${json}</tool_call></think>No`,
    { thinking: `Try <tool_call>${json}</tool_call>`, text: "No" },
  ],
  [`Looking. <tool_call>\n${json}\n</tool_call>\n`, { text: "Looking. ", calls: one }],
  [`<tool_call>${json}</tool_call>\n<tool_call>${json}`, { calls: [...one, ...one] }],
  [`<tool_call>[${json}]</tool_call>`, { calls: one }],
  [`<tool_call>\n${xml}\n</tool_call>`, { calls: one }],
  [`${xml}\n</tool_call>`, { calls: one }],
  ["<tool_call>Read\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>", { calls: one }],
  ['[TOOL_CALLS]Read[ARGS]{"path": "a"}', { calls: one }],
  [`[TOOL_CALLS][${json}]`, { calls: one }],
  ['<|python_tag|>{"name": "Read", "parameters": {"path": "a"}}', { calls: one }],
  [json, { calls: one }],
  [`<think>Hm</think>\n\`\`\`json\n${json}\n\`\`\``, { thinking: "Hm", calls: one }],
  ['<tool_call>{"name": "Read", "arguments": {</tool_call>', { calls: [["Read", '{"name": "Read", "arguments": {']] }],
  [
    `<tool_call>${json}</tool_call> It says hello.`,
    { text: `<tool_call>${json}</tool_call> It says hello.`, calls: "unclear" },
  ],
  [`Not \`<tool_call>\` but <tool_call>${json}</tool_call>`, { text: "Not `<tool_call>` but ", calls: one }],
  ['{"type": "function", "name": "Read", "parameters": {"path": "a"}}', { calls: one }],
  [
    '<tool_call>{"name": "Read", "input": {"path": "</tool_call>"}}</tool_call>',
    { calls: [["Read", { path: "</tool_call>" }]] },
  ],
  [
    '<tool_call>{"name": "Read", "path": "a"}</tool_call>',
    { calls: [["Read", expect.stringContaining('{"path":"a"}')]] },
  ],
  ["Llama writes <function=Read>", { text: "Llama writes <function=Read>", calls: "unclear" }],
  plain(`I will not run this:\n\n> <tool_call>${json}</tool_call>`),
  plain("Qwen writes <think>this</think> first."),
  plain(`Like so:\n\`\`\`\n<tool_call>${json}</tool_call>`),
  plain("Use `<tool_call>` tags."),
  plain('{"name": "Ada", "arguments": {}}'),
  plain('{"name": "Read", "arguments": {}, "why": 1}'),
  plain("  [a link](b) and 1 <"),
  plain("<thin"),
])("%j reads the same however it is split", (reply, expected) => {
  const whole = { text: "", thinking: "", calls: [], ...expected };
  expect(read(reply.split(""))).toEqual(whole);
  const cuts = fc.array(fc.nat(reply.length), { maxLength: 4 }).map((at) => [0, ...at.sort((a, b) => a - b)]);
  const pieces = cuts.map((at) => at.map((start, index) => reply.slice(start, at[index + 1])));
  fc.assert(
    fc.property(pieces, (deltas) => {
      expect(read(deltas)).toEqual(whole);
    }),
    { seed: 1, numRuns: 30 },
  );
});

const written = '<tool_call>{"name":"echo","arguments":{"paths":"[\\"a\\"]"}}</tool_call>';
const listing = { type: "object", properties: { paths: { type: "array" } } };

test("a local model's thinking and call are read from its text, mended, approved and sent back as a call", async () => {
  const { server, send, session } = await localSession({}, { tools: [echoWith(listing, "always")] });
  server.script({ text: ["<thi", "nk>Hm</think>", written] }, { text: "Done" });
  const events = await send(
    "Go",
    (event) => event.type === "approval_requested" && session.answer(event.requestId, { decision: "allow" }),
  );
  expect(ofType(events, "thinking_delta")).toMatchObject([{ text: "Hm" }]);
  expect(ofType(events, "tool_call")).toMatchObject([{ input: { paths: ["a"] } }]);
  expect(typesOf(events)).toContain("approval_requested");
  expect(endOf(events).output).toBe("Done");
  expect(server.turns()[1]?.toolResult).toBe('{"paths":["a"]}');
  expect(server.refusals()).toEqual([]);
});

test("a call with more text after it is not run, and each time a notice says so", async () => {
  const { server, send } = await localSession();
  server.script({ text: `${written} It worked.`, repeat: true });
  for (const events of [await send(), await send()]) {
    expect(noticesOf(events)).toEqual(["tool_call_as_text"]);
    expect(typesOf(events)).not.toContain("tool_call");
  }
});

test("with rawReplies, text stays text and a call stays as it was written", async () => {
  const { server, send } = await localSession({ rawReplies: true }, { tools: [echoWith(listing)] });
  server.script({ text: `<think>Hm</think>${written}` }, { tool: { name: "echo", input: { paths: "[]" } } }, {}, {});
  expect(endOf(await send()).output).toBe(`<think>Hm</think>${written}`);
  expect(ofType(await send(), "tool_result")).toMatchObject([{ isError: true }]);
  expect(endOf(await send())).toMatchObject({ status: "completed", output: "" });
});
