import { describe, expect, it } from "vitest";
import { brokenRule } from "../../../src/testing.ts";
import { collect, endOf, ofType } from "../../support/events.ts";
import { needs } from "../../support/needs.ts";
import { isGone, pidsWith, uniqueSeconds } from "../../support/processes.ts";
import { childSession, play } from "./childAgent.ts";

describe("an agent's process", () => {
  it("that dies mid-frame, with an approval open and its output held by a child, fails one turn", async (context) => {
    needs(context, process.platform === "linux", "Linux");
    const told: Array<string> = [];
    const tell = (event: string) => (pid: number) => {
      told.push(`${event} ${isGone(pid) ? "gone" : "alive"}`);
      throw new Error("A hook's failure changes nothing.");
    };
    const onProcess = { spawned: tell("spawned"), exited: tell("exited") };
    const session = await childSession({ onProcess, env: { MY_API_KEY: "hunter2-hunter2" } });
    const seconds = uniqueSeconds();
    const events = await collect(session.send(`crash ${seconds}`));
    expect(brokenRule(events)).toBeUndefined();
    expect(ofType(events, "approval_resolved")).toMatchObject([{ decidedBy: "cancelled" }]);
    expect(endOf(events).error).toMatchObject({
      code: "AGENT_SESSION_BACKEND_UNAVAILABLE",
      message: expect.stringMatching(/exited with code 3.*Out of luck with \[REDACTED\]/s),
    });
    expect(pidsWith(seconds)).toEqual([]);

    expect((await play(session, "launch")).status).toBe("completed");
    await session.close();
    expect(told).toEqual(["spawned alive", "exited gone", "spawned alive", "exited gone"]);
  });

  it("that leaves on close takes along a child that nothing ties to it any more", async (context) => {
    needs(context, process.platform === "linux", "Linux");
    const session = await childSession();
    const seconds = uniqueSeconds();
    await play(session, `orphan ${seconds}`);
    expect(pidsWith(seconds)).not.toEqual([]);
    await session.close();
    expect(pidsWith(seconds)).toEqual([]);
  });

  it("that ignores a cancel is killed", async () => {
    const pids: Array<number> = [];
    const session = await childSession({ cancelGraceMs: 20, onProcess: { spawned: (pid) => pids.push(pid) } });
    const events = await collect(session.send("deaf"), ({ type }) => type === "text_delta" && session.cancel());
    expect([endOf(events).status, pids.map(isGone)]).toEqual(["cancelled", [true]]);
  });

  it.each([
    ["/no/such/agent", [], "spawn", /not found/, 0],
    ["/bin/sh", ["-c", "echo No licence >&2; exit 9"], "initialize", /code 9 during initialize.*No licence/, 1],
  ])("that cannot start (%s) says why", async (command, args, detail, message, spawns) => {
    const pids: Array<number> = [];
    const opening = childSession({
      agent: { agentId: "broken", command, args },
      onProcess: { spawned: (pid) => pids.push(pid) },
    });
    await expect(opening).rejects.toMatchObject({ detail, message: expect.stringMatching(message) });
    expect(pids).toHaveLength(spawns);
  });
});
