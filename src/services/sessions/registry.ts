import * as Clock from "effect/Clock";
import * as Context from "effect/Context";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import type * as Scope from "effect/Scope";
import { SessionClosedError } from "../../domain/errors.ts";

/** A session in a registry, from the start of its opening to the release of its lease. */
export interface Entry<A, E, Info> {
  readonly id: string;
  /** What the registry's user keeps about it. */
  readonly info: Info;
  /** Waits for the opening. */
  readonly opened: Effect.Effect<A, E | SessionClosedError>;
  /** What the opening gave, once it has. */
  readonly current: () => A | undefined;
  /** Keeps it from counting as idle, until the function that this returns is called. */
  readonly hold: () => () => void;
  /** When it was last let go, unless it is held. */
  readonly idleSince: () => number | undefined;
  readonly isClosing: () => boolean;
  /** Closes it or gives up its opening, and waits for that. */
  readonly close: Effect.Effect<void>;
  /** Waits until its id can be opened again. */
  readonly closed: Effect.Effect<void>;
}

/** How to open a session, if its id is not open yet. */
export interface Opening<A, E, Info, R = never> {
  readonly id: string;
  readonly info: Info;
  /** Runs on a fiber of its own, since a session outlives whoever opened it. Its scope lasts until the close. */
  readonly open: Effect.Effect<A, E, R | Scope.Scope>;
  readonly context: Context.Context<R>;
  /** It closes once nobody has held it for this long. Never by default. */
  readonly idleTimeoutMs?: number | undefined;
  /** Asked at the moment of adding. What it returns runs instead, to wait or to refuse, and then all starts again. */
  readonly obstacle?: (() => Effect.Effect<void, E> | undefined) | undefined;
}

/** The sessions that are open in this process, for the hub, the ACP server or a harness. */
export interface Registry<A, E, Info> {
  /** One that is opening, open or closing. */
  readonly get: (id: string) => Entry<A, E, Info> | undefined;
  /** All of those, the oldest first. */
  readonly entries: () => ReadonlyArray<Entry<A, E, Info>>;
  /**
   * Holds a session while `body` runs. It is opened once for all who want it, and after any close of its id has ended.
   * Nothing comes between `choose` and the lookup, so it may choose by what is in the registry.
   */
  readonly use: <B, E2, R, R2>(
    choose: () => Opening<A, E, Info, R>,
    body: (entry: Entry<A, E, Info>) => Effect.Effect<B, E2, R2>,
  ) => Effect.Effect<B, E | E2, R2>;
  /** Closes all, or those that match, side by side. */
  readonly closeAll: (matches?: (entry: Entry<A, E, Info>) => boolean) => Effect.Effect<void>;
}

const start = <A, E, Info, R>(opening: Opening<A, E, Info, R>, onGone: () => void): Entry<A, E, Info> => {
  const { id, info, open, context, idleTimeoutMs } = opening;
  const clock = Context.get(context, Clock.Clock);
  const opened = Deferred.makeUnsafe<A, E | SessionClosedError>();
  const closing = Deferred.makeUnsafe<void>();
  const gone = Deferred.makeUnsafe<void>();
  const beginClosing = Deferred.succeed(closing, undefined);
  let current: A | undefined;
  let holds = 0;
  let letGoAt = clock.currentTimeMillisUnsafe();

  const closeWhenIdle = (ms: number): Effect.Effect<unknown> =>
    Effect.suspend(() => {
      const left = holds > 0 ? ms : letGoAt + ms - clock.currentTimeMillisUnsafe();
      if (left > 0) return Effect.andThen(Effect.sleep(left), closeWhenIdle(ms));
      Deferred.doneUnsafe(closing, Effect.void);
      return Effect.void;
    });
  const givenUp = () => new SessionClosedError({ message: `Session "${id}" was closed while it was opening.` });

  const life = Effect.gen(function* () {
    // The entry is in the registry, and held, before anything is done.
    yield* Effect.yieldNow;
    if (idleTimeoutMs !== undefined) yield* Effect.forkChild(closeWhenIdle(idleTimeoutMs), { startImmediately: true });
    current = yield* Effect.raceFirst(Effect.flatMap(Deferred.await(closing), givenUp), open);
    yield* Deferred.succeed(opened, current);
    yield* Deferred.await(closing);
  }).pipe(Effect.ensuring(beginClosing), Effect.scoped);

  const end = Effect.fnUntraced(function* (exit: Exit.Exit<void, E | SessionClosedError>) {
    onGone();
    // A failure is told only now, so that whoever tries again finds the id free.
    if (Exit.isFailure(exit) && !(yield* Deferred.failCause(opened, exit.cause))) {
      yield* Effect.logError(`Session "${id}" did not close cleanly.`, exit.cause);
    }
    yield* Deferred.succeed(gone, undefined);
  });
  Effect.runForkWith(context)(Effect.onExit(life, end));

  return {
    id,
    info,
    opened: Deferred.await(opened),
    current: () => current,
    hold: () => {
      holds++;
      return () => {
        holds--;
        letGoAt = clock.currentTimeMillisUnsafe();
      };
    },
    idleSince: () => (holds > 0 ? undefined : letGoAt),
    isClosing: () => Deferred.isDoneUnsafe(closing),
    close: Effect.andThen(beginClosing, Deferred.await(gone)),
    closed: Deferred.await(gone),
  };
};

/**
 * Makes an empty registry, whose user must see to `closeAll`. It is not an `RcMap`, which lets a key be looked up again
 * while its last value is still being released: that opening would find the lease taken.
 */
export const makeRegistry = <A, E, Info>(): Registry<A, E, Info> => {
  const entries = new Map<string, Entry<A, E, Info>>();

  const use: Registry<A, E, Info>["use"] = (choose, body) =>
    Effect.uninterruptibleMask((restore) => {
      const opening = choose();
      const found = entries.get(opening.id);
      const first = found ? found.isClosing() && found.closed : opening.obstacle?.();
      if (first) return restore(Effect.andThen(first, use(choose, body)));
      const entry = found ?? start(opening, () => entries.delete(opening.id));
      entries.set(entry.id, entry);
      return Effect.ensuring(restore(Effect.suspend(() => body(entry))), Effect.sync(entry.hold()));
    });

  return {
    get: (id) => entries.get(id),
    entries: () => [...entries.values()],
    use,
    closeAll: (matches = () => true) =>
      Effect.suspend(() =>
        Effect.forEach([...entries.values()].filter(matches), ({ close }) => close, {
          concurrency: "unbounded",
          discard: true,
        }),
      ).pipe(Effect.uninterruptible),
  };
};
