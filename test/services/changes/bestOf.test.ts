import { describe, expect, expectTypeOf, it } from "@effect/vitest";
import { Context, Deferred, Effect, Fiber, FileSystem, Layer, Logger, type Scope } from "effect";
import {
  AgentBackend,
  AuthRequiredError,
  bestOf,
  type HostServices,
  type Race,
  TranscriptStore,
  TurnFailedError,
  type TurnwiseError,
} from "../../../src/effect.ts";
import { MemoryHost, MemoryStore, ScriptedBackend, type ScriptedStep } from "../../../src/testing.ts";

const host = Layer.mergeAll(
  MemoryHost.layerWith({ files: { "/app/sum.js": "wrong\n" } }),
  MemoryStore.layer,
  Logger.layer([]),
);
const usual = { prompt: "Fix it", workdir: "/app", profile: "full", isolate: { dir: "/copies" } } as const;

/** A backend that writes these files in its workdir, and then plays these steps. */
const writing = (files: Record<string, string>, ...steps: Array<ScriptedStep>) =>
  Layer.effect(
    AgentBackend,
    Effect.gen(function* () {
      const [fs, scripted] = [yield* FileSystem.FileSystem, yield* AgentBackend];
      return AgentBackend.of({
        kind: "acp:writer",
        open: Effect.fnUntraced(function* (context) {
          const session = yield* scripted.open(context);
          const write = Effect.forEach(Object.entries(files), ([name, text]) =>
            Effect.orDie(fs.writeFileString(`${context.workdir}/${name}`, text)),
          );
          return { ...session, runTurn: (turn) => Effect.andThen(write, session.runTurn(turn)) };
        }),
      });
    }),
  ).pipe(Layer.provide(ScriptedBackend.layer(() => steps)));

const fixing = (...steps: Array<ScriptedStep>) => writing({ "sum.js": "right\n" }, ...steps);
const padded = (...steps: Array<ScriptedStep>) => writing({ "sum.js": "right\n", "notes.md": "a\nb\n" }, ...steps);
const costing = (costUsd: number): ScriptedStep => ({ usage: { inputTokens: 10, costUsd } });
const FAIL = { fail: new TurnFailedError({ message: "It broke." }) };
const refusing = Layer.succeed(AgentBackend, {
  kind: "locked",
  open: () => new AuthRequiredError({ message: "No key." }),
});

const read = (path: string) => FileSystem.FileSystem.use((fs) => fs.readFileString(path));
const copiesLeft = FileSystem.FileSystem.use((fs) => Effect.map(fs.readDirectory("/copies"), ({ length }) => length));
const isRight = ({ session }: { session: { workdir: string } }) =>
  Effect.map(read(`${session.workdir}/sum.js`), (text) => text === "right\n");

const test = (name: string, body: () => Generator<Effect.Effect<any, any, any>, void>) =>
  it.live(name, () => Effect.provide(Effect.scoped(Effect.gen(body)), host) as Effect.Effect<void>);

