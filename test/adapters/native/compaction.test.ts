import { expect, test } from "vitest";
import { textOf } from "../../../src/domain/model/modelMessage.ts";
import { collect, endOf, noticesOf, ofType, typesOf } from "../../support/events.ts";
import { PIXEL, scriptedSession } from "../../support/models/sessions.ts";

const WINDOW = 8000;
const used = (inputTokens: number) => ({ inputTokens, outputTokens: 10 });
const nearlyFull = { text: "One", usage: used(WINDOW * 0.9) };
const overflow = { error: { reason: "overflow" as const } };

test("a nearly full window is summarised before the next request, after a resume too, and the summary is paid for", async () => {
  const { send, resume, requests } = await scriptedSession(
    [nearlyFull, { text: "SUMMARY", usage: used(700) }, { text: "Two", usage: used(50) }],
    { contextWindow: WINDOW },
  );
  await send("First");
  await resume();
  const events = await send("Second");
  expect(requests[1]).toMatchObject({ purpose: "compaction", tools: [] });
  expect(textOf(requests[1]!.messages[0]!)).toContain("[user] First\n\n[assistant] One");
  expect(requests[2]?.messages.map(textOf)).toEqual([expect.stringMatching(/SUMMARY\n<\/summary>Second$/)]);
  const [compaction] = ofType(events, "compaction");
  expect(compaction!.tokensAfter).toBeLessThan(compaction!.tokensBefore! / 4);
  expect(endOf(events)).toMatchObject({ output: "Two", usage: { inputTokens: 750, outputTokens: 20 } });
});

test("a summary that fails early is a warning, and nothing is lost", async () => {
  const { send, requests } = await scriptedSession([nearlyFull, { text: " " }, "Two"], { contextWindow: WINDOW });
  await send("First");
  expect(ofType(await send("Second"), "notice")).toMatchObject([{ code: "compaction_failed" }]);
  expect(requests[2]?.messages.map(textOf)).toEqual(["First", "One", "Second"]);
});

test("an overflow is compacted once, and a second one ends the turn", async () => {
  const { send, requests } = await scriptedSession(["One", overflow, "SUMMARY", overflow]);
  await send();
  expect(endOf(await send()).error?.detail).toBe("context_overflow");
  expect(requests.map((request) => request.purpose)).toEqual(["turn", "turn", "compaction", "turn"]);
});

test("with compaction off, an overflow is never retried", async () => {
  const { send, requests } = await scriptedSession([nearlyFull, overflow], {
    compaction: false,
    contextWindow: WINDOW,
  });
  await send();
  expect(endOf(await send()).error?.detail).toBe("context_overflow");
  expect(requests).toHaveLength(2);
});

test("a prompt larger than the window costs the session neither its history nor its future", async () => {
  const { send, requests } = await scriptedSession(["One", overflow, "Two"], { contextWindow: WINDOW });
  await send("First");
  expect(typesOf(await send("x".repeat(WINDOW * 5)))).toEqual(["turn_start", "turn_end"]);
  await send("Second");
  expect(requests[2]?.messages.map(textOf)).toEqual(["First", "One", "Second"]);
});

test("the threshold says how full is nearly full", async () => {
  const { send } = await scriptedSession([{ text: "One", usage: used(WINDOW * 0.4) }, "SUMMARY", "Two"], {
    contextWindow: WINDOW,
    compaction: { threshold: 0.3 },
  });
  await send();
  expect(typesOf(await send())).toContain("compaction");
});

const cutOff = { text: "HALF A SUMM", stopReason: "max_tokens" as const };

test("a summary that is cut off is asked for again, shorter", async () => {
  const { send, requests } = await scriptedSession([nearlyFull, cutOff, "SHORT", "Two"], { contextWindow: WINDOW });
  await send("First");
  await send("Second");
  expect(textOf(requests[2]!.messages[0]!)).toContain("300 words");
  expect(textOf(requests[3]!.messages[0]!)).toMatch(/<summary>\nSHORT\n/);
});

test("a summary that stays cut off replaces nothing, and is not paid for again in that turn", async () => {
  const call = { tool: { name: "echo" }, usage: used(WINDOW * 0.9) };
  const { send, requests } = await scriptedSession([nearlyFull, cutOff, cutOff, call, "Two"], {
    contextWindow: WINDOW,
  });
  await send("First");
  const events = await send("Second");
  expect(noticesOf(events)).toEqual(["compaction_failed"]);
  expect(endOf(events).output).toBe("Two");
  expect(requests[4]?.messages.map(textOf)).toEqual(["First", "One", "Second", "", "{}"]);
});

test("a turn's prompt, its images and its steering all outlast a summary", async () => {
  const steering = async () => (await session.steer("Use tabs"), { tool: { name: "echo" } });
  const { session, requests } = await scriptedSession(
    [steering, { tool: { name: "echo" }, usage: used(WINDOW * 0.9) }, "SUMMARY", "Done"],
    { contextWindow: WINDOW },
  );
  const image = { type: "image", mimeType: "image/png", data: PIXEL } as const;
  await collect(session.send("Match this design", { content: [image] }));
  const [message] = requests[3]!.messages;
  expect(textOf(message!)).toMatch(/SUMMARY[^]*Match this design[^]*Use tabs/);
  expect(message!.content).toContainEqual(image);
});

test("where a conversation is too long to summarise whole, tools' output gives way before the user's words", async () => {
  const turn = (n: number) => [
    { tool: { name: "echo", input: { n, filler: "x".repeat(3000) } }, usage: used(1) },
    { text: "Ok", usage: used(n === 9 ? WINDOW * 0.9 : 1) },
  ];
  const turns = Array.from({ length: 10 }, (_, n) => n);
  const { send, requests } = await scriptedSession([...turns.flatMap(turn), "SUMMARY", "Done"], {
    contextWindow: WINDOW,
  });
  for (const n of turns) await send(`Rule number ${n}.`);
  await send();
  const transcript = textOf(requests.at(-2)!.messages[0]!);
  expect(transcript.length).toBeLessThan(WINDOW * 2 + 100);
  for (const n of turns) expect(transcript).toContain(`Rule number ${n}.`);
});
