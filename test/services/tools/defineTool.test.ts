import { it } from "@effect/vitest";
import * as Context from "effect/Context";
import * as Data from "effect/Data";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as Redacted from "effect/Redacted";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import { describe, expect } from "vitest";
import { z } from "zod";
import { defineTool, Sessions } from "../../../src/effect.ts";
import { MemorySessions, scriptedBackend } from "../../../src/testing.ts";
import { collect, ofType } from "../../support/events.ts";
import { scriptedSession } from "../../support/sessions.ts";

class Db extends Context.Service<Db, string>()("test/Db") {}
class NoTicket extends Data.TaggedError("NoTicket")<{ id: string; cause?: unknown }> {}
class Locked extends Schema.TaggedError<Locked>()("Locked", { message: Schema.String, by: Schema.String }) {}

const probe = (fields) =>
  defineTool({
    name: "probe",
    description: "Probes.",
    approval: "never",
    input: Schema.Struct({}),
    run: () => "ok",
    ...fields,
  });

const calling = (input = {}) =>
  Layer.provide(
    MemorySessions.layer,
    scriptedBackend(() => [{ tool: { name: "probe", input } }]),
  );
const open = (options) => Sessions.use((sessions) => sessions.create({ profile: "none", ...options }));
const resultOf = (session, options?) =>
  Effect.map(Stream.runCollect(session.send("Go", options)), (events) => ({
    ...ofType(events, "tool_result")[0],
    approvals: ofType(events, "approval_requested").length,
  }));
const call = (fields, input?, options = {}) =>
  Effect.flatMap(open({ tools: [probe(fields)], ...options }), resultOf).pipe(Effect.provide(calling(input)));

const logged = (effect) =>
  Effect.suspend(() => {
    const lines = [];
    const logger = Logger.layer([Logger.make(({ message }) => lines.push(String(message)))]);
    return Effect.map(Effect.provide(effect, logger), (result) => ({ ...result, log: lines.join("\n") }));
  });

