// `HostRuntime` globs also take a shell's ranges and groups, such as `{1..3}` and `@(a|b)`, which Effect's matcher lacks.
// A group can take long to match, so a model's pattern never comes here.
import * as Arr from "effect/Array";
import * as Glob from "effect/Glob";

const RANGE = /(?<!\\)\{(?:(\d{1,4})\.\.(\d{1,4})|([a-z])\.\.([a-z]))\}/gi;

/** A group that holds no other: its operator, and its alternatives. */
const GROUP = /(?:(?<!\\)([@?+*!])|(?<!\\))\(((?:\\.|[^\\()])*)\)/;

const withoutRanges = (pattern: string): string =>
  pattern.replace(RANGE, (_, from?: string, to?: string, first?: string, last?: string) =>
    first === undefined ? `{${Arr.range(Number(from), Number(to)).join()},${from}}` : `[${first}-${last}]`,
  );

/** A plain pattern that matches all that this one does, and perhaps more. */
export const widened = (pattern: string): string => {
  const wider = pattern.replace(GROUP, (group) => (group.includes("/") ? "*/**/*" : "*"));
  return wider === pattern ? withoutRanges(pattern) : widened(wider);
};

/** Whether `text` is a series of pieces that each fit. */
const repeats = (text: string, fits: (piece: string) => boolean): boolean => {
  const ends = [0];
  for (let end = 1; end <= text.length; end++) if (ends.some((start) => fits(text.slice(start, end)))) ends.push(end);
  return ends.includes(text.length);
};

/** Compiles a pattern. Wildcards match dot files. */
export const matcherOf = (pattern: string): ((path: string) => boolean) => {
  const group = GROUP.exec(pattern);
  if (group === null) {
    const glob = Glob.make(withoutRanges(pattern), { dot: true });
    return (path) => Glob.match(glob, path);
  }
  const [whole, operator = "@", inside = ""] = group;
  const alternatives = inside.split("|");
  const withInstead = (text: string) =>
    matcherOf(pattern.slice(0, group.index) + text + pattern.slice(group.index + whole.length));
  if (operator === "@" || operator === "?")
    return withInstead(`{${alternatives.join()},${operator === "?" ? "" : alternatives[0]}}`);

  // The group and each piece of a name that fits it are both replaced by one mark, which no path holds.
  const mark = `\0${"\x01".repeat(group.index)}\0`;
  const [rest, one] = [withInstead(mark), matcherOf(`@(${inside})`)];
  const fits = (text: string) =>
    operator === "!" ? !one(text) : repeats(text, one) && (text !== "" || operator === "*");
  return (path) => {
    for (let from = 0; from <= path.length; from++) {
      for (let to = from; to <= path.length && (to === from || path[to - 1] !== "/"); to++)
        if (rest(path.slice(0, from) + mark + path.slice(to)) && fits(path.slice(from, to))) return true;
    }
    return rest(path);
  };
};
