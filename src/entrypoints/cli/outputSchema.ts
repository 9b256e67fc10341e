import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema";
import * as NodeJsonSchemas from "../../adapters/node/NodeJsonSchemas.ts";
import { JsonSchemas } from "../../ports/JsonSchemas.ts";
import { UsageError } from "./exit.ts";
import { parseJson, readText } from "./files.ts";

const WHAT = "output schema";

/** The JSON Schema in the file that `--output-schema` names. */
export const readOutputSchema = Effect.fnUntraced(function* (file: string) {
  const unusable = (why: string) => new UsageError({ message: `The ${WHAT} ${file} cannot be used. ${why}` });
  const schema = yield* parseJson(WHAT, file, yield* readText(WHAT, file));
  if (!Predicate.isObject(schema)) return yield* unusable('It must be an object, such as { "type": "string" }.');
  const check = yield* Effect.mapError((yield* JsonSchemas).compile(schema), ({ message }) => unusable(message));
  const output: StandardSchemaV1 & StandardJSONSchemaV1 = {
    "~standard": {
      version: 1,
      vendor: "turnwise",
      jsonSchema: { input: () => schema, output: () => schema },
      validate: (value) => {
        const message = check(value);
        return message === undefined ? { value } : { issues: [{ message }] };
      },
    },
  };
  return output;
}, Effect.provide(NodeJsonSchemas.layer));
