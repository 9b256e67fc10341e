import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { toToolResult } from "../../../../../src/adapters/native/tools/mcp/result.ts";

/** Images of 3 by 2 pixels, and of 8,001 by 1, as an encoder wrote them. */
const IMAGES = JSON.parse(readFileSync(new URL("images.json", import.meta.url), "utf8")) as Array<
  Record<"format" | "mimeType" | "small" | "wide", string>
>;
const png = IMAGES[0]!.small;

const text = (value: string) => ({ type: "text", text: value });
const image = (data: string, mimeType = "image/png") => ({ type: "image", data, mimeType });
const base64 = (value: string) => Buffer.from(value).toString("base64");
const shown = (...content: Array<unknown>) => toToolResult({ content }, true);

describe("an image", () => {
  it.each(IMAGES)("in $format is sent as what it is, unless it is too wide", ({ mimeType, small, wide }) => {
    expect(shown(image(small, "image/jpg"), image(wide))).toEqual({
      content: "[Image 1]\n[image/png content, which cannot be shown: it is 8001 by 1 pixels, and a side may be 8000]",
      images: [{ type: "image", mimeType, data: small }],
    });
  });

  it("is found in a data URL, in wrapped base64, in a resource and in a failure", () => {
    const resource = { type: "resource", resource: { uri: "a://b", blob: png } };
    const content = [image(`data:image/png;base64,${png}`), image(png.replace(/.{20}/g, "$&\n")), resource];
    expect(toToolResult({ content, isError: true }, true)).toEqual({
      content: "[Image 1]\n[Image 2]\n[Resource a://b]\n[Image 3]",
      isError: true,
      images: Array(3).fill({ type: "image", mimeType: "image/png", data: png }),
    });
  });

  it.each([
    ["", "no PNG"],
    [png.slice(0, 20), "no PNG"],
    [base64(`GIF89a${"x".repeat(40)}`), "no PNG"],
    [Buffer.concat([Buffer.from(png, "base64"), Buffer.alloc(4 * 2 ** 20)]).toString("base64"), "larger than"],
  ])("that a provider would refuse becomes a note (%#)", (data, why) => {
    expect(shown(image(data))).toEqual({ content: expect.stringContaining(why) });
  });

  it("is left out past the eighth, or under images: false", () => {
    const { content, images } = shown(...Array<unknown>(9).fill(image(png)));
    expect(images).toHaveLength(8);
    expect(content).toMatch(/\[Image 8\]\n.*a result may have 8 images/);
    expect(toToolResult({ content: [image(png)] }, false)).toEqual({
      content: "[image/png content, which cannot be shown]",
    });
  });
});

it.each([
  [image(base64("<svg/>"), "image/svg+xml"), "<svg/>"],
  [{ type: "audio", data: "AAAA", mimeType: "audio/wav" }, "[audio/wav content, which cannot be shown]"],
  [{ type: "resource_link", name: "Log", uri: "a://log", description: "Today's" }, "[Log: a://log] Today's"],
  [{ type: "resource", resource: { uri: "a://b", text: "Hi" } }, "[Resource a://b]\nHi"],
  [
    { type: "resource", resource: { uri: "a://b", mimeType: "application/json", blob: base64("[1]") } },
    "[Resource a://b]\n[1]",
  ],
  [{ type: "table", rows: [1] }, '{"type":"table","rows":[1]}'],
  [{ type: "text", text: { a: 1 } }, '{"type":"text","text":{"a":1}}'],
  [{ ...text("Hi"), annotations: null }, "Hi"],
  ["Hi", "Hi"],
])("shows the block %j beside its neighbours", (block, expected) => {
  expect(shown(text("Before"), block, text("After"))).toEqual({ content: `Before\n${expected}\nAfter` });
});

it.each([
  [{}, "[No output]"],
  [{ content: "Hi" }, "Hi"],
  [{ toolResult: { a: 1 } }, '{"a":1}'],
  [{ structuredContent: { rows: [] } }, '{"rows":[]}'],
  [{ content: [text("Found one")], structuredContent: { id: 7 } }, 'Found one\n{"id":7}'],
  [
    { content: [text('{ "b": "\\u00e9", "a": 1 }')], structuredContent: { a: 1, b: "é" } },
    '{ "b": "\\u00e9", "a": 1 }',
  ],
  [{ content: [text("5")], structuredContent: { result: 5 } }, "5"],
  [{ content: [text("Hi")], structuredContent: null }, "Hi"],
])("shows the result %j whole, and nothing twice", (result, content) => {
  expect(toToolResult(result, true)).toEqual({ content });
});

it("keeps the text of a result whose structure is long or deep", () => {
  const long = "x".repeat(300);
  expect(toToolResult({ content: [text(long)], structuredContent: { long, id: 1 } }, true).content).toBe(
    `${long}\n{"long":"[As above]","id":1}`,
  );
  const structuredContent: unknown = JSON.parse(`${"[".repeat(20_000)}1${"]".repeat(20_000)}`);
  expect(toToolResult({ content: [text("Hi")], structuredContent }, true).content).toMatch(
    /^Hi\n.*nested more than 100/,
  );
});
