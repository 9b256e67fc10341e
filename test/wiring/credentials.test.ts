import { expect, it } from "@effect/vitest";
import * as Config from "effect/Config";
import * as ConfigProvider from "effect/ConfigProvider";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as Redacted from "effect/Redacted";
import * as Stream from "effect/Stream";
import { onTestFinished, vi } from "vitest";
import { Credentials, NativeBackend, type Session, Sessions } from "../../src/effect.ts";
import { MemoryHost, MemorySessions } from "../../src/testing.ts";
import { API_KEY, optionsFor } from "../support/models/providers.ts";
import { strictServer } from "../support/models/sessions.ts";

const keyOf = (name: string) => Credentials.layer({ anthropic: `key-of-${name}` });
const create = (sessionId?: string) =>
  Sessions.use((sessions) => sessions.create({ sessionId, profile: "read", workdir: "/project" }));

/** A provider over HTTP, and an application whose backend has the key of "the-app". */
const application = Effect.fnUntraced(function* (withOption = false) {
  const server = yield* Effect.promise(() => strictServer());
  const options = optionsFor("anthropic", server.url);
  const backend = NativeBackend.layer(withOption ? options : { ...options, credentials: undefined }).pipe(
    Layer.provide([keyOf("the-app"), MemoryHost.layerWith({ files: { "/project/keys/all": "every key" } })]),
  );
  const ask = (session: Session, ...script: Parameters<typeof server.script>) => {
    server.script(...script, { text: "Done" });
    return Effect.map(Stream.runDrain(session.send("Go")), () => server.turns().at(-1)!);
  };
  const keyUsedBy = (session: Session) => Effect.map(ask(session), ({ headers }) => headers["x-api-key"]);
  const within = Effect.provideContext(yield* Layer.build(Layer.provide(MemorySessions.layer, backend)));
  return { backend, ask, keyUsedBy, within };
});

it.live("each session uses the Credentials around its create, resume or handOff, and otherwise the layer's", () =>
  Effect.gen(function* () {
    const { backend, keyUsedBy, within } = yield* application();
    const alice = yield* within(Effect.provide(create("a"), keyOf("alice")));
    const bob = yield* within(Effect.provide(create(), keyOf("bob")));
    const other = yield* within(create());
    expect(yield* Effect.forEach([alice, bob, other], keyUsedBy)).toEqual([
      "key-of-alice",
      "key-of-bob",
      "key-of-the-app",
    ]);

    yield* alice.close;
    const resume = Sessions.use((sessions) => sessions.resume("a", { profile: "read", workdir: "/project" }));
    expect(yield* keyUsedBy(yield* within(Effect.provide(resume, keyOf("carol"))))).toBe("key-of-carol");
    yield* Effect.provide(other.handOff(backend), keyOf("dave"));
    expect(yield* keyUsedBy(other)).toBe("key-of-dave");
  }),
);

it.live("a rewind and a fork stay on the session's key, wherever they are asked for", () =>
  Effect.gen(function* () {
    const { keyUsedBy, within } = yield* application();
    const session = yield* within(Effect.provide(create(), keyOf("alice")));
    yield* keyUsedBy(session);
    yield* Effect.provide(session.rewind(session.lastTurn!.turnId, { files: false }), keyOf("bob"));
    const fork = yield* Effect.provide(session.fork(), keyOf("bob"));
    expect([yield* keyUsedBy(session), yield* keyUsedBy(fork)]).toEqual(["key-of-alice", "key-of-alice"]);
  }),
);

it.live("a hand-off to a layer that the application has built already uses the key that it is given now", () =>
  Effect.gen(function* () {
    const server = yield* Effect.promise(() => strictServer());
    server.script({ text: "Done" });
    const shared = NativeBackend.layer({ ...optionsFor("anthropic", server.url), credentials: undefined });
    const app = MemorySessions.layer.pipe(
      Layer.provide(Layer.provide(shared, keyOf("the-app"))),
      Layer.provideMerge(MemoryHost.layer),
    );
    yield* Effect.gen(function* () {
      const session = yield* create();
      yield* session.handOff(Layer.provide(shared, keyOf("alice")));
      yield* session.run("Go");
    }).pipe(Effect.provide(app));
    expect(server.turns()[0]!.headers["x-api-key"]).toBe("key-of-alice");
  }),
);

it.live("a session whose own Credentials lack the provider does not fall back on the layer's key", () =>
  Effect.gen(function* () {
    const { within } = yield* application();
    const error = yield* Effect.flip(within(Effect.provide(create(), Credentials.layer({ openai: "other" }))));
    expect(error._tag).toBe("AGENT_SESSION_AUTH_REQUIRED");
  }),
);

it.live("the credentials option wins, with a warning", () =>
  Effect.gen(function* () {
    const { keyUsedBy, within } = yield* application(true);
    const logged: Array<unknown> = [];
    const logger = Logger.layer([Logger.make(({ message }) => void logged.push(message))]);
    expect(yield* keyUsedBy(yield* within(Effect.provide(create(), [keyOf("alice"), logger])))).toBe(API_KEY);
    expect(String(logged)).toContain("its backend has the credentials option");
  }),
);

it.live("the paths of a session's Credentials are hidden, and stay so after a hand-off without them", () =>
  Effect.gen(function* () {
    const { backend, ask, within } = yield* application();
    const own = { get: () => Effect.succeed(Redacted.make("key-of-alice")), paths: Effect.succeed(["/project/keys"]) };
    const session = yield* within(Effect.provideService(create(), Credentials, own));
    const read = { tool: { name: "Read", input: { file_path: "keys/all" } } };
    expect((yield* ask(session, read)).toolResult).toContain("is hidden");
    yield* session.handOff(backend);
    expect((yield* ask(session, read)).toolResult).toContain("is hidden");
    expect((yield* ask(yield* within(create()), read)).toolResult).toContain("every key");
  }),
);

it.effect("the ready-made layers read a map, the environment and Config", () =>
  Effect.gen(function* () {
    const get = (provider: string) =>
      Effect.map(
        Credentials.use(({ get }) => get(provider)),
        (key) => key && Redacted.value(key),
      );
    const map = Credentials.layer({ a: Redacted.make("one"), b: "" });
    expect(yield* Effect.provide(Effect.forEach(["a", "b", "constructor"], get), map)).toEqual([
      "one",
      undefined,
      undefined,
    ]);

    vi.stubEnv("MY_HOST_API_KEY", "two");
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(yield* Effect.provide(get("my-host"), Credentials.layerEnv)).toBe("two");

    const configured = (values: object) =>
      get("a").pipe(
        Effect.provide(Credentials.layerConfig({ a: Config.Redacted("KEY") })),
        Effect.provide(ConfigProvider.layer(ConfigProvider.fromUnknown(values))),
      );
    expect(yield* configured({ KEY: "three" })).toBe("three");
    expect((yield* Effect.flip(configured({})))._tag).toBe("ConfigError");
  }),
);
