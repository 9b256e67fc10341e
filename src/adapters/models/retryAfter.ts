import * as Predicate from "effect/Predicate";
import { at } from "../../domain/json.ts";

const AMOUNT = /(\d{1,9}(?:\.\d{1,12})?) ?(ms|milli|h|m|s)[a-z]*/gi;
const PHRASE = new RegExp(`(?:try again|retry|wait|resets?)(?: in| after| for)? ((?:${AMOUNT.source} ?){1,3})`, "i");
const UNITS: Readonly<Record<string, number>> = { ms: 1, milli: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** OpenAI and Groq say "try again in 1m2.5s", Azure "retry after 20 seconds", and Gemini "retry in 34.07s". */
const waitIn = (words: string): number => {
  const [, phrase] = PHRASE.exec(words) ?? [];
  if (phrase === undefined) return NaN;
  return [...phrase.matchAll(AMOUNT)].reduce(
    (ms, [, amount, unit = ""]) => ms + Number(amount) * (UNITS[unit.toLowerCase()] ?? 0),
    0,
  );
};

/** The wait that a response asks for, in milliseconds. `Retry-After` is a number of seconds or an HTTP date. */
export const retryAfter = (headers: unknown, words: string, now: number): number | undefined => {
  const header = (name: string) => [at(headers, name)].find(Predicate.isString)?.trim() ?? "";
  const number = (text = "") => (/^\d+(\.\d+)?$/.test(text) ? Number(text) : NaN);
  const wait = [
    number(header("retry-after-ms")),
    number(header("retry-after")) * 1000,
    header("retry-after").endsWith("GMT") ? Date.parse(header("retry-after")) - now : NaN,
    // Google says it in the body.
    number(/"retryDelay":\s*"([\d.]+)s"/.exec(words)?.[1]) * 1000,
    waitIn(words),
  ].find((ms) => !Number.isNaN(ms));
  return wait === undefined ? undefined : Math.min(Math.max(0, Math.ceil(wait)), Number.MAX_SAFE_INTEGER);
};
