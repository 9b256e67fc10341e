import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import { NativeBackend, Sessions } from "../../../src/effect.ts";
import { MemoryHost, MemorySessions, ScriptedModel } from "../../../src/testing.ts";

const edit = (old_string, new_string) => [
  { tool: { name: "Edit", input: { file_path: "sum.js", old_string, new_string } } },
  "Done.",
];

const layer = MemorySessions.layer.pipe(
  Layer.provide(NativeBackend.layer({ model: "scripted/model" })),
  Layer.provide(ScriptedModel.layer([...edit("-", "*"), ...edit("-", "+")])),
  Layer.provideMerge(MemoryHost.layerWith({ files: { "/project/sum.js": "a - b\n" } })),
);

it.effect("a turn is diffed, forked from, rewound and applied on the in-memory layers", () =>
  Effect.gen(function* () {
    const source = (yield* FileSystem).readFileString("/project/sum.js");
    const session = yield* (yield* Sessions).create({ profile: "full", workdir: "/project", checkpoints: true });
    const { turnId } = yield* session.run("Fix it");
    expect((yield* session.diff({ turnId })).patch).toContain("-a - b\n+a * b\n");

    const fork = yield* session.fork({ before: turnId, isolate: true });
    yield* fork.run("Fix it again");
    expect(yield* fork.apply()).toEqual({ applied: [], conflicts: ["sum.js"], skipped: [] });

    yield* session.rewind(turnId);
    expect(yield* source).toBe("a - b\n");
    yield* fork.apply();
    expect(yield* source).toBe("a + b\n");
  }).pipe(Effect.provide(layer)),
);
