import type { ImagePart } from "../../../../domain/model/modelMessage.ts";

/** Anthropic's limits, which are the lowest. It counts the base64. */
const MAX_BASE64_CHARS = 5 * 2 ** 20;
const MAX_SIDE = 8000;

type Sides = readonly [width: number, height: number];

/** Walks the segments to the one that starts a frame. */
const jpegSides = (bytes: Buffer): Sides | undefined => {
  for (let at = 2; at + 9 <= bytes.length && bytes[at] === 0xff;) {
    const marker = bytes.readUInt8(at + 1);
    if (marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker)) {
      return [bytes.readUInt16BE(at + 7), bytes.readUInt16BE(at + 5)];
    }
    at += marker === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2);
  }
  return undefined;
};

const webpSides = (bytes: Buffer): Sides => {
  const kind = bytes.toString("latin1", 12, 16);
  if (kind === "VP8X") return [bytes.readUIntLE(24, 3) + 1, bytes.readUIntLE(27, 3) + 1];
  if (kind === "VP8 ") return [bytes.readUInt16LE(26) & 0x3fff, bytes.readUInt16LE(28) & 0x3fff];
  const packed = bytes.readUInt32LE(21);
  return [(packed & 0x3fff) + 1, ((packed >> 14) & 0x3fff) + 1];
};

/** The formats that every provider takes, by their first bytes in hex. Gemini takes no GIF. */
const FORMATS = [
  {
    mimeType: "image/png",
    start: /^89504e470d0a1a0a/,
    sidesOf: (bytes: Buffer): Sides => [bytes.readUInt32BE(16), bytes.readUInt32BE(20)],
  },
  { mimeType: "image/jpeg", start: /^ffd8ff/, sidesOf: jpegSides },
  { mimeType: "image/webp", start: /^52494646.{8}57454250/, sidesOf: webpSides },
];
const HEADER_BYTES = 30;

/**
 * The image in `bytes`, or why a provider would refuse it, and with it every later request of the session. The bytes
 * decide the type: servers mislabel images, and providers check.
 */
export const imageOf = (bytes: Buffer): ImagePart | string => {
  const format = FORMATS.find(({ start }) => start.test(bytes.toString("hex", 0, 12)));
  const sides = bytes.length < HEADER_BYTES ? undefined : format?.sidesOf(bytes);
  if (format === undefined || sides === undefined || sides.includes(0)) return "it is no PNG, JPEG or WebP image";
  if (Math.max(...sides) > MAX_SIDE) return `it is ${sides.join(" by ")} pixels, and a side may be ${MAX_SIDE}`;
  const data = bytes.toString("base64");
  return data.length > MAX_BASE64_CHARS
    ? "it is larger than 3.75 MiB"
    : { type: "image", mimeType: format.mimeType, data };
};
