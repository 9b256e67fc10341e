// The application: an agent reads a ticket through one of its services, and returns a typed verdict.
import { Context, Effect, Layer, Schema } from "effect";
import { defineTool, Sessions } from "turnwise/effect";

export class NoSuchTicket extends Schema.TaggedError<NoSuchTicket>()("NoSuchTicket", { id: Schema.String }) {}

export class Tickets extends Context.Service<
  Tickets,
  { readonly describe: (id: string) => Effect.Effect<string, NoSuchTicket> }
>()("Tickets") {
  static readonly layerMemory = (tickets: ReadonlyMap<string, string>) =>
    Layer.succeed(Tickets, {
      describe: (id) => Effect.mapError(Effect.fromNullishOr(tickets.get(id)), () => new NoSuchTicket({ id })),
    });
}

// Its type says that it requires `Tickets`. If it fails, the model reads `NoSuchTicket {"id":"…"}` and can try again.
const readTicket = defineTool({
  name: "read_ticket",
  description: "Reads a ticket from the tracker",
  approval: "never",
  input: Schema.Struct({ id: Schema.String }),
  run: ({ id }) => Tickets.use((tickets) => tickets.describe(id)),
});

const Verdict = Schema.Struct({ severity: Schema.Literals(["low", "high"]), reason: Schema.String });

/** Requires `Sessions` and `Tickets`. */
export const triage = Effect.fn("triage")(
  function* (id: string) {
    const sessions = yield* Sessions;
    const session = yield* sessions.create({ profile: "none", tools: [readTicket], budget: { maxCostUsd: 0.1 } });
    const { value, costUsd } = yield* session.run(`How severe is ticket ${id}?`, { output: Verdict });
    return { status: "triaged", ...value, costUsd } as const;
  },
  Effect.scoped,
  Effect.catchTag("AGENT_SESSION_RATE_LIMITED", ({ retryAfterMs = 60_000 }) =>
    Effect.succeed({ status: "postponed", retryAfterMs } as const),
  ),
);
