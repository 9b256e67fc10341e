import { readFileSync } from "node:fs";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Result from "effect/Result";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseTranscript } from "../../src/adapters/stores/jsonLines.ts";
import { fromCursor, toCursor } from "../../src/domain/session/cursor.ts";
import { entriesOf } from "../../src/domain/session/log.ts";
import { stateOf } from "../../src/domain/session/state.ts";
import { findJson } from "../../src/domain/session/output.ts";
import { readWorkflow } from "../../src/domain/workflow/workflow.ts";

const holds = (property: fc.IProperty<any>, numRuns = 500): void => fc.assert(property, { seed: 1, numRuns });
/** A defect, unlike a typed error, throws here. */
const attempt = <A, E>(effect: Effect.Effect<A, E>) => Effect.runSync(Effect.result(effect));

describe("cursors", () => {
  it("come back as the position that they were made from", () => {
    const text = fc.option(fc.record({ offset: fc.nat(), round: fc.nat() }), { nil: undefined });
    holds(
      fc.property(fc.record({ seq: fc.nat(), text }), (position) => {
        expect(Effect.runSync(fromCursor(toCursor(position)))).toEqual(position);
      }),
    );
  });

  it("are refused or are whole numbers, whatever the text", () => {
    const text = fc.string({ unit: fc.constantFrom(..."0199..-e \n٣".split("")), maxLength: 24 });
    holds(
      fc.property(text, (cursor) => {
        const result = attempt(fromCursor(cursor));
        if (Result.isFailure(result)) return result.failure.code === "AGENT_SESSION_INVALID_OPTIONS";
        return (
          /^[\d.]+$/.test(cursor) &&
          [result.success.seq, ...Object.values(result.success.text ?? {})].every(Number.isSafeInteger)
        );
      }),
    );
  });
});

describe("a transcript file", () => {
  const file = readFileSync(new URL("../fixtures/transcripts/native-v1.jsonl", import.meta.url));
  const open = Effect.fnUntraced(function* (bytes: Uint8Array) {
    const { header, records } = yield* parseTranscript("native-v1", bytes);
    stateOf(header, yield* entriesOf("native-v1", records));
    return records;
  });
  const whole = Effect.runSync(open(file));

  it("cut at any byte after its header gives exactly its whole lines", () =>
    holds(
      fc.property(fc.integer({ min: file.indexOf("\n"), max: file.length }), (length) => {
        const lines = file.subarray(0, length + 1).filter((byte) => byte === 0x0a).length;
        expect(Effect.runSync(open(file.subarray(0, length)))).toEqual(whole.slice(0, lines - 1));
      }),
      200,
    ));

  it("with any bytes spliced in opens, or is refused as damaged or newer", () => {
    const bytes = fc.oneof(
      fc.uint8Array({ maxLength: 8 }),
      fc.json({ maxDepth: 1 }).map((text) => Buffer.from(`${text}\n`)),
    );
    holds(
      fc.property(fc.nat(file.length), fc.nat(40), bytes, (at, cut, added) => {
        const result = attempt(open(Buffer.concat([file.subarray(0, at), added, file.subarray(at + cut)])));
        return (
          Result.isSuccess(result) ||
          ["TRANSCRIPT_CORRUPT", "AGENT_SESSION_SCHEMA_UNSUPPORTED"].includes(result.failure.code)
        );
      }),
    );
  });

  it("with any JSON in place of a record's field opens, or is refused as damaged", () =>
    holds(
      fc.property(fc.nat(whole.length - 1), fc.nat(), fc.jsonValue({ maxDepth: 2 }), (index, pick, value) => {
        const lines = file
          .toString()
          .trimEnd()
          .split("\n")
          .map((line) => JSON.parse(line));
        const { data } = lines[index + 1];
        data[Object.keys(data)[pick % Object.keys(data).length]!] = value;
        const result = attempt(open(Buffer.from(lines.map((line) => `${JSON.stringify(line)}\n`).join(""))));
        return Result.isSuccess(result) || result.failure.code === "TRANSCRIPT_CORRUPT";
      }),
    ));
});

it("an object is found in an answer, whatever prose is around it", () => {
  const prose = fc.string({ unit: fc.constantFrom(..."ab .,:'\"\n".split("")) });
  const object = fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 })).map((value) => JSON.stringify(value));
  holds(
    fc.property(prose, object, prose, (before, json, after) => {
      expect(findJson(`So: ${before}${json}${after}`)).toEqual(Option.some(JSON.parse(json)));
    }),
  );
});

it("any JSON in a workflow's fields is read or refused as invalid", () => {
  const field = fc.constantFrom(
    "kind",
    "id",
    "steps",
    "agent",
    "permissions",
    "session",
    "content",
    "output",
    "__proto__",
  );
  holds(
    fc.property(
      fc.constantFrom("acp-agent", "sequence"),
      fc.dictionary(field, fc.jsonValue({ maxDepth: 3 })),
      (kind, fields) => {
        const result = attempt(readWorkflow(JSON.stringify({ kind, id: "a", ...fields })));
        return Result.isSuccess(result) || result.failure.code === "INVALID_WORKFLOW";
      },
    ),
  );
});
