/** Characters that people, editors and models put for one another, by the plain one. Unicode relates none of these. */
const FAMILIES: Readonly<Record<string, string>> = {
  "'": "‘’‚‛ʼ′",
  '"': "“”„‟«»",
  "-": "‐‑‒–—―−",
  // Cyrillic and Greek letters.
  ...Object.fromEntries(
    "aа cс eе iі jј oоο pр sѕ xх yу AАΑ BВΒ CС EЕΕ HНΗ IІΙ KКΚ MМΜ NΝ OОΟ PРΡ TТΤ XХΧ"
      .split(" ")
      .map((family) => [family.charAt(0), family.slice(1)]),
  ),
};

const PLAIN = new Map(
  Object.entries(FAMILIES).flatMap(([plain, others]) => Array.from(others, (other) => [other, plain] as const)),
);
const LOOKALIKE = new RegExp(`[${Object.values(FAMILIES).join("")}]`, "g");
const INVISIBLE = /[\s\p{Default_Ignorable_Code_Point}]+/gu;

/** A form in which texts that look alike are equal, whatever their spacing. Each character folds by itself. */
export const fold = (text: string): string =>
  text
    .normalize("NFKD")
    .replace(INVISIBLE, "")
    .replace(LOOKALIKE, (other) => PLAIN.get(other) ?? other);

const widthAt = (text: string, offset: number): number => ((text.codePointAt(offset) ?? 0) > 0xffff ? 2 : 1);

/** The offset of the character of `text` that gives the character at `index` of its folded form. */
const offsetOf = (text: string, index: number): number => {
  let [offset, left] = [0, index];
  for (const step of [4096, 1]) {
    while (offset < text.length) {
      const end = offset + step - 1 + widthAt(text, offset + step - 1);
      const { length } = fold(text.slice(offset, end));
      if (length > left) break;
      [offset, left] = [end, left - length];
    }
  }
  return offset;
};

/** The first part of `text` that looks like `wanted`. */
export const findLookalike = (text: string, wanted: string): { start: number; end: number } | undefined => {
  const folded = fold(wanted);
  const at = folded === "" ? -1 : fold(text).indexOf(folded);
  if (at < 0) return undefined;
  const last = offsetOf(text, at + folded.length - 1);
  return { start: offsetOf(text, at), end: last + widthAt(text, last) };
};

/** A regular expression's source that matches `literal` with any kind of quote, dash, space or accent. */
export const lookalikePattern = (literal: string): string =>
  Array.from(literal.normalize("NFC").replace(/\s+/g, " "), (character) => {
    if (character === " ") return "\\s+";
    const plain = PLAIN.get(character) ?? character;
    if (/['"-]/.test(plain)) return `[${FAMILIES[plain]}${plain}]`;
    const apart = character.normalize("NFD");
    return apart === character ? character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&") : `(?:${character}|${apart})`;
  }).join("");

const codeOf = (character: string): string =>
  `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;

const unusualIn = (text: string, other: string): string =>
  [...new Set(text.match(/[^ -~\t\r\n]/gu))]
    .filter((character) => !other.includes(character))
    .slice(0, 10)
    .map((character) =>
      /[\p{L}\p{P}\p{S}]/u.test(character) ? `${character} (${codeOf(character)})` : codeOf(character),
    )
    .join(", ");

/** Names the characters that tell `real` from `given`. Empty where they differ only in ASCII. */
export const describeDifference = (real: string, given: string): string => {
  const [has, lacks] = [unusualIn(real, given), unusualIn(given, real)];
  return [has && `It has ${has}.`, lacks && `It does not have ${lacks}.`].filter(Boolean).join(" ");
};
