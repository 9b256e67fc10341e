// The rule of compatibility, for types and for JSON Schemas alike.
import type { Choice, Shape, Structure, Surface } from "./shape.ts";

/** `out` is what a program consumes, and `in` what it constructs or implements. */
type Flow = "in" | "out";

const opposite = (flow: Flow): Flow => (flow === "in" ? "out" : "in");
const isLiteral = (shape: Shape) => /^["\d-]/.test(shape);
const covers = (wide: Shape, narrow: Shape) =>
  wide === narrow ||
  wide === "unknown" ||
  wide === "void" ||
  (wide === "string" && narrow.startsWith('"')) ||
  (wide === "number" && /^([\d-]|integer$)/.test(narrow));

function reader({ nodes }: Surface) {
  const choice = (shape: Shape) => (nodes[shape] && "or" in nodes[shape] ? nodes[shape] : undefined);
  const structure = (shape: Shape) => (nodes[shape] && "has" in nodes[shape] ? nodes[shape] : undefined);
  const cases = (shape: Shape): Array<Shape> => choice(shape)?.or.flatMap(cases) ?? (shape === "any" ? [] : [shape]);
  /** What tells a case from its siblings: a literal, or an object's member that has one value. */
  const tags = (shape: Shape) => [shape, ...Object.values(structure(shape)?.has ?? {})].filter(isLiteral);
  const tag = (shape: Shape) => tags(shape)[0];
  function name(shape: Shape) {
    const { is, has } = structure(shape) ?? {};
    return tag(shape) ?? is ?? (has ? ("<call>" in has ? "a function" : "an object") : shape);
  }
  return { choice, structure, cases, tags, tag, name };
}

const membersOf = ({ has }: Structure) =>
  new Map(Object.entries(has).map(([key, shape]) => [key.replace(/\?$/, ""), { shape, optional: key.endsWith("?") }]));

const isNarrower = (was: Partial<Choice> = {}, is: Partial<Choice> = {}) =>
  (is.min ?? -Infinity) > (was.min ?? -Infinity) ||
  (is.max ?? Infinity) < (was.max ?? Infinity) ||
  (is.pattern ?? was.pattern) !== was.pattern;

/**
 * Each way in which a program written against `released` could fail on `today`.
 *
 * Nothing may be removed. What a program writes may not be narrowed or gain a required member. What it reads may not
 * become optional or gain a case, except a further tagged one: an event type, an error code, a word of an enumeration.
 */
export function breaks(released: Surface, today: Surface): Array<string> {
  const [old, now] = [reader(released), reader(today)];
  const results = new Map<string, ReadonlyArray<string>>();

  function* structures(was: Structure, is: Structure, given: Flow, at: string): Generator<string> {
    const flow = was.made ? "out" : given;
    if (was.is !== is.is && (flow === "out" ? was.is : is.is)) return yield `${at}: is no longer ${was.is ?? "plain"}`;
    const [before, after] = [membersOf(was), membersOf(is)];
    for (const [key, member] of before) {
      const kept = after.get(key);
      if (kept === undefined) yield `${at}.${key}: was removed`;
      else if (flow === "out" && kept.optional && !member.optional) yield `${at}.${key}: may now be missing`;
      else yield* compare(member.shape, kept.shape, flow, `${at}.${key}`);
    }
    for (const [key, { optional }] of after) {
      if (flow === "in" && !optional && before.get(key)?.optional !== false) yield `${at}.${key}: is now required`;
    }
    if (was.takes) yield* compare(was.takes, is.takes ?? "never", opposite(flow), `${at}(…)`);
  }

  /** The breaks between two single cases, or nothing if they are of different kinds. */
  function pair(was: Shape, is: Shape, flow: Flow, at: string): ReadonlyArray<string> | undefined {
    const [before, after] = [old.structure(was), now.structure(is)];
    if (!before || !after) return (flow === "in" ? covers(is, was) : covers(was, is)) ? [] : undefined;
    const key = `${was} ${is} ${flow}`;
    if (!results.has(key)) {
      // A type that contains itself fits, unless something else in it does not.
      results.set(key, []);
      results.set(key, [...new Set(structures(before, after, flow, at))]);
    }
    return results.get(key);
  }

  function* compare(was: Shape, is: Shape, flow: Flow, at: string): Generator<string> {
    if (was === "any" || is === "any") return;
    const [before, after] = [old.cases(was), now.cases(is)];
    if (flow === "in" && isNarrower(old.choice(was), now.choice(is))) yield `${at}: has narrower bounds`;

    const matched = new Set<Shape>();
    for (const one of before) {
      const tag = old.tag(one);
      const where = tag && before.length > 1 ? `${at}[${tag}]` : at;
      const alike = after.filter((other) => (tag ? now.tags(other).includes(tag) : now.name(other) === old.name(one)));
      const fits = (alike.length > 0 ? alike : after.filter((other) => !tag || !now.tag(other)))
        .flatMap((other) => [pair(one, other, flow, where)].flatMap((found) => (found ? [{ other, found }] : [])))
        .sort((a, b) => a.found.length - b.found.length);
      for (const fit of fits) if (fit === fits[0] || fit.found.length === 0) matched.add(fit.other);
      if (fits[0]) yield* fits[0].found;
      // A program cannot miss an `undefined` or a requirement, but it can name a tag that is gone.
      else if (flow === "in" || tag || old.structure(one)) yield `${at}: lost the case ${old.name(one)}`;
    }
    if (flow === "in") return;
    for (const other of after) {
      const known = matched.has(other) || before.some((one) => !old.structure(one) && covers(one, other));
      if (!known && !(now.tag(other) && before.some(old.tag))) yield `${at}: may now be ${now.name(other)}`;
    }
  }

  const found = (["out", "in", "either"] as const).flatMap((group) =>
    Object.entries(released[group]).flatMap(([name, was]) => {
      const is = today[group][name];
      if (is === undefined) return [`${name}: was removed`];
      const flows = group === "either" ? (["out", "in"] as const) : [group];
      const [fewest] = flows.map((flow) => [...compare(was, is, flow, name)]).sort((a, b) => a.length - b.length);
      return fewest!;
    }),
  );
  return [...new Set(found)];
}