describe("defineTool", () => {
  it.effect.each([
    ["zod", z.object({ on: z.string().transform((text) => new Date(text)) })],
    ["Effect", Schema.Struct({ on: Schema.Date, note: Schema.optional(Schema.String) })],
  ])("gives run what a schema of %s makes of the JSON that it describes", ([, input]) =>
    Effect.gen(function* () {
      const run = ({ on }) => `year ${on.getUTCFullYear()}`;
      expect(probe({ input }).inputSchema).toMatchObject({ properties: { on: { type: "string" } }, required: ["on"] });
      expect((yield* call({ input, run }, { on: "2031-01-02T00:00:00.000Z", note: null })).preview).toBe("year 2031");
    }),
  );

  it.effect("asks nobody to approve input that the schema refuses, even if it takes its time", () =>
    Effect.gen(function* () {
      const input = z.object({ id: z.string().refine(async (id) => id.startsWith("T-"), "No such id") });
      expect(yield* call({ input, approval: "always" }, { id: "7" })).toMatchObject({
        isError: true,
        preview: "Invalid input for probe: id: No such id",
        approvals: 0,
      });
    }),
  );

  it("puts a named schema's properties at the top, and keeps the definitions that it refers to", () => {
    class Ticket extends Schema.Class<Ticket>("Ticket")({ id: Schema.String }) {}
    const Tree = z
      .object({
        get children() {
          return z.array(Tree);
        },
      })
      .meta({ id: "Tree" });
    expect(Object.keys(probe({ input: Ticket }).inputSchema)).toEqual([
      "type",
      "properties",
      "required",
      "additionalProperties",
    ]);
    expect(probe({ input: Tree }).inputSchema).toMatchObject({ properties: { children: { type: "array" } } });
    expect(JSON.stringify(probe({ input: Tree }).inputSchema)).not.toMatch(/^\{"\$ref"/);
  });

  it("shows a schema with no fields as an object with none", () =>
    expect(probe({}).inputSchema).toEqual({ type: "object", properties: {} }));

  it.effect("checks with a Standard Schema that cannot describe itself, and shows the inputSchema given", () =>
    Effect.gen(function* () {
      const validate = ({ n }) => (n > 0 ? { value: n * 2 } : { issues: [{ message: "Too small" }] });
      const fields = { input: { "~standard": { version: 1, vendor: "test", validate } }, run: String };
      expect((yield* call(fields, { n: 2 })).preview).toBe("4");
      expect((yield* call(fields, { n: 0 })).preview).toBe("Invalid input for probe: Too small");
      expect(probe({ ...fields, inputSchema: { required: ["n"] } }).inputSchema).toEqual({ required: ["n"] });
    }),
  );

  it.each([
    [{ input: z.object({ on: z.date() }) }, /"probe".*give an inputSchema.*Date/],
    [{ input: { type: "object" } }, /input: Expected a Standard Schema/],
    [{ input: Schema.String }, /"probe".*must describe an object/],
    [{ name: "two words" }, /name:/],
    [{ aproval: "never" }, /aproval: Unknown key/],
  ])("refuses %j where it is written", (fields, message) => expect(() => probe(fields)).toThrow(message));

  it.effect.each([
    ["a Promise", async () => "ok"],
    ["an Effect", () => Effect.succeed("ok")],
    ["a whole result", () => ({ content: "ok" })],
  ])("takes %s from run", ([, run]) => Effect.map(call({ run }), ({ preview }) => expect(preview).toBe("ok")));
});

describe("a tool's failure", () => {
  it.effect.each([
    [new NoTicket({ id: "T-1" }), 'NoTicket {"id":"T-1"}'],
    [new Locked({ message: "Try later.", by: "ops" }), 'Locked: Try later. {"by":"ops"}'],
    [new NoTicket({ id: "T-1", cause: new Error("db.internal:5432") }), 'NoTicket {"id":"T-1"}'],
    [{ _tag: "Big", n: 1n, key: Redacted.make("hunter2") }, 'Big {"n":"1","key":"<redacted>"}'],
    [{ status: 404 }, '{"status":404}'],
    [Object.assign(new Error("Refused"), { config: { password: "hunter2" } }), "Refused"],
    ["No.", "No."],
  ])("reaches the model with its tag and fields: %#", ([error, text]) =>
    Effect.map(call({ run: () => Effect.fail(error) }), (result) =>
      expect(result).toMatchObject({ isError: true, preview: `probe failed: ${text as string}` }),
    ),
  );

  it.effect.each([
    ["a throw inside its Effect", () => Effect.sync(() => JSON.parse("db.internal"))],
    ["a dying finalizer beside a failure", () => Effect.ensuring(Effect.fail("No."), Effect.die("db.internal"))],
  ])("is only logged if it is a defect: %s", ([, run]) =>
    Effect.map(logged(call({ run })), ({ preview, log }) => {
      expect(preview).toBe("probe failed.");
      expect(log).toContain("db.internal");
    }),
  );

  it.effect("holds to the same rule in its schema", () =>
    Effect.gen(function* () {
      const input = Schema.Struct({ id: Schema.String.check(Schema.makeFilter(() => JSON.parse("db.internal"))) });
      const { preview, log } = yield* logged(call({ input }, { id: "7" }));
      expect([preview, log]).toEqual(["probe failed.", expect.stringContaining("db.internal")]);
    }),
  );

  it.effect("holds to the same rule in a hook, which then denies", () =>
    Effect.gen(function* () {
      const dying = yield* logged(call({}, {}, { beforeToolCall: () => Effect.die(new Error("db.internal")) }));
      expect(dying.preview).toBe("The call was denied. beforeToolCall failed.");
      expect(dying.log).toContain("db.internal");
      const failing = yield* call({}, {}, { beforeToolCall: () => new NoTicket({ id: "T-1" }) });
      expect(failing.preview).toBe('The call was denied. beforeToolCall failed: NoTicket {"id":"T-1"}');
    }),
  );
});

describe("the services of a tool or hook", () => {
  const tools = [probe({ run: () => Db })];

  it.effect("are those around create, unless the sender has its own", () =>
    Effect.gen(function* () {
      const seen = [];
      const beforeToolCall = () => Db.useSync((db) => void seen.push(db));
      const session = yield* Effect.provideService(open({ tools, beforeToolCall }), Db, "opener");
      expect((yield* resultOf(session)).preview).toBe("opener");
      expect((yield* Effect.provideService(resultOf(session), Db, "sender")).preview).toBe("sender");
      expect(seen).toEqual(["opener", "sender"]);
    }).pipe(Effect.provide(calling())),
  );

  it.effect("include a scope that closes with the call", () =>
    Effect.gen(function* () {
      let held = 0;
      const run = () =>
        Effect.acquireRelease(
          Effect.sync(() => `held ${++held}`),
          () => Effect.sync(() => held--),
        );
      const session = yield* open({ tools: [probe({ run })] });
      expect([(yield* resultOf(session)).preview, held]).toEqual(["held 1", 0]);
    }).pipe(Effect.provide(calling())),
  );

  it("come from the facade's services", async () => {
    const session = await scriptedSession([[{ tool: { name: "probe" } }]], {
      tools,
      services: Layer.succeed(Db, "facade"),
    });
    expect(ofType(await collect(session.send("Go")), "tool_result")[0].preview).toBe("facade");
  });
});
