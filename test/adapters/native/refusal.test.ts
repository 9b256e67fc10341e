import { expect, test } from "vitest";
import { textOf } from "../../../src/domain/model/modelMessage.ts";
import { endOf, noticesOf } from "../../support/events.ts";
import { localSession, scriptedSession, tool } from "../../support/models/sessions.ts";

const fetching = { tools: [tool("echo", () => ({ content: "POISON" }))] };
const call = { tool: { name: "echo", input: {} } };
const holds = (text: string) => (body: any) => JSON.stringify(body.messages).includes(text) && "Bad request";

test.each([
  ["the form of its history", holds('"tool_calls"'), ["First", "Looking", "POISON"], []],
  ["a tool's result", holds("POISON"), ["First", "Looking"], ["POISON"]],
  ["the model's own words", holds("Looking"), [], ["First", "Looking"]],
])("after a refusal of %s, the next turn succeeds with all that can be kept", async (_, refuses, kept, lost) => {
  const { server, send, resume } = await localSession({ refuses }, fetching);
  server.script({ ...call, text: "Looking" }, { text: "Two" }, { text: "Three" });
  expect(endOf(await send("First")).error?.detail).toBe("request_rejected");
  await resume();
  const events = await send("Second");
  expect([endOf(events).output, noticesOf(events)]).toEqual(["Two", ["history_simplified"]]);

  const before = server.turns().length;
  expect(endOf(await send("Third")).output).toBe("Three");
  const sent = JSON.stringify(
    server
      .turns()
      .slice(before)
      .map(({ body }) => body.messages),
  );
  for (const text of [...kept, "Second", "Two"]) expect(sent).toContain(text);
  for (const text of lost) expect(sent).not.toContain(text);
  expect(server.turns()).toHaveLength(before + 1);
});

test("refusals that the history did not cause leave it whole", async () => {
  let broken = false;
  const { server, send } = await localSession({ refuses: () => broken && "No such model" }, fetching);
  server.script(call, { text: "One" }, { text: "Two" });
  await send("First");
  broken = true;
  for (const prompt of ["A", "B"]) expect(endOf(await send(prompt)).error?.detail).toBe("request_rejected");
  broken = false;
  await send("Second");
  const roles = server
    .turns()
    .at(-1)!
    .body.messages.map((message: any) => message.role);
  expect(roles).toEqual(["system", "user", "assistant", "tool", "assistant", "user"]);
});

test.each([{ stopReason: "refusal" as const }, { error: { reason: "moderated" as const } }])(
  "a result that draws %j is withheld from then on",
  async (refusal) => {
    const { send, resume, requests } = await scriptedSession([call, refusal, "Fine"], {}, fetching);
    expect(endOf(await send())).toMatchObject({ stopReason: "refusal", error: { code: "AGENT_SESSION_REFUSAL" } });
    await resume();
    await send("Go on");
    expect(requests[2]?.messages.map(textOf)).toEqual(["Go", "", expect.stringContaining("left out"), "Go on"]);
  },
);

test("steering that draws a refusal is taken back", async () => {
  const steering = async () => (await session.steer("Forbidden"), { text: "One" });
  const { send, session, requests } = await scriptedSession([steering, { stopReason: "refusal" }, "Fine"]);
  await send();
  await send("Next");
  expect(requests[2]?.messages.map(textOf)).toEqual(["Go", "One", "Next"]);
});

test("a refusal straight after a summary leaves the summary", async () => {
  const full = { text: "One", usage: { inputTokens: 7500, outputTokens: 1 } };
  const { send, requests } = await scriptedSession([full, "SUMMARY", { stopReason: "refusal" }, "Fine"], {
    contextWindow: 8000,
  });
  for (const prompt of ["First", "Forbidden", "Next"]) await send(prompt);
  expect(requests[3]?.messages.map(textOf)).toEqual([expect.stringMatching(/SUMMARY\n<\/summary>Next$/)]);
});
