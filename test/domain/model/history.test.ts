import { expect, test } from "vitest";
import { toRequestMessages } from "../../../src/domain/model/history.ts";
import { type AssistantPart, type ModelMessage, userText } from "../../../src/domain/model/modelMessage.ts";

const target = { model: "a/one", image: true };
const reply = (...content: Array<AssistantPart>): ModelMessage => ({ role: "assistant", model: "a/one", content });
const call = (callId: string): AssistantPart => ({ type: "tool_call", callId, name: "echo", input: {} });
const result = (callId: string, content = "ok"): ModelMessage => ({
  role: "tool",
  callId,
  name: "echo",
  content,
  isError: false,
});
const thinking: AssistantPart = { type: "thinking", text: " hm ", seal: { signature: "signed" } };

test("a valid conversation goes out as it is", () => {
  const history = [userText("Go"), reply(thinking, call("1"), call("2")), result("1"), result("2")];
  expect(toRequestMessages(history, target)).toEqual(history);
});

test("each call gets one result, in the order of the calls and before what the user said meanwhile", () => {
  const history = [
    userText("Go"),
    reply(call("1"), call("2"), call("3")),
    result("3"),
    userText("Stop"),
    result("1"),
    result("1"),
    result("9"),
  ];
  expect(toRequestMessages(history, target).slice(2)).toEqual([
    result("1"),
    { ...result("2", expect.stringContaining("stopped")), isError: true },
    result("3"),
    userText("Stop"),
  ]);
});

test("blank text, and replies that hold only thinking, are left out", () => {
  const history = [userText("One"), reply(thinking, { type: "text", text: "\n" }), userText(" "), userText("Two")];
  expect(toRequestMessages(history, target)).toEqual([
    { role: "user", content: [...userText("One").content, ...userText("Two").content] },
  ]);
});

test("another model gets no thinking, no seals, and ids that it can take", () => {
  const history = [
    userText("Go"),
    reply(thinking, { ...call("functions.echo:0"), seal: { signature: "s" } }),
    result("functions.echo:0"),
  ];
  expect(toRequestMessages(history, { ...target, model: "b/two" }).slice(1)).toEqual([
    reply(call("functions_echo_0")),
    result("functions_echo_0"),
  ]);
});

test("a model without vision gets a note in place of an image", () => {
  const history: Array<ModelMessage> = [
    { role: "user", content: [{ type: "image", mimeType: "image/png", data: "AA==" }] },
  ];
  expect(toRequestMessages(history, { ...target, image: false })).toEqual([userText("[image]")]);
});