describe("bestOf", () => {
  test("picks the smallest passing change, and leaves the source alone until that is applied", function* () {
    const backends = {
      padded: padded(),
      wrong: writing({ "a.txt": "a\n" }),
      idle: writing({}),
      broken: fixing(FAIL),
      best: fixing(),
      later: fixing(),
    };
    const check = (attempt) => (attempt.label === "idle" ? Effect.succeed(true) : isRight(attempt));
    const { attempts, winner } = yield* bestOf({ ...usual, backends, check });
    expect(attempts.map(({ label, lines, check, error }) => [label, lines, check?.passed, error?.message])).toEqual([
      ["padded", 4, true, undefined],
      ["wrong", 1, false, undefined],
      ["idle", 0, true, undefined],
      ["broken", 2, true, "It broke."],
      ["best", 2, true, undefined],
      ["later", 2, true, undefined],
    ]);
    expect(winner).toBe(attempts[4]);
    expect(yield* read("/app/sum.js")).toBe("wrong\n");
    expect(yield* winner!.session.apply()).toEqual({ applied: ["sum.js"], conflicts: [], skipped: [] });
    expect(yield* read("/app/sum.js")).toBe("right\n");
  });

  test("does not take a binary change for the smallest", function* () {
    const { winner } = yield* bestOf({ ...usual, backends: { blob: writing({ "sum.js": "\0" }), text: padded() } });
    expect(winner?.label).toBe("text");
  });

  test("runs the attempts at once, and labels a list by its agents", function* () {
    const [first, second] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()];
    const meet = (own: typeof first, other: typeof first) => ({
      wait: () => Effect.andThen(Deferred.succeed(own, undefined), Deferred.await(other)),
    });
    const backends = [fixing(meet(first, second)), ScriptedBackend.layer(["Hi."]), fixing(meet(second, first))];
    const { attempts } = yield* bestOf({ ...usual, backends });
    expect(attempts.map(({ label }) => label)).toEqual(["writer#1", "scripted", "writer#2"]);
  });

  test("takes back what a check writes, and fails one that throws or says nothing", function* () {
    const fs = yield* FileSystem.FileSystem;
    const { attempts, winner } = yield* bestOf({
      ...usual,
      backends: { throws: fixing(), silent: fixing(), messy: fixing() },
      check: ({ label, session }) => {
        if (label === "throws") throw new Error("No runner.");
        if (label === "silent") return undefined as never;
        const write = (name: string) => fs.writeFileString(`${session.workdir}/${name}`, "by the check\n");
        return Effect.as(Effect.all([write("coverage.txt"), write("sum.js")]), { passed: true, output: "1 passed" });
      },
    });
    expect(attempts.map(({ check }) => check)).toEqual([
      { passed: false, output: "check failed: No runner." },
      { passed: false, output: expect.stringContaining("neither") },
      { passed: true, output: "1 passed" },
    ]);
    expect(yield* winner!.session.diff()).toEqual(winner!.diff);
    yield* winner!.session.apply();
    expect([yield* fs.readDirectory("/app"), yield* read("/app/sum.js")]).toEqual([["sum.js"], "right\n"]);
  });

  test("lets pick choose any attempt that ended, or none", function* () {
    const backends = { best: fixing(), broken: padded(FAIL), refusing };
    expect((yield* bestOf({ ...usual, backends, pick: async (all) => all.at(-1) })).winner?.label).toBe("broken");
    expect((yield* bestOf({ ...usual, backends, pick: () => undefined })).winner).toBeUndefined();
    const foreign = yield* Effect.flip(bestOf({ ...usual, backends, pick: ([first]) => ({ ...first! }) }));
    expect(foreign.message).toContain("pick must return one of the attempts");
  });

  test("goes on without a backend that cannot open, and fails if none can", function* () {
    const backends = [refusing, Layer.effect(AgentBackend, Effect.fail("No layer.")), fixing()];
    const ended: Array<string> = [];
    const race = yield* bestOf({ ...usual, backends, onAttempt: ({ label }) => ended.push(label) });
    expect(race.attempts.map(({ error, session }) => [error?.code, session === undefined])).toEqual([
      ["AGENT_SESSION_AUTH_REQUIRED", true],
      ["AGENT_SESSION_BACKEND_UNAVAILABLE", true],
      [undefined, false],
    ]);
    expect([race.winner?.label, ended.toSorted()]).toEqual(["writer", ["backend", "locked", "writer"]]);
    expect(yield* Effect.flip(bestOf({ ...usual, backends: [refusing] }))).toBeInstanceOf(AuthRequiredError);
    expect(yield* copiesLeft).toBe(1);
  });

  test("refuses bad options before anything runs", function* () {
    const refusal = (options: object) =>
      Effect.map(Effect.flip(bestOf({ ...usual, backends: [fixing()], ...options })), ({ message }) => message);
    expect(yield* refusal({ backends: [] })).toContain("A race needs a backend");
    expect(yield* refusal({ backends: ["claude"] })).toContain("backends");
    expect(yield* refusal({ prompt: " " })).toContain("empty");
    expect(yield* refusal({ check: " " })).toContain("check");
    expect(yield* refusal({ sessionId: "one" })).toContain("sessionId");
    expect(yield* refusal({ isolate: false })).toContain("isolate");
    expect(yield* refusal({ profile: "ask" })).toContain("Nobody could answer");
    expect(yield* refusal({ check: "npm test" })).toContain("Make check a function");
  });

  it("requires what its backends and functions do", () => {
    class Db extends Context.Service<Db, { readonly ok: boolean }>()("Db") {}
    class Ui extends Context.Service<Ui, object>()("Ui") {}
    const race = bestOf({
      ...usual,
      backends: [fixing()],
      check: () => Db.useSync(({ ok }) => ok),
      onEvent: () => Effect.service(Ui),
    });
    expectTypeOf(race).toEqualTypeOf<
      Effect.Effect<Race, TurnwiseError, Scope.Scope | HostServices | TranscriptStore | Db | Ui>
    >();
  });
});

