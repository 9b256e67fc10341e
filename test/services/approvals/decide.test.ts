import { it as effectIt } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import * as TestClock from "effect/testing/TestClock";
import { describe, expect, it } from "vitest";
import { Sessions } from "../../../src/effect.ts";
import { MemorySessions, scriptedBackend } from "../../../src/testing.ts";
import { collect, endOf, ofType } from "../../support/events.ts";
import { backendOf, deciding, gate, scriptedSession } from "../../support/sessions.ts";

const edit = { name: "Edit", kind: "edit", title: "Edit notes.txt" };
const bash = (command) => ({ name: "Bash", kind: "execute", title: command, command });

/** How a call is decided when a person would say yes. */
async function decide(tool, options, send) {
  let ran = false;
  const session = await scriptedSession([[{ tool: { ...tool, run: () => void (ran = true) } }]], options);
  const events = await collect(session.send("Go", send), deciding(session, "allow"));
  const [{ decision, decidedBy }] = ofType(events, "approval_resolved");
  expect(ran).toBe(decision === "allow");
  expect(ofType(events, "approval_requested")[0].answerable).toBe(decidedBy === "human");
  return `${decision} by ${decidedBy}`;
}

describe("the resolver", () => {
  const allow = () => ({ decision: "allow" });
  const deny = () => ({ decision: "deny" });
  const boom = () => Promise.reject(new Error("Boom"));
  const edits = [{ kind: "edit" }];

  it.for([
    ["ask asks", {}, "allow by human"],
    ["full allows", { profile: "full" }, "allow by profile"],
    ["full with permissions denies", { profile: "full", permissions: {} }, "deny by policy"],
    ["ask with permissions still asks", { permissions: {} }, "allow by human"],
    ["a default of ask asks under full", { profile: "full", permissions: { default: "ask" } }, "allow by human"],
    [
      "nothing widens read",
      { profile: "read", permissions: { allow: edits, default: "allow" }, onPermissionRequest: allow },
      "deny by profile",
    ],
    ["nothing widens none", { profile: "none", permissions: { allow: edits } }, "deny by profile"],
    ["deny beats allow", { permissions: { allow: edits, deny: [{ title: "NOTES" }] } }, "deny by policy"],
    [
      "a rule needs both its kind and its title",
      { permissions: { deny: [{ kind: "edit", title: "other" }] } },
      "allow by human",
    ],
    ["the hook beats allow", { permissions: { allow: edits }, beforeToolCall: deny }, "deny by handler"],
    ["the hook cannot allow", { beforeToolCall: allow }, "allow by human"],
    ["a hook's false refuses", { profile: "full", beforeToolCall: () => false }, "deny by handler"],
    [
      "a hook's unknown answer refuses",
      { profile: "full", beforeToolCall: () => ({ action: "block" }) },
      "deny by handler",
    ],
    ["a hook that throws refuses", { profile: "full", beforeToolCall: boom }, "deny by handler"],
    ["allow comes before the handler", { permissions: { allow: edits }, onPermissionRequest: deny }, "allow by policy"],
    [
      "the handler comes before the default",
      { permissions: { default: "deny" }, onPermissionRequest: async () => allow() },
      "allow by handler",
    ],
    ["a handler can be an Effect", { onPermissionRequest: () => Effect.sync(deny) }, "deny by handler"],
    ["a handler can abstain", { permissions: { default: "deny" }, onPermissionRequest: () => {} }, "deny by policy"],
    [
      "a handler can refer to a person",
      { permissions: { default: "deny" }, onPermissionRequest: () => ({ decision: "ask" }) },
      "allow by human",
    ],
    ["a handler that throws denies", { profile: "full", onPermissionRequest: boom }, "deny by handler"],
    ["a handler's nonsense denies", { profile: "full", onPermissionRequest: () => true }, "deny by handler"],
  ])("%s", async ([, options, expected]) => expect(await decide(edit, options)).toBe(expected));

  it("matches a request of kind other with any deny rule on kind, and with no allow rule on kind", async () => {
    const other = { name: "mystery" };
    expect(await decide(other, { permissions: { deny: edits } })).toBe("deny by policy");
    expect(await decide(other, { permissions: { allow: edits } })).toBe("allow by human");
  });

  it("matches a global pattern every time", async () => {
    const permissions = { deny: [{ title: /notes/g }] };
    expect([await decide(edit, { permissions }), await decide(edit, { permissions })]).toEqual([
      "deny by policy",
      "deny by policy",
    ]);
  });

  it.for(["; x", " && x", " | x", " & x", "\nx", " $(x)", " `x`", " > x", " <(x)"])(
    "does not let a title rule allow a command that goes on with %j",
    async (rest) => {
      const permissions = { allow: [{ title: "npm test" }], default: "deny" };
      expect(await decide(bash("npm test"), { permissions })).toBe("allow by policy");
      expect(await decide(bash(`npm test${rest}`), { permissions })).toBe("deny by policy");
    },
  );

  it("lets a turn replace the session's options, within the profile", async () => {
    const send = { permissions: { allow: edits } };
    expect(await decide(edit, { permissions: { default: "deny" } }, send)).toBe("allow by policy");
    expect(await decide(edit, { beforeToolCall: deny }, send)).toBe("deny by handler");
    expect(await decide(edit, { profile: "read" }, send)).toBe("deny by profile");
  });

  it.for([
    "FOO_TOKEN=x; touch pwned",
    "API_KEY=abc$(touch pwned)",
    "rm -f 'TOKEN=' -r src '.log'",
    "rm -r {TOKEN=,src}",
    "rm -r TOKEN=/../src",
    `echo ${"x".repeat(70_000)}`,
  ])("denies a command that cannot be shown whole (%#)", async (command) =>
    expect(await decide(bash(command), {})).toBe("deny by unshowable"),
  );

  it("aborts a slow handler when the turn is cancelled", async () => {
    let signal;
    const onPermissionRequest = (request) => {
      signal = request.signal;
      setImmediate(() => session.cancel());
      return new Promise(() => {});
    };
    const session = await scriptedSession([[{ tool: edit }]], { onPermissionRequest });
    expect(endOf(await collect(session.send("Go"))).status).toBe("cancelled");
    expect(signal.aborted).toBe(true);
  });
});

