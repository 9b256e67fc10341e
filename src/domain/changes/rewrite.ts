import * as Result from "effect/Result";
import { decodeExactly, type ExactText } from "./encoding.ts";
import { type Masking, unmask } from "./masks.ts";

/**
 * `replacement` with the line ends of the text that it replaces. A line that was there before keeps its own, so that
 * a file with mixed line ends changes no more than it must. A new line ends like the one before it.
 */
export const withLineEnds = (replacement: string, replaced: string, nearest: string): string => {
  if (!replacement.includes("\n") || (nearest === "\n" && !replaced.includes("\r"))) return replacement;
  if (nearest === "\r\n" && !/(?<!\r)\n/.test(replaced)) return replacement.replace(/\r?\n/g, "\r\n");
  const ends = new Map<string, Array<string>>();
  for (const line of replaced.split("\n").slice(0, -1).toReversed()) {
    const [body, end] = line.endsWith("\r") ? [line.slice(0, -1), "\r\n"] : [line, "\n"];
    const known = ends.get(body);
    if (known === undefined) ends.set(body, [end]);
    else known.push(end);
  }
  let end = nearest;
  return replacement
    .split("\n")
    .map((line, index, lines) => {
      if (index === lines.length - 1) return line;
      if (line.endsWith("\r")) return `${line}\n`;
      end = ends.get(line)?.pop() ?? end;
      return line + end;
    })
    .join("");
};

/** Why `added` cannot take the place of `replaced` in a file, if it cannot. Both are as the model wrote or saw them. */
export const explainUnwritable = (file: ExactText, added: string, replaced: string): string | undefined => {
  const { name, assumed } = file.encoding;
  if (name.startsWith("utf-")) return undefined;
  for (const character of new Set(added.match(/\P{ASCII}/gu))) {
    if (assumed && !replaced.includes(character)) {
      return `The file is not UTF-8, and how it stores ${character} is not known. Use an escape, or first Read the file with its encoding.`;
    }
    if (file.toBytes(file.spell(character)) === undefined) {
      return `The file is in ${name}, which has no ${character}. Use an escape or another character.`;
    }
  }
  return undefined;
};

/** How a file is to be rewritten. */
export interface RewriteOptions extends Masking {
  /** The file's encoding, where someone has named it. */
  readonly encoding?: string | undefined;
  /** Write UTF-8 and the given line ends, whatever the file has. */
  readonly exact?: boolean | undefined;
}

/** The bytes that give a file this content, and keep its encoding, byte-order mark, line ends and masked secrets. */
export const rewrite = (
  before: Uint8Array | undefined,
  content: string,
  options: RewriteOptions,
): Result.Result<Uint8Array, string> => {
  const file = before && decodeExactly(before, options.encoding);
  if (file === undefined || options.exact) {
    return Result.map(unmask(file?.content ?? "", content, options), (text) => new TextEncoder().encode(text));
  }
  if (file.damaged && content.includes("\ufffd")) {
    return Result.fail(`The file has bytes that are not valid ${file.encoding.name}, which would be lost. Edit it.`);
  }
  const hasMark = (file.toBytes("")?.length ?? 0) > 0;
  const given = hasMark ? content.replace(/^\ufeff/, "") : content;
  const unwritable = explainUnwritable(file, given, file.content);
  if (unwritable !== undefined) return Result.fail(unwritable);
  const first = file.content[file.content.indexOf("\n") - 1] === "\r" ? "\r\n" : "\n";
  return Result.flatMap(unmask(file.content, file.spell(given), options), (text) =>
    toBytes(file, withLineEnds(text, file.content, first)),
  );
};

/** New content for a file, in the file's encoding. */
export const toBytes = (file: ExactText, content: string): Result.Result<Uint8Array, string> =>
  Result.fromNullishOr(file.toBytes(content), () => `The text cannot be stored in ${file.encoding.name}.`);
