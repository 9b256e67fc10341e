import { expect, it } from "@effect/vitest";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Latch from "effect/Latch";
import * as Logger from "effect/Logger";
import type * as Scope from "effect/Scope";
import * as TestClock from "effect/testing/TestClock";
import { makeRegistry, type Opening } from "../../../src/services/sessions/registry.ts";

/** A registry of numbered leases, whose opening and release each wait at a gate. */
const leases = Effect.gen(function* () {
  const registry = makeRegistry<number, string, undefined>();
  const context = yield* Effect.context();
  const [mayOpen, mayRelease, opening] = [Latch.makeUnsafe(true), Latch.makeUnsafe(true), Latch.makeUnsafe()];
  const log: Array<string> = [];
  let count = 0;
  const open: Effect.Effect<number, string, Scope.Scope> = Effect.gen(function* () {
    const lease = ++count;
    log.push(`take ${lease}`);
    yield* Effect.addFinalizer(() => Effect.map(mayRelease.await, () => log.push(`release ${lease}`)));
    yield* opening.open;
    return yield* Effect.as(mayOpen.await, lease);
  });
  const get = (id = "a", more: Partial<Opening<number, string, undefined>> = {}) =>
    registry.use(
      () => ({ id, info: undefined, open, context, ...more }),
      ({ opened }) => opened,
    );
  return { registry, get, open, log, mayOpen, mayRelease, opening };
});

const begin = Effect.forkChild({ startImmediately: true });

it.effect("opens once for all who wait, even if the first of them leaves", () =>
  Effect.gen(function* () {
    const { get, log, mayOpen, opening } = yield* leases;
    yield* mayOpen.close;
    const [first, ...others] = yield* Effect.forEach([1, 2, 3], () => begin(get()));
    yield* opening.await;
    yield* Fiber.interrupt(first!);
    yield* mayOpen.open;
    expect(yield* Fiber.joinAll(others)).toEqual([1, 1]);
    expect(log).toEqual(["take 1"]);
  }),
);

it.effect("opens an id again only after its lease is gone, and keeps no other id waiting", () =>
  Effect.gen(function* () {
    const { registry, get, log, mayRelease } = yield* leases;
    yield* get();
    yield* mayRelease.close;
    yield* begin(registry.get("a")!.close);
    const again = yield* begin(get());
    expect(yield* get("b")).toBe(2);
    yield* mayRelease.open;
    expect(yield* Fiber.join(again)).toBe(3);
    expect(log).toEqual(["take 1", "take 2", "release 1", "take 3"]);
  }),
);

it.effect("tells all who wait of a failed opening, once what it took is released", () =>
  Effect.gen(function* () {
    const { registry, get, open, log } = yield* leases;
    const failing = Effect.flip(get("a", { open: Effect.andThen(open, Effect.fail("No agent")) }));
    expect(yield* Effect.all([failing, failing], { concurrency: 2 })).toEqual(["No agent", "No agent"]);
    expect([log, registry.entries()]).toEqual([["take 1", "release 1"], []]);
    expect(yield* get()).toBe(2);
  }),
);

it.effect("gives up an opening that is closed", () =>
  Effect.gen(function* () {
    const { registry, get, log, mayOpen, opening } = yield* leases;
    yield* mayOpen.close;
    const waiting = yield* begin(Effect.flip(get()));
    yield* Effect.andThen(opening.await, registry.closeAll());
    expect(yield* Fiber.join(waiting)).toMatchObject({ code: "AGENT_SESSION_CLOSED" });
    expect(log).toEqual(["take 1", "release 1"]);
  }),
);

it.effect("counts idle time from the last holder's leaving", () =>
  Effect.gen(function* () {
    const { registry, get } = yield* leases;
    yield* get("a", { idleTimeoutMs: 1000 });
    const entry = registry.get("a")!;
    const letGo = entry.hold();
    yield* TestClock.adjust(5500);
    expect(entry.idleSince()).toBeUndefined();
    letGo();
    yield* TestClock.adjust(999);
    expect([entry.idleSince(), entry.isClosing()]).toEqual([5500, false]);
    yield* TestClock.adjust(1);
    yield* entry.closed;
    expect(registry.get("a")).toBeUndefined();
  }),
);

it.effect("gives up an opening that hangs once nobody has wanted it for the idle time", () =>
  Effect.gen(function* () {
    const { registry, get, log, mayOpen, opening } = yield* leases;
    yield* mayOpen.close;
    const waiting = yield* begin(get("a", { idleTimeoutMs: 1000 }));
    yield* Effect.andThen(opening.await, Fiber.interrupt(waiting));
    const { closed } = registry.get("a")!;
    yield* Effect.andThen(TestClock.adjust(1000), closed);
    expect(log).toEqual(["take 1", "release 1"]);
  }),
);

it.effect("adds nothing while there is an obstacle, which does not hold up what is open", () =>
  Effect.gen(function* () {
    const { registry, get, log } = yield* leases;
    yield* get();
    expect(yield* Effect.flip(get("b", { obstacle: () => Effect.fail("Full") }))).toBe("Full");
    expect(yield* get("a", { obstacle: () => Effect.fail("Full") })).toBe(1);
    yield* get("b", { obstacle: () => registry.get("a")?.close });
    expect(log).toEqual(["take 1", "release 1", "take 2"]);
  }),
);

it.effect("closes those that match side by side", () =>
  Effect.gen(function* () {
    const { registry, get } = yield* leases;
    const [a, b] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>()];
    const meeting = (own: typeof a, other: typeof a) =>
      Effect.acquireRelease(Effect.succeed(0), () =>
        Effect.andThen(Deferred.succeed(own, undefined), Deferred.await(other)),
      );
    yield* Effect.all([get("a", { open: meeting(a, b) }), get("b", { open: meeting(b, a) }), get("c")]);
    yield* registry.closeAll(({ id }) => id !== "c");
    expect(registry.entries().map(({ id }) => id)).toEqual(["c"]);
  }),
);

it.effect("logs a close that fails, and frees the id", () => {
  const logged: Array<unknown> = [];
  return Effect.gen(function* () {
    const { registry, get } = yield* leases;
    yield* get("a", { open: Effect.acquireRelease(Effect.succeed(0), () => Effect.die("Stuck")) });
    yield* registry.closeAll();
    expect([logged, yield* get()]).toEqual([[['Session "a" did not close cleanly.']], 1]);
  }).pipe(Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))])));
});