describe("an agent's options", () => {
  const option = (kind, optionId = kind) => ({ optionId, name: kind, kind });
  const all = ["allow_always", "allow_once", "reject_always", "reject_once"].map((kind) => option(kind));

  async function choose(options, reply, permissions) {
    let verdict;
    const backend = backendOf((turn) =>
      Effect.map(turn.authorize({ call: edit, options }), (result) => (verdict = result)),
    );
    const session = await scriptedSession([], { backend, permissions });
    await collect(session.send("Go"), (event) => event.answerable && session.answer(event.requestId, reply));
    return [verdict.decision, verdict.optionId];
  }

  it("are chosen by meaning, and an always one only under persist", async () => {
    expect(await choose(all, { decision: "allow" })).toEqual(["allow", "allow_once"]);
    expect(await choose(all, { decision: "deny" })).toEqual(["deny", "reject_once"]);
    expect(await choose(all, { decision: "allow", optionId: "allow_always" })).toEqual(["allow", "allow_once"]);
    expect(await choose(all, { decision: "allow" }, { persist: true })).toEqual(["allow", "allow_always"]);
    expect(await choose([option("allow_once", "a"), option("allow_once", "b")], { decision: "allow" })).toEqual([
      "allow",
      "a",
    ]);
  });

  it("fail closed when none fits", async () => {
    expect(await choose([all[0], all[3]], { decision: "allow" })).toEqual(["deny", "reject_once"]);
    expect(await choose([all[1]], { decision: "deny" })).toEqual(["deny", undefined]);
  });

  it("cannot contradict the decision", async () => {
    await expect(choose(all, { decision: "deny", optionId: "allow_once" })).rejects.toMatchObject({
      code: "AGENT_SESSION_INVALID_ANSWER",
    });
  });
});

