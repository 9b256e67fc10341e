import { expect, it } from "vitest";
import { endOf } from "../../support/events.ts";
import { closing } from "../../support/sessions.ts";
import { chunk, fakeAgent, type Handler, idleEvents, SESSION } from "./fakeAgent.ts";

const CONVERSATION = { files: false };
const total = (amount: number) => ({ sessionUpdate: "usage_update", cost: { amount, currency: "USD" } });
const reaching =
  (amount: number): Handler =>
  (peer) =>
    peer.update(chunk(`At ${amount}.`), total(amount));

it("an agent with no known history starts afresh from a digest, with its instructions and settings", async () => {
  const modes = { currentModeId: "default", availableModes: [{ id: "default" }, { id: "plan" }] };
  const agent = fakeAgent({ "session/new": () => ({ sessionId: SESSION, modes }) });
  const session = await agent.open({ instructions: "Be brief." });
  await agent.turn(session, reaching(1));
  const { turnId } = endOf(await agent.turn(session, reaching(2)));
  await session.configure({ mode: "plan" });

  expect(await session.rewind(turnId!, CONVERSATION)).toMatchObject({ exact: false });
  expect(session.backend.mode).toBe("plan");
  await agent.turn(session);
  const [instructions, words] = agent.paramsOf("session/prompt").at(-1).prompt;
  expect(instructions.text).toBe("Be brief.");
  expect(words.text.match(/At \d/g)).toEqual(["At 1"]);
  expect(agent.methods()).not.toContain("session/resume");
});

it("a branch to before the first prompt is exact, unless the session loaded a history", async () => {
  for (const load of [undefined, SESSION]) {
    const agent = fakeAgent();
    const session = await agent.open({ backend: { load } });
    const { turnId } = endOf(await agent.turn(session));
    expect(await session.rewind(turnId!, CONVERSATION)).toMatchObject({ exact: load === undefined });
    await session.close();
    await agent.resume(session.id, { backend: { load } });
    expect(agent.paramsOf("session/resume")).toHaveLength(load === undefined ? 0 : 1);
  }
});

it("what was spent between turns is charged once: to the session after a rewind, and not to a fork", async () => {
  const agent = fakeAgent();
  const session = await agent.open();
  await agent.turn(session, reaching(1));
  const { turnId } = endOf(await agent.turn(session, reaching(3)));
  agent.peers[0]!.update(total(3.5));
  await idleEvents(session, agent.peers[0]!);

  const fork = await closing(session.fork());
  expect(endOf(await agent.turn(fork, reaching(4))).costUsd).toBe(4);
  await session.rewind(turnId!, CONVERSATION);
  await session.close();
  const resumed = await agent.resume(session.id);
  expect(endOf(await agent.turn(resumed, reaching(4))).costUsd).toBe(4.5);
  expect(resumed.spent.costUsd).toBe(7.5);
});
