import * as Schema from "effect/Schema";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Effort, formatModel, ModelString, parseModel, splitModel } from "../../../src/domain/model/model.ts";

const isModel = Schema.is(ModelString);

test("a model's id keeps its slashes and colons, and loses the effort", () => {
  const { name, effort } = parseModel("openrouter/qwen/qwen3:free[high]");
  expect({ ...splitModel(name), effort }).toEqual({ provider: "openrouter", id: "qwen/qwen3:free", effort: "high" });
});

test.each([
  "",
  "gpt-5",
  "/gpt-5",
  "openai/",
  "openai/[high]",
  "openai/gpt-5[huge]",
  "openai/gpt-5[]",
  "openai/gpt 5",
  "openai/gpt-5\n",
])("%j is not a model string", (text) => expect(isModel(text)).toBe(false));

/** The grammar, read the slow way. */
function reference(text: string) {
  const effort = Effort.literals.find((level) => text.endsWith(`[${level}]`));
  const [provider = "", ...rest] = text.slice(0, effort && -effort.length - 2).split("/");
  const id = rest.join("/");
  const valid = /^[\w.-]+$/.test(provider) && id !== "" && !/[\s[\]\p{C}]/u.test(id);
  return valid ? { provider, id, effort } : undefined;
}

test("any text is either refused, or read as the grammar says and written back unchanged", () => {
  const piece = fc.oneof(
    { weight: 6, arbitrary: fc.constantFrom("a", "gpt-5.5", "/", ":free", "é", "😀") },
    fc.constantFrom("[", "]", "[low]", "[HIGH]", " ", "\n", "\0", "\u202e", "\ud83d"),
    fc.string({ unit: "binary", maxLength: 2 }),
  );
  const text = fc
    .tuple(
      fc.constantFrom("", "a/", "x.y-z_1/"),
      fc.array(piece, { maxLength: 5 }),
      fc.option(fc.constantFrom(...Effort.literals)),
    )
    .map(([start, pieces, effort]) => start + pieces.join("") + (effort ? `[${effort}]` : ""));
  const seen = { accepted: 0, refused: 0 };
  fc.assert(
    fc.property(text, (model) => {
      const choice = parseModel(model);
      const read = isModel(model) ? { ...splitModel(choice.name), effort: choice.effort } : undefined;
      expect(read).toEqual(reference(model));
      expect(formatModel(choice)).toBe(model);
      seen[read ? "accepted" : "refused"]++;
    }),
    { seed: 1, numRuns: 3000 },
  );
  expect(Math.min(seen.accepted, seen.refused)).toBeGreaterThan(500);
});
