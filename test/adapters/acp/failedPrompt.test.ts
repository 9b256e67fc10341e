import { expect, it } from "vitest";
import { acpBackend, defineAcpAgent } from "../../../src/index.ts";
import { collect } from "../../support/events.ts";
import { scriptedSession } from "../../support/sessions.ts";
import { type AgentTurn, loopbackAgent } from "../../entrypoints/steps/rig.ts";

const fails = () => Promise.reject(new Error("The model is down."));
const stops = (stopReason: string) => () => ({ stopReason });

it.each<[string, boolean, (turn: AgentTurn) => unknown, boolean]>([
  ["an error, from an agent that keeps failed prompts", true, fails, false],
  ["an error, from an unknown agent", false, fails, true],
  ["an answer that was cut off", false, stops("max_tokens"), false],
  ["a refusal, which ACP leaves out of the history", false, stops("refusal"), true],
])("after %s, the digest comes again only where it may be lost", async (_, keepsFailedPrompts, answer, again) => {
  const fake = loopbackAgent(answer);
  const session = await scriptedSession(["Noted."]);
  await collect(session.send("Remember the aardvark."));
  await session.handOff(acpBackend({ agent: defineAcpAgent({ ...fake.agent, keepsFailedPrompts }) }));
  for (const text of ["First.", "Second."]) await collect(session.send(text));
  expect(fake.prompts).toEqual([
    expect.stringMatching(/aardvark[^]*First\.$/),
    again ? expect.stringMatching(/aardvark[^]*Second\.$/) : "Second.",
  ]);
});
