import * as Predicate from "effect/Predicate";
import { parseLeniently } from "../../domain/model/mend.ts";
import { type ModelMessage, type ToolCallPart, userText } from "../../domain/model/modelMessage.ts";
import type { ModelRequest } from "../../ports/Model.ts";

// Open models write a call as text, in a form that their server is meant to parse. Many servers are started without a parser.

/** What a call starts with, and what ends it. Mistral's and Llama's run to the next one, or to the end. */
const MARKS: ReadonlyArray<readonly [open: string, close: string | undefined]> = [
  ["<tool_call>", "</tool_call>"],
  ["<function=", "</function>"],
  ["[TOOL_CALLS]", undefined],
  ["<|python_tag|>", undefined],
];

/** The marks with which a call in text can start. */
export const CALL_MARKS: ReadonlyArray<string> = MARKS.map(([open]) => open);

type WrittenCall = Omit<ToolCallPart, "type" | "callId">;

const fromJson = (json: unknown): WrittenCall | undefined => {
  if (!Predicate.isObject(json) || !Predicate.isString(json.name)) return undefined;
  const {
    name,
    type: _type,
    id: _id,
    arguments: given,
    parameters,
    input = given ?? parameters ?? {},
    ...strays
  } = json;
  // Run without an argument that was put in the wrong place, a call could do more than was meant.
  if (Object.keys(strays).length > 0)
    return { name, input: {}, malformed: `beside "name", and not in "arguments": ${JSON.stringify(strays)}` };
  return Predicate.isObject(input)
    ? { name, input }
    : { name, input: {}, malformed: Predicate.isString(input) ? input : JSON.stringify(input) };
};

/** One call or a list of them, each as `{ name, arguments }`. */
const jsonCalls = (text: string): Array<WrittenCall> | undefined => {
  const calls = [parseLeniently(text)].flat().map(fromJson);
  return calls.length > 0 && calls.every(Predicate.isNotUndefined) ? calls : undefined;
};

/** Parameters as tags. Their values are all text, and get their types from the tool's schema later. */
const tagged = (text: string, open: string, between: RegExp, close: string): WrittenCall["input"] | undefined => {
  const [before = "", ...pieces] = text.split(open);
  const entries = pieces.map((piece) => {
    const [gap, body] = [between.exec(piece), piece.trimEnd()];
    if (gap === null || !body.endsWith(close)) return undefined;
    const value = body.slice(gap.index + gap[0].length, -close.length);
    return [piece.slice(0, gap.index).trim(), value.replace(/^\n|\n$/g, "")] as const;
  });
  return before.trim() === "" && entries.every(Predicate.isNotUndefined) ? Object.fromEntries(entries) : undefined;
};

/** The calls in what follows one mark. Text that has a name and no readable arguments is a malformed call. */
const callsIn = (text: string): Array<WrittenCall> | undefined => {
  const body = text.trim().replace(/<\/function>$/, "");
  if (/^[[{]/.test(body)) {
    const name = /"name"\s*:\s*"([^"]{1,64})"/.exec(body)?.[1];
    return jsonCalls(body) ?? (name === undefined ? undefined : [{ name, input: {}, malformed: body }]);
  }
  // Qwen3-Coder has `<function=name>`, Mistral `name[ARGS]`, and GLM the bare name.
  const [heading, name] = /^(?:<function=)?([\w.-]{1,64})(?:>|\[ARGS\]|\s*(?=<arg_key>))/.exec(body) ?? [];
  if (heading === undefined || name === undefined) return undefined;
  const rest = body.slice(heading.length);
  const input =
    tagged(rest, "<parameter=", />/, "</parameter>") ??
    tagged(rest, "<arg_key>", /<\/arg_key>\s{0,8}<arg_value>/, "</arg_value>") ??
    parseLeniently(rest);
  return [Predicate.isObject(input) ? { name, input } : { name, input: {}, malformed: rest }];
};

/** The calls in a text that holds nothing else. */
export const markedCalls = (text: string): Array<WrittenCall> | undefined => {
  const [open, close] = MARKS.find(([mark]) => text.startsWith(mark)) ?? [];
  if (open === undefined) return undefined;
  const closed = close !== undefined && text.trimEnd().endsWith(close);
  // One call may have a mark inside a string.
  const single = jsonCalls(text.trimEnd().slice(open.length, closed ? -close.length : undefined));
  if (single !== undefined) return single;
  // A name with no arguments and no end is only talked about.
  if (/^(<tool_call>\s*)?<function=[^>]*>\s*$/.test(text)) return undefined;
  const calls = text
    .split(open)
    .slice(1)
    .map((piece) => {
      // A server may take the closing mark for a stop word, and leave it out.
      const [body = "", ...after] = close === undefined ? [piece] : piece.split(close);
      // Qwen3-Coder sometimes leaves out the opening half of its outer mark.
      return /^\s*(<\/tool_call>\s*)?$/.test(after.join("")) ? callsIn(body) : undefined;
    });
  return calls.every(Predicate.isNotUndefined) ? calls.flat() : undefined;
};

/** The calls in a whole reply that is JSON with no mark. It could be an answer, so it has to name tools that exist. */
export const bareCalls = (reply: string, tools: ModelRequest["tools"]): Array<WrittenCall> | undefined => {
  const json = reply.trim().replace(/^```(json)?|```$/g, "");
  const isCall = (entry: unknown) =>
    Predicate.isObject(entry) &&
    /^(arguments,name|name,parameters)(,type)?$/.test(Object.keys(entry).toSorted().join()) &&
    tools.some(({ name }) => name === entry.name);
  return [parseLeniently(json)].flat().every(isCall) ? jsonCalls(json) : undefined;
};

const write = ({ name, input }: ToolCallPart) => `<tool_call>${JSON.stringify({ name, arguments: input })}</tool_call>`;

/** A model that was never trained on results takes one for an example, and makes the same call again. */
const WHAT_NEXT = "That is the tool's result. If it has what you need, answer my request now, in plain words.";

const asText = (message: ModelMessage): ModelMessage => {
  if (message.role === "user") return message;
  if (message.role === "assistant") {
    const content = message.content.map((part) =>
      part.type === "tool_call" ? { type: "text" as const, text: write(part) } : part,
    );
    return { ...message, content };
  }
  // A result is data, so it must not be able to close its own tag and go on as the user.
  const result = message.content.replaceAll("</tool_response", "<\\/tool_response");
  const { content } = userText(`<tool_response>\n${result}\n</tool_response>\n${WHAT_NEXT}\n`);
  return { role: "user", content: [...content, ...(message.images ?? [])] };
};

/** A request for a server that takes no tools. They are described in the system prompt, in the most widely trained form. */
export const withToolsAsText = (request: ModelRequest): ModelRequest => {
  const tools = request.tools.map(({ name, description, inputSchema }) =>
    JSON.stringify({ name, description, parameters: inputSchema }),
  );
  const guide = `# Tools
You can call these tools:
<tools>
${tools.join("\n")}
</tools>
You are shown the result of each call. Once you have what you need, answer in plain words.
To call a tool, reply in exactly this form, with only the arguments that you need:
<tool_call>{"name": "the tool's name", "arguments": {"a parameter": "its value"}}</tool_call>`;
  const system = tools.length === 0 ? request.system : `${request.system}\n\n${guide}`;
  return { ...request, system, messages: request.messages.map(asText), tools: [] };
};
