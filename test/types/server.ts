// Compiled against the built package by `npm run check`, and never run.
import { Context, Effect, Layer, Schema } from "effect";
import { BudgetExceededError, nativeBackend } from "turnwise";
import { ClusterHub } from "turnwise/cluster";
import { type AgentBackend, defineTool, type HostServices, type Sessions, type Transcripts } from "turnwise/effect";
import { HttpServer, Hub, type HubFactory, type HubOptions, LocalHub, startHttpServer } from "turnwise/server";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const requires =
  <Expected>() =>
  <R>(_layer: Layer.Layer<never, unknown, R>, ..._proof: Same<R, Expected> extends true ? [] : [never]) => {};

class Keys extends Context.Service<Keys, { readonly of: (owner: string) => Effect.Effect<string> }>()("Keys") {}
class Caps extends Context.Service<Caps, { readonly isOver: Effect.Effect<boolean> }>()("Caps") {}
class Bills extends Context.Service<Bills, { readonly add: Effect.Effect<number> }>()("Bills") {}
class Db extends Context.Service<Db, { readonly find: Effect.Effect<string> }>()("Db") {}
class Audit extends Context.Service<Audit, { readonly note: Effect.Effect<void> }>()("Audit") {}

type Base = Sessions | Transcripts;
declare const own: Layer.Layer<AgentBackend, never, Keys>;
declare const declared: HubOptions<Db>;
const session = { profile: "none" } as const;
const find = defineTool({ name: "t", description: "d", input: Schema.Struct({}), run: () => Db.use((db) => db.find) });

requires<Base>()(LocalHub.layer({ session }));
requires<Base>()(
  LocalHub.layer({ session: async ({ owner }) => ({ profile: "ask", workdir: owner }), async onEvent() {} }),
);
requires<Base | Db>()(LocalHub.layer(declared));
requires<Base | Keys>()(LocalHub.layer({ session: { profile: "none", backend: own } }));
requires<Base | Keys>()(LocalHub.layer({ session: async () => ({ profile: "none", backend: own }) }));
requires<Base | Bills>()(ClusterHub.layer({ url: "", session, onEvent: () => Bills.use(({ add }) => add) }));
requires<Hub>()(HttpServer.layer({ token: "t" }));
requires<Hub | Keys>()(HttpServer.layer({ authorize: ({ url }) => Keys.use(({ of }) => of(url)) }));

requires<Base | HostServices | Keys | Caps | Bills | Db | Audit>()(
  LocalHub.layer({
    session: Effect.fn(function* ({ owner }) {
      const model = yield* (yield* Keys).of(owner);
      const beforeToolCall = () => Audit.use(({ note }) => note);
      return { profile: "none", backend: nativeBackend({ model }), tools: [find], beforeToolCall } as const;
    }),
    beforeTurn: Effect.fn(function* () {
      if (yield* (yield* Caps).isOver) return yield* new BudgetExceededError({ message: "Top up." });
    }),
    onEvent: (event) => (event.type === "usage" ? Bills.use(({ add }) => add) : Effect.void),
  }),
);

// @ts-expect-error There is no such option.
LocalHub.layer({ session, beforeTurns: () => {} });

declare const base: Pick<Parameters<typeof startHttpServer>[0], "transcriptStore">;
void startHttpServer({ ...base, session: () => ({ profile: "none", backend: nativeBackend({ model: "a/b" }) }) });
// @ts-expect-error The Promise API cannot provide it.
void startHttpServer({ ...base, session, onEvent: () => Bills.use(({ add }) => add) });

// A hub of an application's own needs no more than it did in the first release.
declare const released: Pick<
  Hub["Service"],
  "create" | "list" | "get" | "delete" | "startTurn" | "answer" | "steer" | "cancel" | "events"
>;
export const factories: Array<HubFactory> = [() => Layer.succeed(Hub, released), (options) => LocalHub.layer(options)];
