import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import type { InvalidAnswerError } from "../../domain/errors.ts";
import { misfit, type PendingRequest, type Reply } from "../../domain/session/requests.ts";
import { makeFollowers } from "../followers.ts";

/**
 * Where the approvals and questions of all sessions wait for a person. They are whole here, even where their events are
 * `truncated`. Provide your own layer to `Sessions.layer` to put them to someone in another way.
 *
 * @example
 * ```ts
 * import { Console, Effect, Layer, Stream } from "effect";
 * import { Approvals, Sessions } from "turnwise/effect";
 * import { MemorySessions, ScriptedBackend } from "turnwise/testing";
 *
 * const denyAll = Approvals.use(({ requests, answer }) =>
 *   Stream.runForEach(requests, ({ requestId }) => answer(requestId, { decision: "deny" })),
 * );
 *
 * const program = Effect.gen(function* () {
 *   yield* Effect.forkScoped(denyAll);
 *   const session = yield* (yield* Sessions).create({ profile: "ask", workdir: "/project" });
 *   yield* Stream.runForEach(session.send("Ship it"), (event) =>
 *     event.type === "approval_resolved" ? Console.log(event.decision) : Effect.void,
 *   ); // => deny
 * });
 *
 * const layer = Layer.provide(MemorySessions.layer, ScriptedBackend.layer([[{ tool: { name: "Deploy" } }]]));
 * await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(layer)));
 * ```
 */
export class Approvals extends Context.Service<
  Approvals,
  {
    /**
     * Waits for a person's reply. A session calls this for what its profile, rules and hooks leave open, and interrupts it
     * if the request expires, is cancelled or is answered through `session.answer`.
     */
    readonly ask: (request: PendingRequest) => Effect.Effect<Reply>;
    /** What waits now, oldest first. */
    readonly pending: Effect.Effect<ReadonlyArray<PendingRequest>>;
    /** What waits now, and then each new request. It never ends. */
    readonly requests: Stream.Stream<PendingRequest>;
    /** Answers a request of any session. One that no longer waits is `unknown`. */
    readonly answer: (requestId: string, reply: Reply) => Effect.Effect<"accepted" | "unknown", InvalidAnswerError>;
  }
>()("turnwise/Approvals") {
  static readonly layer: Layer.Layer<Approvals> = Layer.sync(Approvals, () => make());
}

/** The default `Approvals`. */
export const make = (): Approvals["Service"] => {
  const open = new Map<string, { readonly request: PendingRequest; readonly reply: (reply: Reply) => void }>();
  const followers = makeFollowers();
  const pending = () => Array.from(open.values(), ({ request }) => request);

  return {
    ask: (request) =>
      Effect.callback((resume) => {
        open.set(request.requestId, { request, reply: (reply) => resume(Effect.succeed(reply)) });
        // Readers run later, never inside the backend's call that woke them.
        queueMicrotask(followers.wake);
        return Effect.sync(() => open.delete(request.requestId));
      }),
    pending: Effect.sync(pending),
    requests: Stream.suspend(() => {
      const given = new WeakSet<PendingRequest>();
      return followers.follow(
        () => pending().filter((request) => !given.has(request) && given.add(request)),
        () => false,
      );
    }),
    answer: (requestId, reply) =>
      Effect.suspend(() => {
        const entry = open.get(requestId);
        if (entry === undefined) return Effect.succeed("unknown");
        const error = misfit(entry.request, reply);
        if (error !== undefined) return Effect.fail(error);
        open.delete(requestId);
        entry.reply(reply);
        return Effect.succeed("accepted");
      }),
  };
};