describe("answer", () => {
  it("keeps a request open after a reply of the wrong shape, and takes one right reply", async () => {
    const session = await scriptedSession([[{ tool: edit }, { question: "Which?", choices: ["A", "B"] }]]);
    const invalid = expect.objectContaining({ code: "AGENT_SESSION_INVALID_ANSWER" });
    const events = await collect(session.send("Go"), (event) => {
      if (!event.answerable) return;
      const [wrong, right] =
        event.type === "question"
          ? [{ decision: "allow" }, { text: "B" }]
          : [{ text: "yes" }, { decision: "deny", reason: "Not that file" }];
      for (const reply of [wrong, { decision: "yes" }, undefined])
        expect(() => session.answer(event.requestId, reply)).toThrow(invalid);
      expect(session.pending()).toEqual([event]);
      expect([session.answer(event.requestId, right), session.answer(event.requestId, right)]).toEqual([
        "accepted",
        "unknown",
      ]);
    });
    expect(ofType(events, "tool_result")).toMatchObject([{ isError: true, preview: "Not that file" }]);
    expect(ofType(events, "question_resolved")).toMatchObject([{ outcome: "answered" }]);
    expect(endOf(events).output).toBe("B");
    expect(session.pending()).toEqual([]);
  });

  it("may decline a question, and the agent goes on without an answer", async () => {
    const session = await scriptedSession([[{ question: "Which?" }, { text: "Went on." }]]);
    const events = await collect(session.send("Go"), (event) => {
      if (event.type === "question") session.answer(event.requestId, { declined: true });
    });
    expect(ofType(events, "question_resolved")).toMatchObject([{ outcome: "declined" }]);
    expect(endOf(events)).toMatchObject({ status: "completed", output: "Went on." });
  });

  effectIt.effect("comes too late after the deadline, which denies", () =>
    Effect.gen(function* () {
      const session = yield* (yield* Sessions).create({ profile: "ask", workdir: "/w", approvalTimeoutMs: 30_000 });
      const events = yield* session.send("Go").pipe(
        Stream.tap((event) => (event.answerable ? TestClock.adjust(30_000) : Effect.void)),
        Stream.runCollect,
      );
      const [request] = ofType(events, "approval_requested");
      expect(Date.parse(request.expiresAt) - Date.parse(request.at)).toBe(30_000);
      expect(ofType(events, "approval_resolved")).toMatchObject([{ decision: "deny", decidedBy: "timeout" }]);
      expect(ofType(events, "question_resolved")).toMatchObject([{ outcome: "timeout" }]);
      expect(yield* session.answer(request.requestId, { decision: "allow" })).toBe("expired");
    }).pipe(
      Effect.provide(Layer.provide(MemorySessions.layer, scriptedBackend([[{ tool: edit }, { question: "?" }]]))),
    ),
  );
});

describe("outside a running turn", () => {
  it("a request is refused under full, and recorded with no turn id", async () => {
    let context;
    const session = await scriptedSession([], {
      profile: "full",
      backend: backendOf(
        () => Effect.void,
        (given) => (context = given),
      ),
    });
    expect(await Effect.runPromise(context.idle.authorize({ call: edit }))).toMatchObject({ decision: "deny" });
    const turn = await collect(session.send("Go"));
    expect(ofType(turn, "approval_resolved")).toEqual([]);
    expect(ofType(await collect(session.events()), "approval_resolved")).toMatchObject([
      { turnId: null, decision: "deny" },
    ]);
  });

  it("a backend that is still stopping gets cancelled under full", async () => {
    const running = gate();
    let verdict;
    const backend = backendOf((turn) =>
      Effect.sync(running.open).pipe(
        Effect.andThen(Effect.never),
        Effect.onInterrupt(() => Effect.map(turn.authorize({ call: edit }), (result) => (verdict = result))),
      ),
    );
    const session = await scriptedSession([], { profile: "full", backend });
    await Promise.all([collect(session.send("Go")), running.opened.then(() => session.cancel())]);
    expect(verdict).toMatchObject({ decision: "deny", decidedBy: "cancelled" });
  });
});