describe("a race's spend", () => {
  test("counts the losers and later turns, and is unpriced if one attempt's is", function* () {
    const race = yield* bestOf({ ...usual, backends: [fixing(costing(1)), padded(costing(2), FAIL), refusing] });
    expect(race.spent).toMatchObject({ costUsd: 3, costSource: "reported", usage: { inputTokens: 20 } });
    yield* race.winner!.session.run("Once more");
    expect([race.spent.costUsd, race.winner!.spent.costUsd]).toEqual([4, 1]);

    const unknown = { usage: { costUsd: 0, costSource: "unpriced" } } as const;
    const mixed = yield* bestOf({ ...usual, backends: [fixing(costing(1), unknown), fixing(costing(2))] });
    expect(mixed.spent).toMatchObject({ costUsd: 3, costSource: "unpriced" });
    const silent = yield* bestOf({ ...usual, backends: [fixing(costing(1)), fixing()] });
    expect(silent.spent).toMatchObject({ costUsd: 1, costSource: "unpriced" });
  });

  test("stops those that still run when all together reach the budget", function* () {
    const spent = yield* Deferred.make<void>();
    const race = yield* bestOf({
      ...usual,
      budget: { maxCostUsd: 1 },
      backends: {
        slow: fixing(costing(0.6), { wait: () => Deferred.succeed(spent, undefined) }, { hang: true }),
        quick: padded({ wait: () => Deferred.await(spent) }, costing(0.6)),
        unmetered: ScriptedBackend.layer(["Hi."], { capabilities: { cost: false } }),
      },
    });
    expect(race.attempts.map(({ end, error }) => [end?.status, error?.code])).toEqual([
      ["cancelled", "AGENT_SESSION_BUDGET_EXCEEDED"],
      ["completed", undefined],
      [undefined, "AGENT_SESSION_CAPABILITY_UNSUPPORTED"],
    ]);
    expect([race.winner?.label, race.spent.costUsd]).toEqual(["quick", 1.2]);
  });
});

describe("a race's approvals and questions", () => {
  const asking = () => fixing({ tool: { name: "Deploy" } }, { question: "Which?" });

  test("go to hooks that are told the attempt", function* () {
    const results: Array<string> = [];
    const { attempts } = yield* bestOf({
      ...usual,
      profile: "ask",
      backends: { vetoed: asking(), allowed: asking(), asked: asking() },
      beforeToolCall: (_call, { label }) => label !== "vetoed",
      onPermissionRequest: (_request, { label }) => (label === "allowed" ? { decision: "allow" } : undefined),
      onQuestion: ({ text }, { label }) => `${text} ${label}`,
      onEvent: (event, { label, session }) => {
        if (event.type === "turn_start") throw new Error("A listener's fault ends nothing.");
        if (event.type === "tool_result") results.push(`${label}: ${event.preview}`);
        if (event.type !== "approval_requested" || !event.answerable) return;
        return session.answer(event.requestId, { decision: "deny", reason: "Not now." });
      },
    });
    expect(results.toSorted()).toEqual([
      "allowed: Done.",
      "asked: Not now.",
      expect.stringMatching(/^vetoed.*refused/),
    ]);
    expect(attempts.map(({ end }) => end?.output)).toEqual(["Which? vetoed", "Which? allowed", "Which? asked"]);
  });

  test("are refused at once where nobody listens", function* () {
    const { winner } = yield* bestOf({ ...usual, profile: "ask", backends: [asking()], onPermissionRequest: () => {} });
    expect(winner?.end).toMatchObject({ status: "completed", output: "" });
  });
});

