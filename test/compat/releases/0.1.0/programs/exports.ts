// What the declarations cannot promise: that each value is there, and what `instanceof` and `code` say of each error.
import { readFileSync } from "node:fs";
import { TurnwiseError } from "turnwise";
import { report } from "../app/common.ts";

const seen: Record<string, unknown> = {};
const [main, effect] = [await import("turnwise"), await import("turnwise/effect")];

function describe(value: any) {
  if (value?.key && typeof value === "function") return `the service ${value.key}`;
  if (!(value?.prototype instanceof TurnwiseError) || value === main.AgentSessionError) return typeof value;
  const error = new value({ message: "Why" });
  return [error.code, error._tag, error instanceof effect.AgentSessionError ? "of a session" : "other"].join(" ");
}

for (const entry of ["", "/effect", "/steps", "/testing", "/sql", "/server", "/cluster"]) {
  const values = Object.entries(await import(`turnwise${entry}`));
  seen[`turnwise${entry} has its values`] = Object.fromEntries(values.map(([name, value]) => [name, describe(value)]));
}
seen["the JSON files are exported"] = ["events", "openapi", "transcript", "workflow"]
  .map((name) => `turnwise/schemas/${name}.json`)
  .concat("turnwise/package.json")
  .filter((name) => JSON.parse(readFileSync(new URL(import.meta.resolve(name)), "utf8")));
report(seen);
