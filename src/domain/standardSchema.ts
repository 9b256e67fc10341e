import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema";
import { invoke } from "./callbacks.ts";
import { describeIssues, describeSchemaError } from "./validation.ts";

/** An application's own schema: any Standard Schema, or an Effect Schema as it is. */
export type AnySchema<A = unknown> = StandardSchemaV1<unknown, A> | Schema.ConstraintDecoder<A>;

export const AnySchema = Schema.declare(
  (value): value is AnySchema => Schema.isSchema(value) || Predicate.hasProperty(value, "~standard"),
  { expected: "a Standard Schema" },
);

/** The JSON that a schema takes, or `undefined` if its library never says. It throws if this one has no such form. */
export const jsonSchemaOf = (schema: AnySchema): Record<string, unknown> | undefined => {
  const standard = Schema.isSchema(schema) ? Schema.toStandardJSONSchemaV1(schema) : schema;
  const { jsonSchema } = (standard as AnySchema & { "~standard": Partial<StandardJSONSchemaV1["~standard"]> })[
    "~standard"
  ];
  return jsonSchema?.input({ target: "draft-2020-12" });
};

const hasValidate = <A>(schema: AnySchema<A>): schema is StandardSchemaV1<unknown, A> =>
  "~standard" in schema && "validate" in schema["~standard"];

/** What a schema makes of some JSON. It fails with what is wrong, and a defect in an Effect Schema stays one. */
export const decodeJson = <A>(schema: AnySchema<A>, json: unknown): Effect.Effect<A, string> =>
  hasValidate(schema)
    ? Effect.flatMap(
        invoke(() => schema["~standard"].validate(json)),
        (result) => (result.issues ? Effect.fail(describeIssues(result.issues)) : Effect.succeed(result.value)),
      )
    : Effect.suspend(() => {
        // Effect's JSON Schema describes this codec, in which a date is a string and an optional field may be null.
        const codec = Schema.toCodecJson(schema as Schema.Codec<A, unknown>);
        return Effect.mapError(Schema.decodeUnknownEffect(codec)(json, { errors: "all" }), describeSchemaError);
      });