describe("closing a race", () => {
  /** The labels of the attempts that keep their copies, and the warnings about them. */
  const kept = Effect.fnUntraced(function* (use: (race: Race) => Effect.Effect<unknown, unknown>, options = {}) {
    const [fs, warnings] = [yield* FileSystem.FileSystem, [] as Array<string>];
    const running = bestOf({ ...usual, backends: { best: fixing(), other: padded() }, ...options });
    const { attempts } = yield* Effect.scoped(Effect.tap(running, use)).pipe(
      Effect.provide(Logger.layer([Logger.make(({ message }) => warnings.push(String(message)))])),
    );
    const left = yield* Effect.filter(attempts, ({ session }) => fs.exists(session!.workdir));
    return { labels: left.map(({ label }) => label), warnings, attempts };
  });
  const other = ({ attempts }: Race) => attempts[1]!.session!;

  test("keeps an unapplied winner's copy and says so, and keeps every transcript", function* () {
    const { labels, warnings, attempts } = yield* kept(({ winner }) => winner!.session.apply({ dryRun: true }));
    expect([labels, warnings]).toEqual([["best"], [expect.stringContaining(attempts[0]!.session!.id)]]);
    expect(yield* (yield* TranscriptStore).list).toHaveLength(2);
    expect(yield* Effect.flip(attempts[1]!.session!.run("More"))).toMatchObject({ code: "AGENT_SESSION_CLOSED" });
  });

  test("keeps no copy once the winner is applied", function* () {
    expect(yield* kept(({ winner }) => winner!.session.apply())).toMatchObject({ labels: [], warnings: [] });
  });

  test("keeps no copy once another attempt is applied", function* () {
    expect((yield* kept((race) => other(race).apply())).labels).toEqual([]);
  });

  test("keeps a loser that the caller went on with, or could not apply", function* () {
    expect((yield* kept((race) => other(race).run("More"))).labels).toEqual(["best", "other"]);
    const edit = (yield* FileSystem.FileSystem).writeFileString("/app/sum.js", "mine\n");
    expect((yield* kept((race) => Effect.andThen(edit, other(race).apply()))).labels).toEqual(["best", "other"]);
  });

  test("keeps a copy that a person has edited, though it was applied or its session closed", function* () {
    const fs = yield* FileSystem.FileSystem;
    const edit = ({ workdir }: { workdir: string }) => fs.writeFileString(`${workdir}/mine.txt`, "mine\n");
    const use = (race: Race) =>
      Effect.all([race.winner!.session.apply(), edit(race.winner!.session), edit(other(race)), other(race).close]);
    expect((yield* kept(use)).labels).toEqual(["best", "other"]);
  });

  test("keeps no copy whose edits were applied", function* () {
    const fs = yield* FileSystem.FileSystem;
    const use = ({ winner }: Race) =>
      Effect.andThen(fs.writeFileString(`${winner!.session.workdir}/mine.txt`, "mine\n"), winner!.session.apply());
    expect((yield* kept(use)).labels).toEqual([]);
  });

  test("with no winner keeps no copy, and says so", function* () {
    const { labels, warnings } = yield* kept(() => Effect.void, { check: () => false });
    expect([labels, warnings]).toEqual([[], [expect.stringContaining("no winner")]]);
  });

  test("in the middle of a check takes back what that wrote", function* () {
    const [fs, written] = [yield* FileSystem.FileSystem, yield* Deferred.make<string>()];
    const check = ({ session: { workdir } }) =>
      Effect.all([fs.writeFileString(`${workdir}/coverage`, ""), Deferred.succeed(written, workdir), Effect.never]);
    const fiber = yield* Effect.forkChild(
      bestOf({ ...usual, backends: [fixing()], keep: "all", check: (attempt) => Effect.as(check(attempt), true) }),
    );
    const workdir = yield* Deferred.await(written);
    yield* Fiber.interrupt(fiber);
    expect(yield* fs.readDirectory(workdir)).toEqual(["sum.js"]);
  });

  test("follows keep", function* () {
    expect((yield* kept(() => Effect.void, { keep: "none" })).labels).toEqual([]);
    expect((yield* kept(() => Effect.void, { keep: "all" })).labels).toEqual(["best", "other"]);
  });

  test("by an interrupt stops turns and checks, and keeps only what had already won", function* () {
    const reached = { turn: yield* Deferred.make<void>(), check: yield* Deferred.make<void>() };
    const done = yield* Deferred.make<void>();
    const ends: Array<string> = [];
    const running = bestOf({
      ...usual,
      backends: {
        done: fixing(),
        checking: fixing(),
        working: fixing({ wait: () => Deferred.succeed(reached.turn, undefined) }, { hang: true }),
      },
      check: ({ label }) =>
        label === "done" || Effect.andThen(Deferred.succeed(reached.check, undefined), Effect.never),
      onEvent: (event, { label }) => event.type === "turn_end" && ends.push(`${label} ${event.status}`),
      onAttempt: () => Deferred.succeed(done, undefined),
    });
    const fiber = yield* Effect.forkChild(running);
    yield* Effect.forEach([reached.turn, reached.check, done], Deferred.await);
    yield* Fiber.interrupt(fiber);
    expect(ends.toSorted()).toEqual(["checking completed", "done completed", "working cancelled"]);
    expect(yield* copiesLeft).toBe(1);
  });
});
