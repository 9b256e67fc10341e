import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Stream from "effect/Stream";
import { makeFileSystem } from "../../../src/adapters/memory/fileSystem.ts";
import { tempDir } from "../../support/temp.ts";

const outcomes = (fs: FileSystem, root: string) => {
  const at = (name: string) => `${root}/${name}`;
  const steps: ReadonlyArray<Effect.Effect<unknown, unknown>> = [
    fs.writeFileString(at("missing/a"), "x"),
    fs.writeFileString(at("a"), "x", { flag: "wx" }),
    fs.writeFileString(at("a"), "def", { flag: "a" }),
    Stream.mkString(Stream.decodeText(fs.stream(at("a"), { offset: 1, bytesToRead: 4, chunkSize: 3 }))),
    fs.makeDirectory(at("a/b"), { recursive: true }),
    Effect.asVoid(fs.makeDirectory(at("d/e"), { recursive: true })),
    fs.makeDirectory(at("d")),
    fs.rename(at("a"), at("d/e")),
    fs.rename(at("a"), at("d/e/a")),
    fs.rename(at("d"), at("d/e/f")),
    fs.rename(at("d"), at("g")),
    fs.readFileString(at("g/e/a")),
    fs.readFileString(at("g")),
    fs.writeFileString(at("g/e/a"), "z"),
    Effect.map(fs.stat(at("g/e/a")), ({ type, size }) => [type, size]),
    fs.glob("**/a", { root }),
    fs.remove(at("g")),
    fs.remove(at("a")),
    fs.remove(at("a"), { force: true }),
    fs.remove(at("g"), { recursive: true }),
    fs.readDirectory(root),
  ];
  return Effect.forEach(steps, (step) => Effect.orElseSucceed(step, () => "failed"));
};

it.effect("behaves as the disk does", () =>
  Effect.gen(function* () {
    const real = yield* outcomes(yield* FileSystem, tempDir({ a: "abc" }));
    expect(yield* outcomes(yield* makeFileSystem({ "/root/a": "abc" }), "/root")).toEqual(real);
    expect(real).toContain("abcdef");
  }).pipe(Effect.provide(NodeFileSystem.layer)),
);
