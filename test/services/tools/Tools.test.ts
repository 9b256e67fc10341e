import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { collect, endOf, ofType } from "../../support/events.ts";
import { deciding, scriptedSession } from "../../support/sessions.ts";

const tool = (fields) => ({
  name: "probe",
  description: "Probes.",
  inputSchema: {},
  approval: "never",
  run: () => ({ content: "ok" }),
  ...fields,
});

async function call(fields, input = {}, options = {}) {
  const session = await scriptedSession([[{ tool: { name: "probe", input } }]], { tools: [tool(fields)], ...options });
  const events = await collect(session.send("Go"), deciding(session, "allow"));
  expect(endOf(events).status).toBe("completed");
  return { ...ofType(events, "tool_result")[0], approvals: ofType(events, "approval_requested") };
}

describe("an embedder tool", () => {
  it.for([
    ["a value", () => ({ content: "ok" })],
    ["a Promise", async () => ({ content: "ok" })],
    ["an Effect", () => Effect.succeed({ content: "ok" })],
  ])("may return %s", async ([, run]) => expect(await call({ run })).toMatchObject({ isError: false, preview: "ok" }));

  it.for([
    [() => JSON.parse("{"), "probe failed"],
    [() => Promise.reject(new Error("No database")), "No database"],
    [() => "bare text", "did not return { content: string }"],
  ])("fails its call and not the turn (%#)", async ([run, text]) =>
    expect(await call({ run })).toMatchObject({ isError: true, preview: expect.stringContaining(text) }),
  );

  it.for([z.object({ id: z.string() }), Schema.Struct({ id: Schema.String }), { type: "object", "~run": () => true }])(
    "is refused with a validator's own schema, which would check nothing (%#)",
    async (inputSchema) => {
      await expect(call({ inputSchema })).rejects.toThrow(/inputSchema: Expected a JSON Schema/);
    },
  );

  it("takes the JSON Schema that zod makes", async () => {
    const inputSchema = z.toJSONSchema(z.object({ id: z.string() }));
    expect(await call({ inputSchema }, { id: 5 })).toMatchObject({ isError: true });
    expect(await call({ inputSchema }, { id: "5" })).toMatchObject({ isError: false });
  });

  it("is never asked about, or run, with input that breaks its schema", async () => {
    const inputSchema = {
      type: "object",
      properties: { id: { type: "string", pattern: "^A", not: { const: "A0" } } },
      unevaluatedProperties: false,
    };
    for (const input of [{ id: "B" }, { id: "A0" }, { id: "A", extra: 1 }]) {
      expect(await call({ inputSchema, approval: "always" }, input)).toMatchObject({ isError: true, approvals: [] });
    }
    expect(await call({ inputSchema }, { id: "A1" })).toMatchObject({ isError: false });
  });

  it("is gated by its own approval under every profile, which is always unless it says", async () => {
    expect(await call({}, {}, { profile: "none", permissions: { default: "deny" } })).toMatchObject({
      isError: false,
      approvals: [],
    });
    const { approvals } = await call(
      { approval: undefined },
      { id: 1 },
      { profile: "read", permissions: { default: "allow" } },
    );
    expect(approvals).toMatchObject([{ name: "probe", answerable: true, input: { id: 1 } }]);
  });

  it("is still refused by a deny rule and by the hook", async () => {
    expect(await call({}, {}, { permissions: { deny: [{ title: "probe" }] } })).toMatchObject({ isError: true });
    expect(await call({}, {}, { beforeToolCall: () => ({ decision: "deny", reason: "Not today" }) })).toMatchObject({
      preview: expect.stringContaining("Not today"),
    });
  });

  it("has its signal aborted by a cancel, and cannot hold the turn up", async () => {
    let context;
    const run = (_, given) => {
      context = given;
      session.cancel();
      return new Promise(() => {});
    };
    const session = await scriptedSession([[{ tool: { name: "probe" } }]], { tools: [tool({ run })] });
    const events = await collect(session.send("Go"));
    expect(endOf(events).status).toBe("cancelled");
    expect(context).toMatchObject({ sessionId: session.id, turnId: events[0].turnId, signal: { aborted: true } });
  });
});
