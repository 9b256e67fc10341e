// Compiled against the built package by `npm run check`, and never run.
import { Context, Effect, Layer, Schema, type Scope, Stream } from "effect";
import { type AgentSessionOptions, createAgentSession } from "turnwise";
import { defineTool, type Session, type SessionOptions, Sessions } from "turnwise/effect";
import { createHttpHandler } from "turnwise/server";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const is =
  <Expected>() =>
  <Actual>(_value: Actual, ..._proof: Same<Actual, Expected> extends true ? [] : [never]) => {};
declare const needs: <R>(effect: Effect.Effect<unknown, unknown, R>) => [R];

class Db extends Context.Service<Db, { readonly describe: (id: string) => Effect.Effect<string> }>()("Db") {}
class Mail extends Context.Service<Mail, { readonly send: Effect.Effect<string> }>()("Mail") {}
class Audit extends Context.Service<Audit, { readonly note: Effect.Effect<void> }>()("Audit") {}
class Policy extends Context.Service<Policy, { readonly note: Effect.Effect<void> }>()("Policy") {}

declare const sessions: Sessions["Service"];
declare const session: Session;
declare const base: Pick<AgentSessionOptions, "backend" | "transcriptStore" | "profile">;
declare const DbLayer: Layer.Layer<Db>;
declare const declared: SessionOptions<Db | Mail>;

const named = { name: "t", description: "d" };
const ticket = defineTool({
  ...named,
  input: Schema.Struct({ id: Schema.String }),
  run: ({ id }) => Db.use((db) => db.describe(id)),
});
const mail = defineTool({ ...named, input: z.object({}), run: () => Mail.use(({ send }) => send) });
const plain = defineTool({
  ...named,
  input: z.object({ n: z.number() }),
  run: async (input) => (is<{ n: number }>()(input), "ok"),
});
const scoped = defineTool({
  ...named,
  input: z.object({}),
  run: () => Effect.acquireRelease(Effect.succeed(""), () => Effect.void),
});
const profile = "none";

// A session requires what all of its tools and hooks do, and no more.
const everything = sessions.create({
  profile,
  tools: [ticket, mail, plain],
  beforeToolCall: () => Audit.use(({ note }) => note),
  onPermissionRequest: () => Policy.use(({ note }) => note),
});
is<[Scope.Scope | Db | Mail | Audit | Policy]>()(needs(everything));
is<[Scope.Scope | Db | Mail]>()(needs(sessions.resume("id", declared)));
is<[Scope.Scope]>()(needs(sessions.create({ profile, tools: [plain, scoped], beforeToolCall: () => true })));
is<[Scope.Scope | Db]>()(
  needs(
    sessions.create({ profile, tools: [{ ...named, inputSchema: {}, run: () => Effect.as(Db, { content: "" }) }] }),
  ),
);
is<[Audit]>()(needs(session.run("Go", { beforeToolCall: () => Audit.use(({ note }) => note) })));
is<[never]>()(needs(Stream.runDrain(session.send("Go"))));

// Untyped callbacks compiled before services could be required, and still do.
const untyped = () => JSON.parse("");
is<[Scope.Scope]>()(
  needs(sessions.create({ profile, tools: [{ ...named, inputSchema: {}, run: untyped }], beforeToolCall: untyped })),
);
is<[Scope.Scope]>()(needs(sessions.create(untyped())));

// So do options whose type was taken from the function.
declare const taken: [Parameters<typeof sessions.create>[0], Parameters<Session["send"]>[1]];
is<[Scope.Scope]>()(needs(sessions.create(taken[0])));
is<[never]>()(needs(Stream.runDrain(session.send("Go", taken[1]))));

const whole: Parameters<typeof createAgentSession>[0] = { ...base, services: Layer.empty };
void createAgentSession(whole);

// And so do wrappers, with and without annotations.
Sessions.of({
  create: (options: SessionOptions) => sessions.create(options),
  resume: (id, options) => sessions.resume(id, options),
});

// A missing service does not compile.
const withTicket = Effect.scoped(sessions.create({ profile, tools: [ticket] }));
void Effect.runPromise(Effect.provide(withTicket, DbLayer));
// @ts-expect-error Db is missing
void Effect.runPromise(withTicket);
// @ts-expect-error Mail, Audit and Policy are missing
void Effect.runPromise(Effect.provide(Effect.scoped(everything), DbLayer));
void createAgentSession({ ...base, tools: [ticket, plain], services: DbLayer });
// @ts-expect-error Db is missing
void createAgentSession({ ...base, tools: [ticket] });
// @ts-expect-error Mail is missing
void createAgentSession({ ...base, tools: [ticket, mail], services: DbLayer });
const served = { ...base, token: "t", session: { profile, tools: [ticket] } } as const;
void createHttpHandler({ ...served, services: DbLayer, beforeTurn: () => Db.use((db) => db.describe("")) });
// @ts-expect-error Db is missing
void createHttpHandler(served);
// @ts-expect-error an unknown option
void sessions.create({ profile, tool: [] });
// @ts-expect-error the input has no such field
defineTool({ ...named, input: z.object({ id: z.string() }), run: ({ key }) => String(key) });

// The value has the type of `output`, and errors are caught by tag.
const output = Schema.Struct({ line: Schema.Finite });
void Effect.map(session.run("Go", { output }), ({ value, answer }) => {
  is<{ readonly line: number }>()(value);
  is<string>()(answer);
});
void Stream.map(session.send("Go", { output: z.object({ file: z.string() }) }), (event) => {
  if (event.type === "turn_end") is<{ file: string } | undefined>()(event.value);
});
void createAgentSession(base).then(async (agent) =>
  is<{ readonly line: number }>()((await agent.run("Go", { output })).value),
);
void Effect.catchTag(session.run("Go"), "AGENT_SESSION_RATE_LIMITED", ({ retryAfterMs }) =>
  Effect.sleep(retryAfterMs ?? 0),
);
void Effect.catchTag(session.run("Go"), "model_parse_error", ({ text }) => Effect.succeed(text));
// @ts-expect-error no such code
void Effect.catchTag(session.run("Go"), "RATE_LIMIT", () => Effect.void);
