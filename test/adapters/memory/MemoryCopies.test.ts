import { expect, it } from "@effect/vitest";
import { Effect, FileSystem, Layer } from "effect";
import * as MemoryCopies from "../../../src/adapters/memory/MemoryCopies.ts";
import * as MemoryHost from "../../../src/adapters/memory/MemoryHost.ts";
import { Copies } from "../../../src/ports/Copies.ts";
import { Workspace } from "../../../src/ports/Workspace.ts";

const layer = Layer.provideMerge(MemoryCopies.layer, MemoryHost.layer({ "/app/src/a": "a", "/app/.env": "key" }));

const copy = Effect.fnUntraced(function* (workdir: string, dir?: string) {
  const request = { profile: "full", workdir, sandbox: { hidden: [".env"] }, network: false, hidden: [] } as const;
  return yield* (yield* Copies).make({ sessionId: "s", policy: yield* (yield* Workspace).policy(request), dir });
});

it.effect("copies all but what is hidden and its own root, and a write there stays there", () =>
  Effect.gen(function* () {
    const fs = yield* FileSystem.FileSystem;
    const first = yield* copy("/app", "/app/copies");
    yield* fs.writeFileString(`${first}/src/a`, "changed");
    const second = yield* copy("/app", "/app/copies");
    expect(second).toMatch(/\/app$/);
    expect(yield* fs.readDirectory(second, { recursive: true })).toEqual(["src", "src/a"]);
    expect(yield* fs.readFileString(`${second}/src/a`)).toBe("a");
  }).pipe(Effect.provide(layer)),
);

it.effect("removes a copy only for its own session, and refuses to copy everything", () =>
  Effect.gen(function* () {
    const [fs, copies, workdir] = [yield* FileSystem.FileSystem, yield* Copies, yield* copy("/app")];
    yield* copies.remove("other", workdir);
    yield* copies.remove("s", "/app");
    expect([yield* fs.exists(workdir), yield* fs.exists("/app/src/a")]).toEqual([true, true]);
    yield* copies.remove("s", workdir);
    expect(yield* fs.readDirectory(yield* copies.root({}))).toEqual([]);
    expect(yield* Effect.flip(copy("/"))).toMatchObject({ code: "AGENT_SESSION_INVALID_OPTIONS" });
  }).pipe(Effect.provide(layer)),
);
