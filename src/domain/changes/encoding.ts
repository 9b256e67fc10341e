/** How many leading bytes tell text from binary data, as in git. */
export const SNIFF_BYTES = 8000;

/** What a file that is not Unicode is taken for until someone names its encoding. Every byte is valid in it. */
export const ASSUMED_ENCODING = "windows-1252";

/** The standard name of an encoding, or `undefined` if this runtime does not know it. */
export const encodingNamed = (label: string): string | undefined => {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    return undefined;
  }
};

const decode = (bytes: Uint8Array, encoding: string): string => {
  const decoder = new TextDecoder(encoding, { ignoreBOM: true });
  // Unless it streams, Node 20 reads windows-1252 as Latin-1.
  return encoding === "utf-8" ? decoder.decode(bytes) : decoder.decode(bytes, { stream: true }) + decoder.decode();
};

const sameBytes = (a: Uint8Array, b: Uint8Array): boolean => {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at === a.length && at === b.length;
};

// Source code may have a NUL in a string. Binary data has many, or has other control bytes too.
const isBinary = (bytes: Uint8Array): boolean => {
  const start = bytes.subarray(0, SNIFF_BYTES);
  if (!start.includes(0)) return false;
  return start.some((byte) => byte > 0 && byte < 7) || start.filter((byte) => byte === 0).length * 16 >= start.length;
};

/** How a file's text is stored. It is `assumed` where the bytes do not tell and nobody has said. */
export interface Encoding {
  readonly name: string;
  readonly assumed: boolean;
}

/** A file's encoding, or `undefined` for binary data. `named` counts only where the bytes leave a doubt. */
export const sniff = (bytes: Uint8Array, named?: string): Encoding | undefined => {
  const known = (name: string) => ({ name, assumed: false });
  // With two NULs after it, this is the mark of UTF-32.
  if (bytes[0] === 0xff && bytes[1] === 0xfe && (bytes[2] !== 0 || bytes[3] !== 0)) return known("utf-16le");
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return known("utf-16be");
  if (isBinary(bytes)) return named?.startsWith("utf-16") ? known(named) : undefined;
  const text = decode(bytes, "utf-8");
  if (!text.includes("\ufffd") || sameBytes(new TextEncoder().encode(text), bytes)) return known("utf-8");
  if (named !== undefined) return known(named);
  // A few stray bytes do not make UTF-8 into something else.
  let lead = 0;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 0x7f) lead += text[at] === "\ufffd" ? -1 : 1;
  return lead > 0 ? known("utf-8") : { name: ASSUMED_ENCODING, assumed: true };
};

const usesCr = (text: string): boolean => text.includes("\r") && !text.includes("\n");

/** A file's text as a person should see it, or `undefined` for binary data. */
export const display = (bytes: Uint8Array, named?: string): string | undefined => {
  const encoding = sniff(bytes, named);
  const text = encoding && decode(bytes, encoding.name);
  return text !== undefined && usesCr(text) ? text.replaceAll("\r", "\n") : text;
};

/** The one or two bytes of each character of a legacy encoding. The platform decodes these but cannot encode them. */
const codesOf = (encoding: string): ReadonlyMap<string, number> => {
  const decoder = new TextDecoder(encoding);
  const codes = new Map<string, number>();
  const learn = (code: number, ...bytes: Array<number>): boolean => {
    const character = decoder.decode(Uint8Array.from(bytes), { stream: true }) + decoder.decode();
    const valid = character.length === 1 && character !== "\ufffd";
    if (valid && !codes.has(character)) codes.set(character, code);
    return valid;
  };
  for (let first = 0; first < 0x100; first++) {
    if (learn(first, first)) continue;
    for (let second = 0x40; second < 0xff; second++) learn(first * 0x100 + second, first, second);
  }
  return codes;
};
const tables = new Map<string, ReadonlyMap<string, number>>();

/** `undefined` if the encoding lacks one of the characters. */
const encode = (text: string, encoding: string): Uint8Array | undefined => {
  if (encoding === "utf-8") return new TextEncoder().encode(text);
  const bytes = new Uint8Array(2 * text.length);
  if (encoding.startsWith("utf-16")) {
    const units = new DataView(bytes.buffer);
    for (let at = 0; at < text.length; at++) units.setUint16(2 * at, text.charCodeAt(at), encoding === "utf-16le");
    return bytes;
  }
  const codes = tables.get(encoding) ?? codesOf(encoding);
  tables.set(encoding, codes);
  let length = 0;
  for (const character of text) {
    const code = codes.get(character);
    if (code === undefined) return undefined;
    if (code > 0xff) bytes[length++] = code >> 8;
    bytes[length++] = code & 0xff;
  }
  return bytes.subarray(0, length);
};

/** A file as a string that turns back into exactly the same bytes. */
export interface ExactText {
  /** Without a byte-order mark. Where every line ends in a lone CR, those are LF here. */
  readonly content: string;
  readonly encoding: Encoding;
  /** Whether some bytes are invalid in the encoding, so that `content` has one character for each byte. */
  readonly damaged: boolean;
  /** Spells text the way `content` does. */
  readonly spell: (text: string) => string;
  /** `undefined` if the encoding lacks one of the characters. */
  readonly toBytes: (content: string) => Uint8Array | undefined;
}

/** Decodes without loss. `undefined` for binary data, and for UTF-16 that is not valid. */
export const decodeExactly = (bytes: Uint8Array, named?: string): ExactText | undefined => {
  const encoding = sniff(bytes, named);
  if (encoding === undefined) return undefined;
  const decoded = decode(bytes, encoding.name);
  const damaged = !sameBytes(encode(decoded, encoding.name) ?? new Uint8Array(), bytes);
  if (damaged && encoding.name.startsWith("utf-16")) return undefined;

  const bytewise = (text: string) => {
    const spelled = encode(text, encoding.name);
    return spelled === undefined ? "\ufffd" : decode(spelled, ASSUMED_ENCODING);
  };
  const mark = !decoded.startsWith("\ufeff") ? "" : damaged ? bytewise("\ufeff") : "\ufeff";
  const text = (damaged ? decode(bytes, ASSUMED_ENCODING) : decoded).slice(mark.length);
  const hasCr = usesCr(text);
  const withLf = (given: string) => (hasCr ? given.replace(/\r\n?/g, "\n") : given);
  return {
    content: withLf(text),
    encoding,
    damaged,
    spell: (given) => withLf(damaged ? bytewise(given) : given),
    toBytes: (content) =>
      encode(mark + (hasCr ? content.replaceAll("\n", "\r") : content), damaged ? ASSUMED_ENCODING : encoding.name),
  };
};
