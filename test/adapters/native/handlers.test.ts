import * as Effect from "effect/Effect";
import { expect, test } from "vitest";
import { textOf, userText } from "../../../src/domain/model/modelMessage.ts";
import { endOf, ofType } from "../../support/events.ts";
import { scriptedSession, tool } from "../../support/models/sessions.ts";

const echo = { tool: { name: "echo", input: { n: 1 } } };

test("each stage's change takes effect, whether it comes as a value, a Promise or an Effect", async () => {
  const { send, requests } = await scriptedSession([echo, "Done", "Checked"], {
    loopHandlers: {
      beforeTurn: ({ prompt }) => ({ prompt: `${prompt}!` }),
      beforeRequest: async ({ messages }, { round }) =>
        round === 0 ? { system: "Once", messages: [...messages, userText("?")] } : undefined,
      beforeTool: () => Effect.succeed({ input: { n: 2 } }),
      afterTool: ({ content }) => ({ content: `<${content}>` }),
      beforeTurnEnd: ({ text }) => (text === "Done" ? { followUp: "Check it" } : undefined),
    },
  });
  const events = await send("Go");
  expect([requests[0]?.system, requests[0]?.messages.map(textOf)]).toEqual(["Once", ["Go!?"]]);
  expect(requests[2]?.messages.map(textOf)).toEqual(["Go!", "", '<{"n":2}>', "Done", "Check it"]);
  expect(ofType(events, "tool_call")[0]?.input).toEqual({ n: 2 });
  expect(endOf(events).output).toBe("DoneChecked");
});

test("a blocked call does not run, and the model is given the reason", async () => {
  const tools = [tool("echo", () => expect.unreachable())];
  const { send, requests } = await scriptedSession(
    [echo, "Fine"],
    { loopHandlers: { beforeTool: () => ({ block: "Not today" }) } },
    { tools },
  );
  await send();
  expect(requests[1]?.messages.at(-1)).toMatchObject({ isError: true, content: expect.stringContaining("Not today") });
});

test("the person approves the input as the handler left it", async () => {
  const tools = [Object.assign(tool("echo"), { approval: "always" })];
  const { send, session } = await scriptedSession(
    [echo, "Fine"],
    { loopHandlers: { beforeTool: () => ({ input: { n: 2 } }) } },
    { tools },
  );
  const events = await send(
    "Go",
    (event) => event.type === "approval_requested" && session.answer(event.requestId, { decision: "allow" }),
  );
  expect(ofType(events, "approval_requested")).toMatchObject([{ input: { n: 2 } }]);
});

test("a result whose afterTool throws never reaches the model, and the turn ends with the handler's name", async () => {
  const tools = [tool("echo", () => ({ content: "unfiltered" }))];
  const afterTool = () => Promise.reject(new Error("Filter is down"));
  const { send, requests } = await scriptedSession([echo, "Fine"], { loopHandlers: { afterTool } }, { tools });
  expect(endOf(await send()).error).toMatchObject({
    detail: "loop_handler",
    message: "loopHandlers.afterTool failed: Filter is down",
  });
  await send();
  expect(JSON.stringify(requests[1])).not.toContain("unfiltered");
});

test("a misspelt change is an error, not a call that runs anyway", async () => {
  const { send } = await scriptedSession([echo], { loopHandlers: { beforeTool: () => ({ blocked: "No" }) as never } });
  const events = await send();
  expect(endOf(events).error?.message).toContain("blocked: Unknown key");
  expect(ofType(events, "tool_call")).toEqual([]);
});

test("neither a handler nor a tool can change the history by editing what it is given", async () => {
  const tools = [tool("echo", (input) => ({ content: String(++input.n) }))];
  const loopHandlers = { beforeRequest: ({ messages }: { messages: any }) => void (messages.length = 0) };
  const { send, requests } = await scriptedSession([echo, "Fine"], { loopHandlers }, { tools });
  await send();
  expect(requests[1]?.messages).toMatchObject([{ role: "user" }, { content: [{ input: { n: 1 } }] }, { content: "2" }]);
});

test("a cancel aborts a handler that is waiting", async () => {
  let aborted: AbortSignal | undefined;
  const { send, session } = await scriptedSession([], {
    loopHandlers: { beforeRequest: (_, { signal }) => new Promise(() => ((aborted = signal), session.cancel())) },
  });
  expect(endOf(await send()).status).toBe("cancelled");
  expect(aborted?.aborted).toBe(true);
});

test("follow-ups cannot keep a turn going past maxRounds", async () => {
  const { send } = await scriptedSession(["1", "2", "3"], {
    maxRounds: 2,
    loopHandlers: { beforeTurnEnd: () => ({ followUp: "More" }) },
  });
  expect(endOf(await send())).toMatchObject({ output: "12", stopReason: "max_turn_requests" });
});
