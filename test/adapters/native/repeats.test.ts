import { expect, test } from "vitest";
import { textOf } from "../../../src/domain/model/modelMessage.ts";
import { endOf, noticesOf } from "../../support/events.ts";
import { scriptedSession, tool } from "../../support/models/sessions.ts";

const calling = (times: number, input: (n: number) => Record<string, unknown> = () => ({})) => [
  ...Array.from({ length: times }, (_, n) => ({ tool: { name: "job", input: input(n) } })),
  "Done",
];

const answering = (content: (n: number) => string, isError: boolean) => {
  let n = 0;
  return { tools: [tool("job", () => ({ content: content(n++), isError }))] };
};

test("the same failing call is warned about, then ends the turn, and the session goes on", async () => {
  const { send, requests } = await scriptedSession(
    calling(7),
    {},
    answering(() => "No such file", true),
  );
  const events = await send();
  expect(noticesOf(events)).toEqual(["repeated_calls"]);
  expect(textOf(requests[4]!.messages.at(-1)!)).toContain("You are repeating");
  expect(endOf(events)).toMatchObject({ status: "errored", error: { code: "AGENT_SESSION_REPEATED_CALLS" } });
  expect(requests).toHaveLength(7);
  expect(endOf(await send()).output).toBe("Done");
});

test.each([
  ["a cycle of two failing calls", calling(40, (n) => ({ n: n % 2 })), answering(() => "No", true), 8],
  ["a failure that differs only in its timing", calling(40), answering((n) => `1 failed in 0.${n}s (${n}ms)`, true), 7],
  ["a call that succeeds with the same result", calling(40), answering(() => "Same", false), 25],
])("%s is stopped too", async (_, steps, extras, rounds) => {
  const { send, requests } = await scriptedSession(steps, {}, extras);
  expect(endOf(await send()).error?.code).toBe("AGENT_SESSION_REPEATED_CALLS");
  expect(requests).toHaveLength(rounds);
});

test.each([
  ["polling whose result changes", calling(30), answering((n) => `${n} of 30 ready`, true), {}],
  [
    "a failing test with a new edit between its runs",
    calling(30, (n) => (n % 2 ? { edit: n } : {})),
    answering(() => "Fails", true),
    {},
  ],
  ["anything, with maxRepeats off,", calling(30), answering(() => "No", true), { maxRepeats: false as const }],
])("%s is left alone", async (_, steps, extras, options) => {
  const { send } = await scriptedSession(steps, options, extras);
  const events = await send();
  expect([endOf(events).output, noticesOf(events)]).toEqual(["Done", []]);
});

test("a failure that is repeated beside a call that succeeds counts as a failure", async () => {
  const round = { tool: [{ name: "look" }, { name: "job" }] };
  const tools = [tool("look"), ...answering(() => "No", true).tools];
  const { send, requests } = await scriptedSession(Array(40).fill(round), {}, { tools });
  expect(endOf(await send()).error?.code).toBe("AGENT_SESSION_REPEATED_CALLS");
  expect(requests).toHaveLength(7);
});
